"""The checks behind a fit's verdict. Each takes a fit and yields its reasons."""
