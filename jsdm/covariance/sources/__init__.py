"""The sources of K: trees, pedigrees, matrices, space and time."""
