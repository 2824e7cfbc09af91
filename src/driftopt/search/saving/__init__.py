"""Results and checkpoints as files, and the state of a search as plain data."""
