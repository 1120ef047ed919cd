"""Act on Kubernetes: cordon, taint and label nodes, and evict pods."""
