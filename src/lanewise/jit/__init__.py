"""Specialises, compiles, caches and launches kernels."""
