"""Evaluating individuals, and storing and comparing their fitness values."""
