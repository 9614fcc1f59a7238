"""Covariance terms on the data."""
