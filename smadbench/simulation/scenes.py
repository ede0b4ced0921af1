"""Scene files, which name a reference recording and a view. They are rendered when read, so the demo stays small."""

from pathlib import Path
from typing import Literal

import msgspec

from smadbench.frames import Footage
from smadbench.io.files import read_json
from smadbench.io.reading import open_points
from smadbench.io.recording import ReadOptions, Recording
from smadbench.motion import Motion
from smadbench.simulation.rendering import DetectorErrors, ViewRenderer


class Scene(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    """The content of a .scene file. The seeds are those of ``ViewRenderer``."""

    version: Literal[1] = 1
    motion_path: str = msgspec.field(name="motion")  # relative to the scene file; a recording in the room's frame
    view: Literal["front", "side", "raised", "rear"]
    seed: int
    appearance_seed: int = msgspec.field(name="looks")


def _load_scene(path: Path) -> tuple[ViewRenderer, Path]:
    """Return the renderer of a scene file, and the path of its reference recording."""
    scene = read_json(path, Scene)
    motion_path = path.parent / scene.motion_path
    joints = open_points(motion_path, ReadOptions()).joints()
    return ViewRenderer(joints.times, joints.tracks, scene.view, scene.seed, scene.appearance_seed), motion_path


def _convert_to_recording(motion: Motion, motion_path: Path) -> Recording:
    return Recording(
        motion.positions.copy(),
        motion.names,
        motion.times,
        "s",
        unit=motion.provenance.unit,
        confidence=motion.confidence,
        skeleton=motion.skeleton.name,
        companions=(motion_path,),
    )


def read_footage(path: Path, options: ReadOptions) -> Footage:
    """Render the colour and depth images of a scene."""
    renderer, _ = _load_scene(path)
    return renderer.render_footage(path)


def read_keypoints(path: Path, options: ReadOptions) -> Recording:
    """Simulate a detector's keypoints in a scene."""
    renderer, motion_path = _load_scene(path)
    return _convert_to_recording(renderer.detect_keypoints(DetectorErrors()), motion_path)


def read_tracked_skeleton(path: Path, options: ReadOptions) -> Recording:
    """Simulate NiTE's skeleton in a scene."""
    renderer, motion_path = _load_scene(path)
    return _convert_to_recording(renderer.track_skeleton("primesense"), motion_path)
