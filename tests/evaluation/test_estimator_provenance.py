"""An estimator's output keeps what is known to be wrong with its input."""

from dataclasses import replace

from scenes import build_motion_pair
from smadbench import Motion
from smadbench.hooks import Estimator
from smadbench.training.estimators import run_estimator


def test_new_motion_inherits_layout_error():
    source = build_motion_pair(seconds=2)[0]
    source = replace(source, provenance=replace(source.provenance, layout_error="impossible joint order"))
    estimator = Estimator("copy", "A test", lambda item: Motion(item.times, item.names, item.positions), ("kinect",))
    assert run_estimator(estimator, [source]).provenance.layout_error == "impossible joint order"
