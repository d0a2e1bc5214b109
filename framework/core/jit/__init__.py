"""Compiles kernels and components with Numba."""
