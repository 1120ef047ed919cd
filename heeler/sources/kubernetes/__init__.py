"""Readers for Kubernetes nodes and pods."""
