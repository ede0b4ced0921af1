"""Joint angles, gait events and repetitions of one system, computed from its joint positions."""
