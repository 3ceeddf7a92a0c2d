"""The genetic operators, each written once.

An operator is a plain function that modifies genes in place, using only indexing and
`rng.random()`. The toolbox calls it on lists of symbols; the engine compiles it for arrays of
tokens. A genome is a sequence of genes.
"""
