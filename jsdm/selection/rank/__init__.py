"""The choice of the number of latent axes."""
