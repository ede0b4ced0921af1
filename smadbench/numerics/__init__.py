"""Pure functions over arrays, in which NaN means missing."""
