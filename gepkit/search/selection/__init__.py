"""Scoring formulas, keeping their Pareto front, and validating it on every row."""
