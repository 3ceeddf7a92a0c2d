"""Analyses of the dataset that set the priors of an island's restart."""
