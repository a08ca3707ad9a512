"""Initializers: where the search starts."""
