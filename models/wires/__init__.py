"""One file for each way to talk to a model."""
