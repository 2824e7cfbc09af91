"""Global minimization by Langevin dynamics."""
