"""Solves the diffusion's equations on grids, in up to three dimensions.

`survey` and `tails` find what a grid must hold, `mesh` fits one to it, and `chain` makes that a
reversible Markov chain. `elimination` solves the chain without subtracting, and `convergence`
repeats it on wider and finer grids. `constant` and `potential` put these together.

Everything here is in terms of the energy `beta * (F - min F)`, and of the fast clock, on which
the spectral gap is one over the Poincaré constant.
"""
