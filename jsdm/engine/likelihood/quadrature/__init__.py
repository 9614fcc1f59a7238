"""Adaptive Gauss-Hermite quadrature, for independent units with few random effects."""
