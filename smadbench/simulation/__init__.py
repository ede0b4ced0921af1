"""Simulated people and sensors with a known ground truth.

Seeded output is stable across releases, so the order of random draws must not change.
"""
