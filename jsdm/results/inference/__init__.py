"""Parameters, and their intervals and tests."""
