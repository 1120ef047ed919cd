"""What happened, and what it cost, worked out from an audit trail alone."""
