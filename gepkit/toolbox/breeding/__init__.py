"""Selecting parents and varying their clones."""
