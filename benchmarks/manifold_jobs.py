"""The diffusion-map benchmarks of run.py.

python benchmarks/manifold_jobs.py POSE_COUNT    prints the time and the peak memory of one fit
"""

import resource
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
from jobs import RNG, Benchmark

from smadbench.anatomy import LIMB_JOINTS
from smadbench.manifold import DiffusionMap, PoseSpace
from smadbench.simulation.body import Person
from smadbench.simulation.study import DEFAULT_ACTIONS, generate_performance

BENCHMARK_DIRECTORY = Path(__file__).resolve().parent
TRAINING_POSE_COUNT = 53_544
EMBEDDED_POSE_COUNT = 21_991  # equal to that of peer_maps.py
POINT_COUNT = 39


def generate_poses(pose_count: int) -> np.ndarray:
    """Return normalised poses (pose_count, 3 × POINT_COUNT) of simulated people, with points between limb joints."""
    duration_s = 8
    times = np.arange(duration_s * 60) / 60
    start_joints = np.arange(POINT_COUNT) % len(LIMB_JOINTS)
    end_joints = (start_joints + 2) % len(LIMB_JOINTS)
    fractions = np.linspace(0, 0.6, POINT_COUNT)[:, None]
    pose_space = None
    poses = np.empty((pose_count, 3 * POINT_COUNT))
    for trial_index, start in enumerate(range(0, pose_count, len(times))):
        action = DEFAULT_ACTIONS[trial_index % len(DEFAULT_ACTIONS)]
        body = generate_performance(Person.generate_random(RNG), action, 0, times, duration_s, seed=trial_index)
        pose_space = pose_space or PoseSpace.fit([body], LIMB_JOINTS)
        joints = pose_space.normalise_poses(body)[: pose_count - start]
        points = joints[:, start_joints] + fractions * (joints[:, end_joints] - joints[:, start_joints])
        poses[start : start + len(times)] = (points + RNG.normal(0, 0.002, points.shape)).reshape(len(points), -1)
    return poses


class PeerProcess:
    """Runs the jobs of peer_maps.py on ``poses``, in the peers' environment."""

    def __init__(self, directory: Path, poses: np.ndarray, epsilon: float) -> None:
        poses_path = directory / "poses.npy"
        np.save(poses_path, poses)
        interpreter = BENCHMARK_DIRECTORY.parent / ".peers/bin/python"
        command = [interpreter, BENCHMARK_DIRECTORY / "peer_maps.py", poses_path, str(epsilon)]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        self.run_job("roseland")  # completes the imports, and fits the model that "embed" needs

    def run_job(self, name: str) -> None:
        """Run a job, and wait for its end."""
        print(name, file=self._process.stdin, flush=True)
        response = self._process.stdout.readline()
        assert response == "done\n"


def prepare_fit(directory: Path, peer_job: str, peer_name: str, target_speedup: float) -> Benchmark:
    """Benchmark the fit of a diffusion map against ``peer_job``."""
    poses = generate_poses(TRAINING_POSE_COUNT)
    peer = PeerProcess(directory, poses, DiffusionMap().fit(poses).epsilon_)
    return Benchmark(
        f"Diffusion map, {TRAINING_POSE_COUNT:,} × {poses.shape[1]}",
        lambda: DiffusionMap().fit(poses),
        {peer_name: partial(peer.run_job, peer_job)},
        target_speedup,
    )


def prepare_embedding(directory: Path) -> Benchmark:
    """Benchmark the out-of-sample embedding."""
    poses = generate_poses(TRAINING_POSE_COUNT)
    diffusion_map = DiffusionMap().fit(poses)
    peer = PeerProcess(directory, poses, diffusion_map.epsilon_)
    return Benchmark(
        f"Embed {EMBEDDED_POSE_COUNT:,} poses",
        partial(diffusion_map.transform, poses[:EMBEDDED_POSE_COUNT]),
        {"datafold's Roseland": partial(peer.run_job, "embed")},
        target_speedup=5,
    )


BENCHMARKS = {
    "roseland": partial(prepare_fit, peer_job="roseland", peer_name="datafold's Roseland", target_speedup=3),
    "pydiffmap": partial(prepare_fit, peer_job="pydiffmap", peer_name="pydiffmap", target_speedup=15),
    "embed": prepare_embedding,
}


def main(pose_count: int) -> None:
    """Print the CPU time, the peak memory and the residual of a fit on ``pose_count`` poses."""
    poses = generate_poses(pose_count)
    start = time.process_time()
    residual = DiffusionMap().fit(poses).residual_
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"{time.process_time() - start:.2f} s, {peak_mb:.0f} MB, residual {residual:.4f}")


if __name__ == "__main__":
    main(int(sys.argv[1]))
