"""Thin adapters for other frameworks. Each needs its own extra."""
