"""The search methods, and the one loop that runs them."""
