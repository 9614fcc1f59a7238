"""The expressions inside a formula, such as ``log(x)`` or ``poly(x, 2)``."""
