"""The service and its HTTP API."""
