"""The random effects given the data, and the predictions and simulations that follow from them."""
