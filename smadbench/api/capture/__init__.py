"""Records from a sensor into a study."""
