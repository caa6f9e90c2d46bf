"""`scrubjay eval`: reading dialogues, playing them against a temporary server, and checking what happened."""
