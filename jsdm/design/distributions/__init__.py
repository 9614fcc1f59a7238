"""Each trait's family, dispersion, residual and prior."""
