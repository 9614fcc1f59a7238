"""Estimates turned into labelled answers."""
