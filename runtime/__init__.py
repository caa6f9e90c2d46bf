"""Conversations and the runs that answer them, with no knowledge of HTTP. `Conversations` is the way in."""
