"""Appearance models: what the boundary looks like."""
