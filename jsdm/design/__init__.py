"""From a term graph and data to a `Problem` and its labels."""
