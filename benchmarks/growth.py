"""Times each command and its Python call on a small input, a large one and ten times that, with an empty cache.

python benchmarks/growth.py [WORD...]    only the rows that contain one of these words
"""

import os
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

import smadbench
from smadbench.anatomy import LIMB_JOINTS
from smadbench.simulation.body import Person
from smadbench.simulation.study import generate_performance

RNG = np.random.default_rng(7)
MARKER_COUNT = 300


class Operation(NamedTuple):
    """A command line, and the equivalent expression after ``smadbench.``.

    In both, OUT is replaced by a new path, and SUBJECTS by a quarter of the input size.
    """

    command: str
    python_call: str | None = None


class Scenario(NamedTuple):
    """Operations on an input that ``write_input(directory, size)`` generates in three sizes."""

    title: str
    write_input: Callable[[Path, float], None]
    sizes: tuple[float, float, float]
    operations: list[Operation]


def time_process(directory: Path, arguments: Sequence[object]) -> float:
    """Run Python with ``arguments`` and an empty cache, and return the duration in seconds."""
    with tempfile.TemporaryDirectory() as cache_directory:
        environment = os.environ | {"SMADBENCH_CACHE": cache_directory}
        command = [sys.executable, *map(str, arguments)]
        start = time.perf_counter()
        process = subprocess.run(command, cwd=directory, env=environment, capture_output=True)
        assert process.returncode == 0, process.stderr.decode()
        return time.perf_counter() - start


def write_walks(directory: Path, minutes: float) -> None:
    """Write one trial at 30 and 100 Hz, a copy with half its samples missing, and models fitted on six short walks."""
    person = Person.generate_random(RNG)
    duration_s = 60 * minutes

    def generate_walk(times: np.ndarray, noise_sd: float, seed: int = 1) -> smadbench.Motion:
        body = generate_performance(person, "treadmill", 0, times, duration_s, seed=seed)
        points = np.stack([body[joint] for joint in LIMB_JOINTS], axis=1)
        points += RNG.normal(0, noise_sd, points.shape)
        return smadbench.Motion((times - times[0]).round(6), LIMB_JOINTS, points.round(4))

    source = generate_walk(np.arange(0.37, duration_s, 1 / 30), 0.01)
    smadbench.write(source, directory / "a.csv")
    smadbench.write(generate_walk(np.arange(0, duration_s, 0.01), 0.0005), directory / "b.c3d")
    is_missing = RNG.random((len(source), len(LIMB_JOINTS), 1)) < 0.5
    smadbench.write(replace(source, positions=np.where(is_missing, np.nan, source.positions)), directory / "half.csv")
    training_paths = [directory / f"s0{index}_walk.csv" for index in range(6)]
    for seed, path in enumerate(training_paths, 2):
        smadbench.write(generate_walk(np.arange(0, 10, 1 / 30), 0.01, seed), path)
    for command in ("quality", "manifold"):
        time_process(directory, ["-m", "smadbench", command, "fit", *training_paths, "--out", f"{command}.npz"])


def write_markers(directory: Path, minutes: float) -> None:
    """Write two recordings of markers that belong to no skeleton."""
    reference_times = np.arange(0, 60 * minutes, 0.01)
    names = tuple(f"M{index}" for index in range(MARKER_COUNT))
    frequencies, phases = RNG.uniform(0.5, 6, (2, MARKER_COUNT, 3))
    for file_name, offset_s, times in (("a.c3d", 0.2, reference_times[::2]), ("b.c3d", 0, reference_times)):
        points = np.sin(phases) + 0.2 * np.sin(frequencies * (times[:, None, None] + offset_s) + phases)
        points += RNG.normal(0, 0.002, points.shape)
        smadbench.write(smadbench.Motion(times, names, points), directory / file_name)


def write_study(directory: Path, trial_count: float) -> None:
    """Write a study of four-second trials, five for each subject."""
    views = range(0, 100, 20)
    subject_count = int(trial_count) // len(views)
    smadbench.simulate(directory, subjects=subject_count, actions=["knee-lift"], views=views, seconds=4, jobs=None)


def write_leaderboard(directory: Path, trial_count: float) -> None:
    """Write a study with an empty leaderboard."""
    write_study(directory, trial_count)
    time_process(directory, ["-m", "smadbench", "leaderboard", "init"])


SCENARIOS = [
    Scenario(
        "one trial: 12 s, 18 min, 3 h",
        write_walks,
        (0.2, 18, 180),
        [
            Operation("inspect b.c3d", "read('b.c3d')"),
            Operation("convert a.csv OUT.trc", "write(smadbench.read('a.csv'), 'OUT.trc')"),
            Operation("compare a.csv b.c3d", "compare('a.csv', 'b.c3d')"),
            Operation("compare half.csv b.c3d", "compare('half.csv', 'b.c3d')"),
            Operation("compare a.csv b.c3d --out OUT", "compare('a.csv', 'b.c3d', out='OUT')"),
            Operation(
                "convert a.csv OUT.csv --estimator kinect-anthropometric",
                "read('a.csv', estimator='kinect-anthropometric')",
            ),
            Operation(
                "manifold fit a.csv --out OUT",
                "manifold.Manifold.fit([(motion := smadbench.read('a.csv')).tracks], motion.names)",
            ),
            Operation(
                "manifold embed manifold.npz a.csv",
                "manifold.Manifold.load('manifold.npz').embed_body(smadbench.read('a.csv').tracks)",
            ),
            Operation("quality fit a.csv --out OUT", "quality.QualityModel.fit([smadbench.read('a.csv')])"),
            Operation(
                "quality score quality.npz a.csv",
                "quality.QualityModel.load('quality.npz').assess_motion(smadbench.read('a.csv'))",
            ),
        ],
    ),
    Scenario(
        f"{MARKER_COUNT} markers: 6 s, 1 min, 10 min",
        write_markers,
        (0.1, 1, 10),
        [Operation("compare a.c3d b.c3d", "compare('a.c3d', 'b.c3d')")],
    ),
    Scenario(
        "trials: 10, 500, 5,000",
        write_study,
        (10, 500, 5000),
        [Operation("init"), Operation("compare kinect mocap", "compare('kinect', 'mocap', jobs=None)")],
    ),
    Scenario(
        "trials: 10, 50, 500",
        write_leaderboard,
        (10, 50, 500),
        [
            Operation(
                "simulate OUT --subjects SUBJECTS --action knee-lift",
                "simulate('OUT', subjects=SUBJECTS, actions=['knee-lift'], jobs=None)",
            ),
            Operation("train kinect-calibrated --out OUT", "train('kinect-calibrated')"),
            Operation("leaderboard init --reports OUT", "leaderboard.init(reports='OUT', jobs=None)"),
            Operation("leaderboard add kinect", "leaderboard.add('kinect', jobs=None)"),
            Operation("leaderboard verify kinect", "leaderboard.verify('kinect', jobs=None)"),
            Operation("leaderboard build --out OUT", "leaderboard.build('OUT')"),
        ],
    ),
]


def measure_operations(scenario: Scenario, operations: Sequence[Operation]) -> dict[str, list[float]]:
    """Return the durations in seconds at each size, by command line and by Python call."""
    arguments_by_text = {}
    for command, python_call in operations:
        arguments_by_text[command] = ["-m", "smadbench", *shlex.split(command)]
        if python_call:
            arguments_by_text[python_call] = ["-c", f"import smadbench; smadbench.{python_call}"]
    durations: dict[str, list[float]] = {text: [] for text in arguments_by_text}
    for size in scenario.sizes:
        with tempfile.TemporaryDirectory() as directory:
            scenario.write_input(Path(directory), size)
            for index, (text, templates) in enumerate(arguments_by_text.items()):
                arguments = [
                    template.replace("OUT", f"out{index}").replace("SUBJECTS", str(int(size) // 4))
                    for template in templates
                ]
                durations[text].append(time_process(Path(directory), arguments))
    return durations


def format_durations(durations: Sequence[float] | None) -> str:
    """Format two table cells: the three durations, and the ratio of the last two."""
    if not durations:
        return "|"
    return f"{', '.join(f'{duration:.1f}' for duration in durations)} | {durations[2] / durations[1]:.1f}×"


def main(filter_words: list[str]) -> None:
    """Print the rows that contain any of ``filter_words``, or all rows if there are none."""
    print("| Input | Command | Seconds | Growth | In Python | Growth |\n|---|---|--:|--:|--:|--:|")
    for scenario in SCENARIOS:
        operations = [
            operation
            for operation in scenario.operations
            if not filter_words or any(word in f"{scenario.title} {operation.command}" for word in filter_words)
        ]
        if not operations:
            continue
        durations = measure_operations(scenario, operations)
        for command, python_call in operations:
            command_cells = format_durations(durations[command])
            python_cells = format_durations(durations.get(python_call))
            print(f"| {scenario.title} | `{command}` | {command_cells} | {python_cells} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
