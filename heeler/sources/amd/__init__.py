"""Readers for AMD Instinct GPUs. The driver's kernel lines are rules, in `policies/rules/amd.toml`."""
