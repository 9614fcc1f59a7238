"""Figures drawn from plain tables. Importing a module here imports Matplotlib."""
