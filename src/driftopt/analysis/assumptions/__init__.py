"""Searches for points that refute Assumptions 1 to 5, and the constants that those found allow."""
