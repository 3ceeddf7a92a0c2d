"""A user's table as numbers."""
