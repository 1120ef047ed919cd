"""Readers for a BMC's event log and sensors, by IPMI or Redfish."""
