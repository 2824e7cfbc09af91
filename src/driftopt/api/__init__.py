"""The front doors: they check the input, then delegate."""
