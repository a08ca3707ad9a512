"""Conformance specs: one for each interface and one for each built-in plugin."""
