"""Stacks of rings, the contours that hold them, and their diameters."""
