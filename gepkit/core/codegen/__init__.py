"""Compilation of a genotype to a Python callable.

`compilation` resolves each gene's symbols, `runners` evaluates one tree, and `program` runs the
trees in order. Values are passed in a list of slots: the inputs, then the constants, then the
genes' outputs in reverse order, so that slot `~g` holds the output of gene `g`.
"""
