"""Stages other than the search that the core builds from the other interfaces."""
