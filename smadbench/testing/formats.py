"""The checks of a file format."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from smadbench.hooks import Format, load_implementation
from smadbench.io.reading import find_format, open_points
from smadbench.io.recording import ReadOptions
from smadbench.numerics.arrays import is_present
from smadbench.testing.assertions import are_equal, assert_plugin, check_joints, insert_gaps, open_first_trial
from smadbench.training.estimators import isolate_plugin

TIME_TOLERANCE_S = 1e-4
POSITION_TOLERANCE_M = 1e-3


def _check_round_trip(file_format: Format, study_path: Path) -> None:
    """Write a recording with gaps, and read it back."""
    assert file_format.write
    name = file_format.name
    aligner = open_first_trial(study_path)
    written = insert_gaps(aligner.loader.load_motion(aligner.config.reference).joints())
    with tempfile.TemporaryDirectory() as directory, isolate_plugin(f"the format {name}"):
        path = Path(directory, "sample" + "".join(file_format.suffixes[:1]))
        path.write_bytes(load_implementation(file_format.write)(written))
        restored = open_points(path, ReadOptions(format=name))
    has_same_times = are_equal(restored.times, written.times, TIME_TOLERANCE_S)
    assert_plugin(has_same_times, name, "reads back other times than it wrote")
    has_same_gaps = np.array_equal(is_present(restored.positions), is_present(written.positions))
    assert_plugin(has_same_gaps, name, "loses which samples are missing")
    has_same_positions = are_equal(restored.positions, written.positions, POSITION_TOLERANCE_M)
    assert_plugin(has_same_positions, name, "reads back other positions; check the unit")


def check_format(file_format: Format, samples: Sequence[Path], study_path: Path) -> None:
    """Check ``file_format`` on those ``samples`` that it recognises, and on what it writes."""
    name = file_format.name
    paths = [path for path in samples if find_format(path).name == name]
    fault = "recognises none of the `samples`; give one, and check its suffixes or signature"
    assert_plugin(paths or file_format.write, name, fault)
    for path in paths:
        first, second = (check_joints(open_points(path, ReadOptions(format=name)), name) for _ in range(2))
        assert_plugin(first.provenance.unit, name, f"leaves the unit of {path.name} unknown; state it in the Recording")
        assert_plugin(
            are_equal(first.positions, second.positions), name, f"reads {path.name} otherwise the second time"
        )
    if file_format.write:
        _check_round_trip(file_format, study_path)
