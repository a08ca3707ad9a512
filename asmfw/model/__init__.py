"""Trained models: how they are learned, applied and stored."""
