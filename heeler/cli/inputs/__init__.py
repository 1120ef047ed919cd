"""What a command reads: paths, a range of Prometheus's samples, or an audit trail."""
