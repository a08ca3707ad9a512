"""Transforms: how augmented copies of a training case are made."""
