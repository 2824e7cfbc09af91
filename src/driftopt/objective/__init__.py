"""The user's function, as values and gradients over flat vectors."""
