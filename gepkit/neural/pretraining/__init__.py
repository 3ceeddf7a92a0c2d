"""Training the transformer on synthetic datasets, as `gepkit train` does."""
