"""Refusals of models that the data cannot identify."""
