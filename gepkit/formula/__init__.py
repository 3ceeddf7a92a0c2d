"""A formula as a value: its text, algebra, derivatives, interval bounds and units."""
