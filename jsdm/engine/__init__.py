"""From a `Problem` of plain arrays to estimates: objectives, starts, the optimiser and the information."""
