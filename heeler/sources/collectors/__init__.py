"""Live sources. A collector fetches bytes and keeps its place; the readers make sense of them."""
