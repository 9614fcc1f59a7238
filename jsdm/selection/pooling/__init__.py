"""Fits to samples of trees or imputed tables, and their pooling."""
