"""Confidence intervals, agreement statistics and robust offset estimates."""
