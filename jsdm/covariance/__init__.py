"""Sources (K, between levels), modes (Sigma, between traits or coefficients) and their product."""
