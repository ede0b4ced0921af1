"""Cached detections depend on every file that opening the footage read."""

import json
import shutil

import numpy as np

import smadbench
from paths import ROOT
from smadbench.io.cache import per_picture
from smadbench.io.dependencies import track_reads

MOTION_PATH = ROOT / "fixtures/smadbench_demo/study/mocap/s01_knee-lift_0.c3d"


def test_per_picture_recomputes_after_scene_motion_changes(tmp_path, saved, empty_cache):
    motion = smadbench.read(MOTION_PATH)
    frame_count = round(motion.rate / 5)
    original = smadbench.Motion(motion.times[:frame_count], motion.names, motion.positions[:frame_count])
    changed = smadbench.Motion(original.times, original.names, motion.positions[-frame_count:])
    saved("first/motion.csv", original)
    saved("first/a.scene", json.dumps({"motion": "motion.csv", "view": "front", "seed": 0, "looks": 0}))
    shutil.copytree(tmp_path / "first", tmp_path / "copy")
    computed_scenes = []

    def compute_brightness(name):
        def compute_rows(images, previous_rows):
            computed_scenes.append(name)
            return [[image.mean()] for image in images]

        return per_picture(smadbench.read_frames(tmp_path / name / "a.scene"), "brightness", compute_rows)

    times, rows = compute_brightness("first")
    assert np.array_equal(compute_brightness("copy")[1], rows)
    assert computed_scenes == ["first"]

    (tmp_path / "first/motion.csv").unlink()
    saved("first/motion.csv", changed)
    changed_times, changed_rows = compute_brightness("first")
    assert np.array_equal(changed_times, times)
    assert not np.array_equal(changed_rows, rows)


def test_track_reads_reports_nested_reads_to_enclosing_block(saved):
    outer_path = saved("outer.txt", "")
    inner_path = saved("inner.txt", "")
    with track_reads() as outer_reads:
        outer_path.read_text()
        with track_reads() as inner_reads:
            inner_path.read_text()
    assert inner_reads == {inner_path}
    assert outer_reads == {outer_path, inner_path}
