"""From a table to a grid of cells."""
