"""Writes a simulated study in real file formats, with its ground truth."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import partial
from itertools import product
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np

from smadbench.anatomy import SIDES, Body
from smadbench.errors import InputError, build_unknown_error
from smadbench.evaluation.executor import Executor
from smadbench.io.files import write_atomically
from smadbench.io.kinematics import apply_axis_rotations
from smadbench.io.outputs import claim_empty_directory
from smadbench.io.writing import format_csv, write
from smadbench.motion import Motion
from smadbench.numerics.arrays import Floats
from smadbench.simulation import exercises
from smadbench.simulation.body import NOMINAL_HEIGHT_M, Person, solve_joints
from smadbench.simulation.exercises import LEAD_IN_S
from smadbench.simulation.rendering import DetectorErrors
from smadbench.simulation.rig_study import Performance, load_real_performances, write_rig_study
from smadbench.simulation.scenes import Scene
from smadbench.simulation.systems import MOCAP_SUFFIX, SYSTEMS, get_system_skeleton
from smadbench.simulation.tracker import MODEL_OFFSETS, SensorPose, generate_frame_times, simulate_tracking
from smadbench.simulation.walking import PATHOLOGICAL_GAITS, generate_walk

# An action's index is part of its seed, so add new actions at the end.
MOVEMENTS: dict[str, exercises.Movement] = {
    "knee-lift": exercises.generate_knee_lift,
    "cops-and-robbers": exercises.generate_cops_and_robbers,
    "deep-breathing": exercises.generate_deep_breathing,
    "pendulum-legs": exercises.generate_pendulum_legs,
    "stand-ups": exercises.generate_stand_ups,
    "line-tapping": exercises.generate_line_tapping,
    "walk-and-turn": generate_walk,
    "treadmill": partial(generate_walk, treadmill=True),
    **{name: partial(generate_walk, style=style) for name, style in PATHOLOGICAL_GAITS.items()},
}
DEFAULT_ACTIONS = tuple(MOVEMENTS)[:7]
OVERGROUND_WALKS = ("walk-and-turn", *PATHOLOGICAL_GAITS)
DEFAULT_VIEWS_DEG = (0, 30, 60, 90)

SUBJECT_COUNT_RANGE = (1, 10_000)
DURATION_RANGE_S = (4, 20_000)
MIN_OVERGROUND_DURATION_S = 8  # to walk out, turn and walk back
MOCAP_RATE_HZ = 100
MOCAP_NOISE_SD_M = 0.0003
DEMO_SUBJECT_COUNT = 7
DEMO_DURATION_S = 6
DEMO_MOCAP_RATE_HZ = 50

_MEASURED_BONES = ("upper_arm", "forearm", "thigh", "shank")  # the columns of subjects.csv
_MARKER_LABELS = {
    "shoulder": "SJC",
    "elbow": "EJC",
    "wrist": "WJC",
    "hip": "HJC",
    "knee": "KJC",
    "ankle": "AJC",
    "heel": "HEE",
    "foot": "TOE",
}
_STUDY_TEMPLATE = """\
version = 1
name = "{name}"
simulated = true
reference = "mocap"

[sources.kinect]
files = "kinect/{{subject}}_{{action}}_{{view}}{sensor_suffix}"
{extra_sources}
[sources.mocap]
files = "mocap/{{subject}}_{{action}}_{{view}}{mocap_suffix}"
"""
_REPETITIONS_TABLE = """
[repetitions]
line-tapping = "hip_flexion"
"""
_SCENE_SOURCES = """
# These three are rendered from the reference when they are read.
[sources.primesense]
files = "scenes/{subject}_{action}_{view}.scene"
format = "scene-primesense"

[sources.keypoints]
files = "scenes/{subject}_{action}_{view}.scene"
format = "scene-keypoints"
clock = "mocap"

[sources.camera]
files = "scenes/{subject}_{action}_{view}.scene"
clock = "mocap"
"""


class _RandomStream(IntEnum):
    """The independent random streams of a study's seed."""

    PERSON = 1
    SENSOR_TRIAL = 2
    RIG_PERFORMANCE = 3


class _TrialDesign(NamedTuple):
    subject_index: int
    action: str
    view_deg: int


def generate_performance(
    person: Person, action: str, view_deg: float, times: Floats, duration_s: float, *, seed: int
) -> dict[str, Floats]:
    """Generate the true joint positions of a performance. Except on a treadmill, it starts with a clap.

    Parameters
    ----------
    person
        The performer.
    action
        A key of ``MOVEMENTS``.
    view_deg
        Rotates the performance to the right about the vertical.
    times
        The sample times (T,), in seconds.
    duration_s
        The duration of the performance.
    seed
        One seed gives the same performance at any ``times``.

    Returns
    -------
    dict
        Positions (T, 3) in metres with z up, by canonical joint name.
    """
    posture = MOVEMENTS[action](person, times, duration_s, np.random.default_rng(seed))
    if action != "treadmill":
        exercises.add_clap(person, posture, times)
    rotation = apply_axis_rotations(np.eye(3)[..., None], [("z", np.array([-float(view_deg)]))])[..., 0]
    return {joint: track @ rotation.T for joint, track in solve_joints(person, posture).items()}


def _format_subject(subject_index: int) -> str:
    return f"s{subject_index + 1:02}"


def _generate_person(subject_index: int, seed: int) -> Person:
    return Person.generate_random(np.random.default_rng([seed, _RandomStream.PERSON, subject_index]))


def _draw_seed(rng: np.random.Generator) -> int:
    return int(rng.integers(1 << 31))


def _get_action_duration(action: str, requested_s: float) -> float:
    return max(requested_s, MIN_OVERGROUND_DURATION_S) if action in OVERGROUND_WALKS else requested_s


def _simulate_mocap(times: Floats, body: Body, rng: np.random.Generator) -> Motion:
    """Return the joint centres and foot markers of ``body`` with measurement noise, rounded to 0.1 mm."""
    markers = {
        side[0].upper() + label: body[f"{side}_{part}"] for side in SIDES for part, label in _MARKER_LABELS.items()
    }
    points = np.stack(list(markers.values()), axis=1)
    points += rng.normal(0, MOCAP_NOISE_SD_M, points.shape)
    return Motion(times, tuple(markers), points.round(4), skeleton=get_system_skeleton("mocap"))


def _generate_rig_reference(subject_index: int, action: str, requested_s: float, seed: int) -> Motion:
    """Generate the reference of a performance for the camera rig, without the lead-in and its clap."""
    rng = np.random.default_rng([seed, _RandomStream.RIG_PERFORMANCE, subject_index, list(MOVEMENTS).index(action)])
    person = _generate_person(subject_index, seed)
    duration_s = _get_action_duration(action, requested_s)
    times = np.arange(round((duration_s - LEAD_IN_S) * MOCAP_RATE_HZ)) / MOCAP_RATE_HZ
    body = generate_performance(person, action, 0, times + LEAD_IN_S, duration_s, seed=_draw_seed(rng))
    return _simulate_mocap(times, body, rng)


@dataclass(frozen=True)
class _SensorStudyWriter:
    """Writes a study of one skeletal tracker and a reference, each with its own clock and coordinate frame."""

    directory: Path
    duration_s: float
    seed: int
    is_demo: bool

    @property
    def sensor_pose(self) -> SensorPose:
        """The tracker's pose, which is the same in all trials."""
        return SensorPose.generate_random(np.random.default_rng(self.seed))

    @property
    def sensor_suffix(self) -> str:
        """The suffix of the tracker's files."""
        return ".csv.gz" if self.is_demo else ".csv"

    def write_trial(self, subject_index: int, action: str, view_deg: int) -> tuple[str, dict[str, Any]]:
        """Write both recordings of a trial; return its ID, and the tracker's true clock and failure rate."""
        action_index = list(MOVEMENTS).index(action)
        rng = np.random.default_rng(
            [self.seed, _RandomStream.SENSOR_TRIAL, subject_index, action_index, view_deg % 360]
        )
        trial_id = f"{_format_subject(subject_index)}_{action}_{view_deg}"
        person = _generate_person(subject_index, self.seed)
        duration_s = _get_action_duration(action, self.duration_s)
        performance_seed = _draw_seed(rng)
        sample_joints = partial(
            generate_performance, person, action, view_deg, duration_s=duration_s, seed=performance_seed
        )

        mocap_rate = DEMO_MOCAP_RATE_HZ if self.is_demo else MOCAP_RATE_HZ
        mocap_times = np.arange(round(duration_s * mocap_rate)) / mocap_rate
        mocap_path = f"mocap/{trial_id}{MOCAP_SUFFIX}"
        write(_simulate_mocap(mocap_times, sample_joints(mocap_times), rng), self.directory / mocap_path)

        start_s = rng.uniform(-0.4, 0.1)
        end_s = duration_s + rng.uniform(-0.3, 0.3)
        true_times = generate_frame_times(start_s, end_s, rng)
        tracked, is_failed = simulate_tracking(
            true_times,
            sample_joints(true_times),
            skeleton=get_system_skeleton("kinect"),
            sensor_pose=self.sensor_pose,
            offset_scale=person.height / NOMINAL_HEIGHT_M,
            rng=rng,
        )
        offset_s = -round(rng.uniform(5, 90), 4)
        drift_ppm = round(rng.uniform(-50, 50))
        sensor_times = ((true_times - offset_s) / (1 + drift_ppm / 1e6)).round(4)
        write(replace(tracked, times=sensor_times), self.directory / f"kinect/{trial_id}{self.sensor_suffix}")

        if self.is_demo:
            scene = Scene(
                motion_path=f"../{mocap_path}", view="front", seed=performance_seed, appearance_seed=subject_index
            )
            write_atomically(self.directory / f"scenes/{trial_id}.scene", msgspec.json.encode(scene) + b"\n")
        failed_fraction = round(float(is_failed.mean()), 4)
        return trial_id, {"offset_s": offset_s, "drift_ppm": drift_ppm, "failed_share": failed_fraction}

    def _format_subject_table(self, designs: Sequence[_TrialDesign]) -> str:
        """Return subjects.csv, with each subject's bone lengths."""
        rows: list[list[object]] = [["subject", *(f"{bone}_mm" for bone in _MEASURED_BONES)]]
        for subject_index in sorted({design.subject_index for design in designs}):
            person = _generate_person(subject_index, self.seed)
            lengths_mm = [round(1000 * getattr(person, f"{bone}_length")) for bone in _MEASURED_BONES]
            rows.append([_format_subject(subject_index), *lengths_mm])
        return format_csv(rows)

    def _format_study_file(self, designs: Sequence[_TrialDesign]) -> str:
        """Return study.toml."""
        text = _STUDY_TEMPLATE.format(
            name="demo" if self.is_demo else "simulated study",
            sensor_suffix=self.sensor_suffix,
            extra_sources=_SCENE_SOURCES if self.is_demo else "",
            mocap_suffix=MOCAP_SUFFIX,
        )
        if any(design.action == "line-tapping" for design in designs):
            text += _REPETITIONS_TABLE
        return text

    def write_study(self, designs: Sequence[_TrialDesign], jobs: int | None) -> None:
        """Write the trials of ``designs``, the tables, the ground truth and study.toml."""
        trial_truths = dict(Executor(jobs).run_tasks(self.write_trial, designs))
        # Scoring starts after the clap.
        start_rows = [[trial_id, LEAD_IN_S] for trial_id in trial_truths if "treadmill" not in trial_id]
        ground_truth = {
            "version": 1,
            "seed": self.seed,
            "rotation": self.sensor_pose.rotation.round(9).tolist(),
            "translation_m": self.sensor_pose.position.round(9).tolist(),
            "model_offsets_m_at_1.7_m": MODEL_OFFSETS,
            "trials": trial_truths,
        }
        write_atomically(self.directory / "subjects.csv", self._format_subject_table(designs))
        write_atomically(self.directory / "trials.csv", format_csv([["id", "start"], *start_rows]))
        write_atomically(self.directory / "truth.json", json.dumps(ground_truth, indent=1) + "\n")
        write_atomically(self.directory / "study.toml", self._format_study_file(designs))


def _design_demo_trials() -> list[_TrialDesign]:
    """Return each default action in each default view once, with the subjects in rotation."""
    return [
        _TrialDesign((action_index + 2 * view_index) % DEMO_SUBJECT_COUNT, action, view_deg)
        for action_index, action in enumerate(DEFAULT_ACTIONS)
        for view_index, view_deg in enumerate(DEFAULT_VIEWS_DEG)
    ]


def _validate_design(subject_count: int, actions: Sequence[str], duration_s: float, seed: int) -> None:
    """Raise InputError for an unknown action or a value outside its range."""
    for action in actions:
        if action not in MOVEMENTS:
            raise build_unknown_error("action", action, MOVEMENTS)
    for option, value, (minimum, maximum) in (
        ("--subjects", subject_count, SUBJECT_COUNT_RANGE),
        ("--seconds", duration_s, DURATION_RANGE_S),
    ):
        if not minimum <= value <= maximum:
            raise InputError(f"{option} must be from {minimum:,} to {maximum:,}, got {value}")
    if seed < 0:
        raise InputError(f"--seed must not be negative, got {seed}")


def simulate(
    output_directory: str | PathLike[str],
    *,
    subjects: int = 6,
    actions: Sequence[str] = (),
    views: Sequence[int] = (),
    seconds: float = 8.0,
    seed: int = 0,
    demo: bool = False,
    cameras: bool = False,
    recordings: Sequence[str | PathLike[str]] = (),
    keypoint_noise: float = DetectorErrors.noise_sd,
    gross_errors: float = DetectorErrors.outlier_rate,
    jobs: int | None = 1,
) -> int:
    """Write a simulated study, in which every subject performs every action in every view.

    Parameters
    ----------
    output_directory
        A new or empty directory.
    subjects
        The number of subjects.
    actions
        By default six exercises and a walk; with ``cameras``, a normal walk and three pathological gaits.
    views
        The subject's headings relative to the sensor, in degrees; by default 0, 30, 60 and 90.
    seconds
        The duration of a trial. Overground walks last at least 8 s.
    seed
        The same seed gives the same study.
    demo
        Write the bundled demo study, in which seven subjects share the default actions and views.
    cameras
        Render colour, depth, keypoints and two trackers from the four cameras of the rig, in place of ``views``.
    recordings
        Motion files, or one study, that the rig records in place of simulated subjects.
    keypoint_noise
        The SD of the keypoints' noise, as a fraction of the body height.
    gross_errors
        The fraction of keypoints that are outliers.
    jobs
        The number of worker processes; None for automatic.

    Returns
    -------
    int
        The number of trials.
    """
    detector_errors = DetectorErrors(keypoint_noise, gross_errors)
    _validate_design(subjects, actions, seconds, seed)
    if (cameras or recordings) and (views or demo):
        raise InputError("the camera rig has four fixed views; remove --view and --demo")
    for source in SYSTEMS if cameras or recordings else ("kinect", "mocap"):
        get_system_skeleton(source)  # reports a missing plugin before anything is written
    write_rig = partial(write_rig_study, detector_errors=detector_errors, seed=seed, jobs=jobs)
    with claim_empty_directory(Path(output_directory)) as directory:
        if recordings:
            performances, metadata = load_real_performances([Path(path) for path in recordings])
            return write_rig(directory, performances, metadata=metadata)
        if cameras:
            performances = [
                Performance(
                    fields={"subject": _format_subject(subject_index), "action": action},
                    load_reference=partial(_generate_rig_reference, subject_index, action, seconds, seed),
                    reference_suffix=MOCAP_SUFFIX,
                )
                for subject_index, action in product(range(subjects), dict.fromkeys(actions or OVERGROUND_WALKS))
            ]
            return write_rig(directory, performances, metadata={"name": "simulated study"})
        if demo:
            designs = _design_demo_trials()
        else:
            unique_actions = dict.fromkeys(actions or DEFAULT_ACTIONS)
            unique_views = dict.fromkeys(views or DEFAULT_VIEWS_DEG)
            designs = [_TrialDesign(*values) for values in product(range(subjects), unique_actions, unique_views)]
        _SensorStudyWriter(directory, DEMO_DURATION_S if demo else seconds, seed, demo).write_study(designs, jobs)
        return len(designs)
