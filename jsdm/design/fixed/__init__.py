"""Design matrices: the coding of factors, and the coefficients of a sum of terms."""
