"""Families for measurements and amounts."""
