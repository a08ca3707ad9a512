"""Optimizers: the search for the best shape."""
