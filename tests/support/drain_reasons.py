"""The reasons that a person and another tool give for a drain."""

ADMIN, NHC = "admin: swapping a cable", "NHC: check_nvsmi failed"
