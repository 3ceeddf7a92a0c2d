"""The search's compiled code: steady-state evolution of one island."""
