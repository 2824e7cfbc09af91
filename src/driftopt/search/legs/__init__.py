"""Legs, the unit of work: what one is, and the compiled code that carries it out."""
