"""The Laplace approximation: the mode of the random effects, the factor of their precision, and the gradient."""
