"""Coordinates and meshes."""
