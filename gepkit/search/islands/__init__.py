"""Configuring, running and scheduling islands."""
