"""Evidence, checkpoints and workers."""
