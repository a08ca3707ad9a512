"""Seeded phantoms, and downloads of public data sets."""
