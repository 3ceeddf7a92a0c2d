"""The inputs of a search: its dataset, objective, constraints and budget."""
