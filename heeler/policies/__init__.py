"""The fault catalogue, the cost model and the guardrails. Their defaults are the TOML files here."""
