"""Both papers' experiments, through the library's public names alone."""
