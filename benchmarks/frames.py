"""Throughput of reading depth, lifting keypoints and, if videos are given, pose estimation.

python benchmarks/frames.py [VIDEO ...]
"""

import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

import smadbench
from smadbench.vision.camera import Camera
from smadbench.vision.lifting import lift_frame
from smadbench_keypoints.detection import load_model

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests/support"))
from footage import encode_mkv, encode_oni, generate_colour_images, generate_depth_images

FRAME_COUNT = 150
DURATION_S = FRAME_COUNT / 30  # at the sensors' 30 Hz


def benchmark_depth(directory: Path) -> None:
    """Print the speed of reading and lifting noisy depth on one core, as a multiple of real time."""
    depths = list(generate_depth_images(10)) * (FRAME_COUNT // 10)
    (directory / "raw.oni").write_bytes(encode_oni(depths, codecs=("NONE", "NONE")))
    (directory / "16zT.oni").write_bytes(encode_oni(depths))
    narrow_depths = [np.pad(depth, ((48, 48), (0, 0))) for depth in depths]
    calibration = b'{"CalibrationInformation":{"Cameras":[]}}'
    (directory / "640x576.mkv").write_bytes(
        encode_mkv(narrow_depths, generate_colour_images(1) * FRAME_COUNT, calibration)
    )
    (directory / "png").mkdir()
    for index, depth in enumerate(depths):
        Image.fromarray(depth).save(directory / f"png/{index}.png")
    for path in sorted(directory.iterdir()):
        start = time.process_time()
        for _ in smadbench.read_frames(path).stream("depth"):
            pass
        print(f"{path.name}: {DURATION_S / (time.process_time() - start):.1f}× (target 3×)")
    camera = Camera((500, 500), (320, 240), (0.1, 0, 0, 0, 0, 0))
    pixels = np.linspace((200, 100), (300, 400), 25)
    start = time.process_time()
    for depth in depths:
        lift_frame(pixels, depth / 1000, camera, camera)
    print(f"lifting 25 keypoints: {DURATION_S / (time.process_time() - start):.1f}×")


def benchmark_pose_estimation(video_path: Path) -> None:
    """Print the time per frame of decoding ``video_path`` and estimating its landmarks, without loading the model."""
    load_model()
    wall_start = time.perf_counter()
    cpu_start = time.process_time()
    frame_count = len(smadbench.read(video_path, estimator="mediapipe").times)
    wall_ms = 1000 * (time.perf_counter() - wall_start) / frame_count
    cpu_ms = 1000 * (time.process_time() - cpu_start) / frame_count
    print(f"{video_path.name}: {frame_count} frames, {wall_ms:.1f} ms per frame ({cpu_ms:.1f} ms of CPU time)")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        benchmark_depth(Path(temporary_directory))
        os.environ["SMADBENCH_CACHE"] = str(Path(temporary_directory, "cache"))  # empty, so that inference runs
        for argument in sys.argv[1:]:
            benchmark_pose_estimation(Path(argument))
