"""Read, verify, export, replay and restore an audit trail."""
