"""HTTP, Redfish, TLS and subprocesses, for collectors and connectors alike."""
