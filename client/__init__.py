"""The Python client. It speaks only HTTP, and imports nothing else of the server."""
