"""Pure functions over arrays for cameras and depth images."""
