"""The noise stream and the Langevin update, each written once."""
