"""Factorisations, solves, selected inverses and rotations; no statistics."""
