"""Measuring recipes on held-out cases."""
