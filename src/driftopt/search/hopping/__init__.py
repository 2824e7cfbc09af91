"""The default method: hot Langevin bursts, quenches, and the tuning of both."""
