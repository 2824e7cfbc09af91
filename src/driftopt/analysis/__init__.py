"""What the theory says about one function: hitting times, potentials and Poincaré constants."""
