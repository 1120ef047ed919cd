"""HTTP, Redfish, TLS, subprocesses and process pools, for the packages above this one."""
