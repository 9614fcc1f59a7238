"""What the covariates explain."""
