"""How far an approximate likelihood is from the exact one. These serve checks and choices, never the search."""
