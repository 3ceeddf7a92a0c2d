"""`gepkit fit`. `command.run_fit` lists its steps."""
