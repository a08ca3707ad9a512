"""Correspondence methods: the same landmarks on every label."""
