"""What the model says about cells: predictions, simulations and residuals."""
