"""Every way into `driftopt.minimize`, each beside its best peer. One module to a section."""
