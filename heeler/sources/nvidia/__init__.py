"""Readers for NVIDIA's driver, DCGM, Fabric Manager and `nvidia-smi`."""
