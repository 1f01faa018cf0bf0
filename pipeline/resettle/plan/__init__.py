"""Choosing the evictions, and writing them down for review."""
