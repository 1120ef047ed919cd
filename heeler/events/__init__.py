"""The records on the topics: frozen, versioned pydantic models."""
