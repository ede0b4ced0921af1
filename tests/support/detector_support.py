"""The skip condition of tests that run the pose detector. Tests never download its weights."""

import os
from pathlib import Path

import pytest

from smadbench_keypoints.blazepose import weights
from smadbench_keypoints.detection import RUNTIME_MODULES


def require_detector():
    """Return the path of the weights, or skip the test if they or the `mediapipe` extra are absent."""
    for module in RUNTIME_MODULES:
        pytest.importorskip(module, reason="the extra `mediapipe` is not installed")
    path = Path(os.environ.get(weights.PATH_VARIABLE) or weights.get_default_path())
    if not path.is_file():
        pytest.skip(f"the MediaPipe Pose weights are absent; set {weights.PATH_VARIABLE}=$(.ci/fetch-weights)")
    return path
