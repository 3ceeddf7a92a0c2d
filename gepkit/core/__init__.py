"""The GEP representation: symbols, genes and chromosomes, and their decoding into programs.

Read `symbols`, `primitive_set`, `karva`, `gene`, `chromosome` and `codegen`, in that order.
`portable`, `missing` and `legacy_pickles` only serve pickling.
"""
