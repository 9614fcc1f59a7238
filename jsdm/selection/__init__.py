"""Work across many fits: comparisons, choice of rank, cross-validation and pooling."""
