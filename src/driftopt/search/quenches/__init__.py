"""Quenches that know more than a gradient. They run in NumPy, as steps of a chain."""
