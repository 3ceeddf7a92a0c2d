"""The regressor's search. docs/architecture.md states its objective and its algorithm."""
