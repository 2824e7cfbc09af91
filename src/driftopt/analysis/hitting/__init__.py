"""How long Langevin chains take to reach a target: the runs, and their statistics."""
