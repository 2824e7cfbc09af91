"""`driftopt.least_squares` beside SciPy and lmfit, on fits with many local minima."""
