"""The reading and scoring benchmarks of run.py. Each ``prepare_`` function writes its input into a directory."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

import smadbench
from smadbench.anatomy import LIMB_JOINTS
from smadbench.metrics.mixture import compute_histogram, fit_histograms
from smadbench.numerics.rigid import compute_procrustes_errors
from smadbench.simulation.body import Person
from smadbench.simulation.study import generate_performance
from smadbench_mocap.markers import PLUG_IN_GAIT_LABELS

RNG = np.random.default_rng(0)
FILE_FRAME_COUNT = 50_000
OUTLIER_RANGE_MM = 600  # of the mixture's uniform component

type Workload = Callable[[], object]


class Benchmark(NamedTuple):
    """A workload of smadbench, the equivalent workloads of peer libraries by name, and the target speedup."""

    title: str
    workload: Workload
    peer_workloads: dict[str, Workload]
    target_speedup: float


def run_command(directory: Path, program: str, *arguments: str) -> None:
    """Run a program of this environment with an empty, writable cache, like a user's first run."""
    environment = os.environ | {
        "HOME": str(directory),  # evo writes its settings there
        "SMADBENCH_CACHE": tempfile.mkdtemp(dir=directory),
    }
    command = [Path(sys.executable).with_name(program), *arguments]
    subprocess.run(command, cwd=directory, env=environment, check=True, capture_output=True)


def prepare_comparison(directory: Path) -> Benchmark:
    """Benchmark the whole ``compare`` process."""
    person = Person.generate_random(RNG)
    times = np.arange(100_000) / 30
    identity_quaternions = np.tile([0, 0, 0, 1], (len(times), 1))
    for stem, offset_s, noise_sd in (("a", 0.37, 0.01), ("b", 0, 0.0005)):
        body = generate_performance(person, "treadmill", 0, times + offset_s, times[-1], seed=1)
        points = np.stack([body[joint] for joint in LIMB_JOINTS], axis=1)
        points = (points + RNG.normal(0, noise_sd, points.shape)).round(4)
        smadbench.write(smadbench.Motion(times.round(6), LIMB_JOINTS, points), directory / f"{stem}.csv")
        np.savetxt(directory / f"{stem}.tum", np.column_stack([times, points[:, 10], identity_quaternions]), "%.6f")
    run_evo = partial(run_command, directory, "evo_ape", "tum", "b.tum", "a.tum", "--align")
    return Benchmark(
        "`compare`, whole process, two CSVs of 100,000 × 12",
        partial(run_command, directory, "smadbench", "compare", "a.csv", "b.csv"),
        {"`evo_ape --align`, one track": run_evo},
        target_speedup=2,
    )


def prepare_startup(directory: Path) -> Benchmark:
    """Benchmark the start of the command line."""
    return Benchmark(
        "`--help`",
        partial(run_command, directory, "smadbench", "--help"),
        {"`evo_ape --help`": partial(run_command, directory, "evo_ape", "--help")},
        target_speedup=3,
    )


def compute_pa_mpjpe_by_frame(source: np.ndarray, reference: np.ndarray) -> float:
    """Compute the PA-MPJPE of poses (T, J, 3) with one SVD per frame."""
    error_sum = 0.0
    for source_pose, reference_pose in zip(source, reference):
        source_centered = source_pose - source_pose.mean(axis=0)
        reference_centered = reference_pose - reference_pose.mean(axis=0)
        u, singular_values, vt = np.linalg.svd(source_centered.T @ reference_centered)
        signs = np.array([1, 1, np.sign(np.linalg.det(u @ vt))])
        rotated = source_centered @ (u * signs) @ vt
        aligned = rotated * (singular_values @ signs) / (source_centered * source_centered).sum()
        error_sum += np.linalg.norm(aligned - reference_centered, axis=1).mean()
    return error_sum / len(source)


def prepare_procrustes(directory: Path) -> Benchmark:
    """Benchmark the per-frame Procrustes alignment."""
    reference = RNG.normal(0, [0.1, 0.2, 0.5], (100_000, 17, 3))
    source = reference + RNG.normal(0, 0.03, reference.shape)

    def compute_pa_mpjpe() -> float:
        return compute_procrustes_errors(source, reference).mean()

    peer_workload = partial(compute_pa_mpjpe_by_frame, source, reference)
    assert abs(peer_workload() - compute_pa_mpjpe()) < 1e-9
    return Benchmark(
        "PA-MPJPE, 100,000 × 17", compute_pa_mpjpe, {"an SVD for each frame": peer_workload}, target_speedup=30
    )


def fit_mixture_by_sample(distances: np.ndarray) -> float:
    """Fit the Gaussian-uniform mixture to ``distances`` in millimetres by EM on every sample, and return μ."""
    mu = np.median(distances)
    sigma = 30.0
    rho = 0.8
    previous_mu = 0.0
    while abs(mu - previous_mu) > 2e-4:
        inlier_density = rho / (sigma * np.sqrt(2 * np.pi)) * np.exp(-0.5 * ((distances - mu) / sigma) ** 2)
        weights = inlier_density / (inlier_density + (1 - rho) / OUTLIER_RANGE_MM)
        previous_mu = mu
        mu = weights @ distances / weights.sum()
        rho = weights.mean()
        sigma = np.sqrt(weights @ (distances - mu) ** 2 / weights.sum())
    return float(mu)


def prepare_mixture(directory: Path) -> Benchmark:
    """Benchmark the mixture fit."""
    sample_count = 10**6
    is_inlier = RNG.random(sample_count) < 0.8
    inliers = abs(RNG.normal(70, 20, sample_count))
    distances = np.where(is_inlier, inliers, RNG.uniform(0, OUTLIER_RANGE_MM, sample_count))

    def fit_mixture() -> float:
        return fit_histograms(compute_histogram(distances)[None])[0, 1]

    peer_workload = partial(fit_mixture_by_sample, distances)
    assert abs(peer_workload() - fit_mixture()) < 0.01
    return Benchmark("Mixture fit, 1M distances", fit_mixture, {"EM on each sample": peer_workload}, target_speedup=20)


def write_markers(path: Path) -> Path:
    """Write a recording of the 39 Plug-in Gait markers to ``path``, and return ``path``."""
    names = tuple(PLUG_IN_GAIT_LABELS.split())
    mean_positions = RNG.normal(0, 0.25, (len(names), 3)) + 1
    points = mean_positions + RNG.normal(0, 0.02, (FILE_FRAME_COUNT, len(names), 3))
    smadbench.write(smadbench.Motion(np.arange(FILE_FRAME_COUNT) / 100, names, points.round(6)), path)
    return path


def prepare_c3d(directory: Path) -> Benchmark:
    """Benchmark the C3D reader."""
    import c3d
    import ezc3d

    path = write_markers(directory / "a.c3d")

    def read_with_c3d() -> np.ndarray:
        with path.open("rb") as file:
            return np.stack([points for _, points, _ in c3d.Reader(file).read_frames()])

    peer_workloads = {"c3d": read_with_c3d, "ezc3d": partial(ezc3d.c3d, str(path))}
    return Benchmark("Read C3D, 50,000 × 39", partial(smadbench.read, path), peer_workloads, target_speedup=30)


def prepare_bvh(directory: Path) -> Benchmark:
    """Benchmark the BVH reader with forward kinematics."""
    import pybvh

    rotation_channels = "Zrotation Yrotation Xrotation"
    chain_lengths = (5, 5, 6, 7, 7)
    header = f"HIERARCHY\nROOT Hips\n{{\nOFFSET 0 0 0\nCHANNELS 6 Xposition Yposition Zposition {rotation_channels}\n"
    for chain_index, chain_length in enumerate(chain_lengths):
        for letter in "abcdefg"[:chain_length]:
            header += f"JOINT j{chain_index}{letter}\n{{\nOFFSET 1.5 -7.2 0.3\nCHANNELS 3 {rotation_channels}\n"
        header += "End Site\n{\nOFFSET 0 1 0\n}\n" + "}\n" * chain_length
    header += f"}}\nMOTION\nFrames: {FILE_FRAME_COUNT}\nFrame Time: .0083333"
    channel_values = RNG.normal(0, 20, (FILE_FRAME_COUNT, 6 + 3 * sum(chain_lengths)))
    path = directory / "a.bvh"
    np.savetxt(path, channel_values, "%.4f", header=header, comments="")
    return Benchmark(
        "BVH with kinematics, 50,000 frames × 31 joints",
        partial(smadbench.read, path),
        {"pybvh": lambda: pybvh.read_bvh_file(path).joint_positions()},
        target_speedup=2,
    )


def prepare_table(directory: Path, format_name: str, **pandas_options: object) -> Benchmark:
    """Benchmark the reader of a delimited format, which ``pandas.read_csv`` reads with ``pandas_options``."""
    import pandas as pd

    path = write_markers(directory / f"a.{format_name}")
    return Benchmark(
        f"Read {format_name.upper()}, 50,000 × 39",
        partial(smadbench.read, path),
        {"pandas": lambda: pd.read_csv(path, **pandas_options).to_numpy()},
        target_speedup=1.5,
    )


BENCHMARKS = {
    "compare": prepare_comparison,
    "start": prepare_startup,
    "procrustes": prepare_procrustes,
    "mixture": prepare_mixture,
    "c3d": prepare_c3d,
    "bvh": prepare_bvh,
    "trc": partial(prepare_table, format_name="trc", sep="\t", skiprows=5, header=None),
    "csv": partial(prepare_table, format_name="csv"),
}
