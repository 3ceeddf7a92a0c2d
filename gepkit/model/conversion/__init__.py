"""Conversions between the toolbox's genotypes, formulas and SymPy expressions."""
