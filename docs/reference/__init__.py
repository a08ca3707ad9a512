"""Writes the manual's reference from the code, when the site is built."""

from pathlib import Path

DOCS = Path(__file__).parents[1]
