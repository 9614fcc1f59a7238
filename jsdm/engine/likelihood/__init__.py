"""The marginal log-likelihood and its gradient, with the random effects integrated out."""
