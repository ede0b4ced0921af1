"""Samples a method's predictions and the reference at a benchmark's fixed rate, on its frozen time maps."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from smadbench.alignment.matching import add_derived_points, get_scorable_joints
from smadbench.alignment.problem import Fit
from smadbench.alignment.recordings import get_given_transform, have_trajectories
from smadbench.anatomy import get_contralateral
from smadbench.errors import InputError
from smadbench.evaluation.aligner import TrialAligner
from smadbench.evaluation.resampling import resample_reference
from smadbench.evaluation.windows import Window, get_reference_window
from smadbench.io.reading import open_points, parse_read_options
from smadbench.leaderboard.schema import Method
from smadbench.motion import Motion
from smadbench.numerics.arrays import Floats, Ints, is_present
from smadbench.numerics.clock import estimate_frame_step, find_nearest

SAMPLE_RATE_HZ = 30
MAX_SAMPLE_SHIFT = 0.55  # frame steps by which a sample may move to a frame of the input
PREDICTION_DECIMALS = 5  # of a metre, so that a prediction file scores the same as its estimator
PREDICTIONS_KEY = ":predictions"  # in `Trial.files`: the submitted file


@dataclass(frozen=True)
class Samples:
    """Both systems (N, J, 3) in metres at a trial's samples: the scored joints, then their other contralaterals."""

    times: Floats
    predicted: Floats
    truth: Floats
    failure: str | None = None  # why there are no predictions
    motion: Motion | None = None  # the predictions at their own frames
    is_pose_only: bool = False
    has_trajectory: bool = True
    transform: Fit | None = None  # where none is to be fitted


def list_sampled_joints(joints: Sequence[str]) -> tuple[str, ...]:
    """List the columns of `Samples`. A swap of sides can bring any contralateral joint into the score."""
    return tuple(dict.fromkeys([*joints, *map(get_contralateral, joints)]))


def select_joints(motion: Motion, names: Sequence[str]) -> Motion:
    """Return a recording's joints ``names``, without setup frames; NaN for those that it lacks."""
    joints = add_derived_points(get_scorable_joints(motion), names, motion)
    joints = joints.frames(slice(motion.provenance.setup_frames, None))
    missing = np.full((len(joints), 3), np.nan)
    positions = np.stack([joints.tracks.get(name, missing) for name in names], axis=1)
    return Motion(joints.times, tuple(names), positions, provenance=joints.provenance)


def sample_reference(reference: Motion, window: Window) -> tuple[Floats, Floats]:
    """Return the times (N) of a trial's samples, and the reference there (N, J, 3). A NaN is no expected sample."""
    start, end = window
    ticks = np.unique(np.rint((reference.times - start) * SAMPLE_RATE_HZ))
    times = start + ticks[(ticks >= 0) & (ticks <= (end - start) * SAMPLE_RATE_HZ + 1e-6)] / SAMPLE_RATE_HZ
    return times, resample_reference(reference, times)


def _match_predictions(sample_times: Floats, frame_times: Floats, prediction_times: Floats) -> tuple[Floats, Ints]:
    """Return the time (N) at which each sample is taken, and the row of the predictions for it, or -1.

    A sample moves to the input's nearest frame, so that no prediction is interpolated. A row counts only for the
    frame that it is nearest to, so that a neighbour cannot replace one that is left out.
    """
    step = estimate_frame_step(frame_times) if len(frame_times) > 1 else 1 / SAMPLE_RATE_HZ
    max_shift = MAX_SAMPLE_SHIFT * step
    nearest_frames = frame_times[find_nearest(frame_times, sample_times)]
    times = np.where(abs(nearest_frames - sample_times) <= max_shift, nearest_frames, sample_times)
    slots = np.union1d(frame_times, times)
    rows = find_nearest(prediction_times, times)
    is_matched = slots[find_nearest(slots, prediction_times[rows])] == times
    is_matched &= abs(prediction_times[rows] - times) <= max_shift
    return times, np.where(is_matched, rows, -1)


def _read_predictions(path: Path | None, method: Method, frame_times: Floats) -> Motion:
    """Read a submitted file. One without times must have a row for each of the input's ``frame_times``."""
    if path is None:
        raise InputError("no file of predictions")
    motion = open_points(path, parse_read_options(dict(method.settings)))
    if motion.provenance.clock == "file":
        return motion
    if len(motion) != len(frame_times):
        raise InputError(
            f"{path.name} has {len(motion)} rows without times for the {len(frame_times)} frames of "
            f"{method.inputs[0]}; give a row for each, or a column `time`"
        )
    return replace(motion, times=frame_times)


def _sample_predictions(aligner: TrialAligner, method: Method, reference: Motion, empty: Samples) -> Samples:
    """Fill in the predictions of ``empty``, which has the times and the reference."""
    config = aligner.config
    name = config.sources[0]
    input_name = aligner.loader.list_file_inputs(name)[0]
    if input_name not in aligner.trial.clocks:
        raise InputError(f"the benchmark has no time map for {input_name} in this trial")
    time_map = Fit(*aligner.trial.clocks[input_name])
    frame_times = aligner.loader.load_frame_times(input_name)
    if method.kind == "files":
        motion = _read_predictions(aligner.trial.files.get(PREDICTIONS_KEY), method, frame_times)
    else:
        motion = aligner.load_subject(name, name)
    joints = select_joints(motion, reference.names)
    joints = replace(joints, positions=joints.positions.round(PREDICTION_DECIMALS) + 0.0)
    times, rows = _match_predictions(
        empty.times, time_map.transform_times(frame_times), time_map.transform_times(joints.times)
    )
    if not is_present(joints.positions[rows[rows >= 0]]).any():
        raise InputError(f"it has none of the joints at any frame of {input_name}; keep that source's times")
    shifted_truth = resample_reference(reference, times)
    is_pose_only = method.pose_only or motion.provenance.pose_only
    moving_joints = joints
    if method.is_baseline:  # a frozen pose has a position, though it never moves
        baseline_input = aligner.loader.load_motion(name.partition("@")[2] or input_name)
        moving_joints = select_joints(baseline_input, reference.names)
    settings = config.get_settings(name), config.get_settings(config.reference)
    return Samples(
        times=empty.times,
        predicted=np.where((rows >= 0)[:, None, None], joints.positions[rows], np.nan),
        truth=np.where(np.isnan(shifted_truth + empty.truth), empty.truth, shifted_truth),
        motion=joints,
        is_pose_only=is_pose_only,
        has_trajectory=not is_pose_only and have_trajectories(moving_joints, reference, *settings),
        transform=get_given_transform(config.alignment, settings[0]),
    )


def sample_trial(aligner: TrialAligner, method: Method) -> Samples:
    """Sample one trial. A method that fails has no predictions in it."""
    config = aligner.config
    joints = config.joints or []
    tested_source = next(iter(aligner.trial.clocks), config.reference)
    reference = select_joints(aligner.load_subject(config.reference, tested_source), list_sampled_joints(joints))
    times, truth = sample_reference(reference, get_reference_window(aligner))
    truth[:, len(joints) :] = np.nan
    empty = Samples(times, np.full(truth.shape, np.nan), truth)
    try:
        return _sample_predictions(aligner, method, reference, empty)
    except InputError as error:
        return replace(empty, failure=" ".join(str(error).split()))
