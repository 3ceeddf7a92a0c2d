"""Saving and restoring a run: checkpoints, stored functions and the interpreter's state."""
