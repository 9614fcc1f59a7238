"""The methods that draw a fit, and the tables that they hand to `jsdm.plots`."""
