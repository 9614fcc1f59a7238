"""What the terms say about the covariance between traits."""
