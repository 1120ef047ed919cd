"""The runtime that needs no broker: the topics and the agents' state in one SQLite file."""
