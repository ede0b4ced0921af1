"""Temporal and spatial alignment of a source with its reference."""
