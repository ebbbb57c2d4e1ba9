"""s2s-serve: the drawing page and the HTTP API. Only this package imports FastAPI."""
