"""Likelihood-ratio tests between nested models."""
