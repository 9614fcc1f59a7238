"""Pedigrees, from tables and PLINK files."""
