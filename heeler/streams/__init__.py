"""The topics, and the runtimes that carry records between the agents."""
