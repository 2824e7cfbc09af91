"""Two ways to carry out legs: fused with a compiled objective, or around a Python one."""
