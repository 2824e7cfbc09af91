"""Problems with constraints, beside differential evolution and restarted SLSQP."""
