"""The choice of the number of factors or components."""
