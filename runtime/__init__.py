"""The life of a run: admitted, executed, committed, and read by whoever listens."""
