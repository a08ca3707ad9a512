"""Lazy filters, in the manner of ITK: connect them, then call ``update()``."""
