"""Writes a study in which the four cameras of the rig record each performance, simulated or real."""

import io
import json
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from zlib import crc32

import numpy as np
import PIL.Image

from smadbench.alignment.matching import get_scorable_joints
from smadbench.anatomy import LIMB_JOINTS, get_side_names
from smadbench.errors import InputError
from smadbench.evaluation.executor import Executor
from smadbench.evaluation.handles import RecordingHandle
from smadbench.evaluation.selection import select_recordings
from smadbench.frames import Footage, Image
from smadbench.io import progress
from smadbench.io.files import write_atomically
from smadbench.io.writing import write
from smadbench.motion import Motion
from smadbench.numerics.arrays import fill_nan, is_present
from smadbench.simulation.rendering import DetectorErrors, ViewRenderer
from smadbench.simulation.room import FOCAL_LENGTH, IMAGE_SIZE, PRINCIPAL_POINT, RIG_VIEWS, place_in_room
from smadbench.simulation.systems import TRACKER_OFFSET_SCALES

MIN_RECORDING_DURATION_S = 0.5
_RENDERED_JOINTS = (*LIMB_JOINTS, *get_side_names("heel", "foot"))


@dataclass(frozen=True)
class Performance:
    """A motion that the rig records.

    Attributes
    ----------
    fields
        The values of the placeholders in its file names, such as ``subject``.
    load_reference
        Returns the motion in the room's frame.
    reference_suffix
        The suffix of the reference's file.
    """

    fields: dict[str, str]
    load_reference: Callable[[], Motion]
    reference_suffix: str


def _write_image(path: Path, image: Image, image_format: str) -> None:
    buffer = io.BytesIO()
    PIL.Image.fromarray(image).save(buffer, image_format, quality=90, compress_level=1)
    write_atomically(path, buffer.getvalue())


def _write_footage(footage: Footage) -> None:
    """Write the images, with depth in millimetres, and the intrinsics into the directory ``footage.path``."""
    for frame in footage:
        assert frame.colour is not None
        assert frame.depth is not None
        depth_mm = np.rint(1000 * fill_nan(frame.depth)).astype(np.uint16)
        _write_image(footage.path / f"color/{frame.time:011.6f}.jpg", frame.colour, "JPEG")
        _write_image(footage.path / f"depth/{frame.time:011.6f}.png", depth_mm, "PNG")
    width, height = IMAGE_SIZE
    column_major_matrix = [FOCAL_LENGTH, 0, 0, 0, FOCAL_LENGTH, 0, *PRINCIPAL_POINT, 1]
    intrinsics = {"width": width, "height": height, "intrinsic_matrix": column_major_matrix}
    write_atomically(footage.path / "intrinsics.json", json.dumps(intrinsics) + "\n")


def _write_performance(
    directory: Path, performance: Performance, detector_errors: DetectorErrors, seed: int
) -> dict[str, object]:
    """Write the reference and every view, and return the camera's extrinsics by trial ID."""
    name = "_".join(performance.fields.values())
    reference = performance.load_reference()
    write(reference, directory / f"mocap/{name}{performance.reference_suffix}")
    joints = reference.joints()
    appearance_seed = crc32(f"{seed} {performance.fields['subject']}".encode())
    extrinsics: dict[str, object] = {}
    for view in RIG_VIEWS:
        trial_id = f"{name}_{view}"
        view_seed = crc32(f"{seed} {trial_id}".encode())
        renderer = ViewRenderer(joints.times, joints.tracks, view, view_seed, appearance_seed)
        write(renderer.detect_keypoints(detector_errors), directory / f"keypoints/{trial_id}.csv")
        for tracker in TRACKER_OFFSET_SCALES:
            write(renderer.track_skeleton(tracker), directory / f"{tracker}/{trial_id}.csv")
        _write_footage(renderer.render_footage(directory / "camera" / trial_id))
        extrinsics[trial_id] = {
            "rotation": renderer.camera.rotation.round(9).tolist(),
            "translation_m": renderer.camera.translation.round(9).tolist(),
        }
    return extrinsics


def _format_study_file(performance: Performance, metadata: Mapping[str, str]) -> str:
    """Return study.toml for performances that have the field names and the suffix of ``performance``."""
    stem = "_".join(f"{{{name}}}" for name in performance.fields)
    lines = [
        "version = 1",
        *(f"{key} = {json.dumps(text, ensure_ascii=False)}" for key, text in metadata.items()),
        "simulated = true",
        'reference = "mocap"',
    ]
    for source in (*TRACKER_OFFSET_SCALES, "keypoints", "camera"):
        suffix = "" if source == "camera" else ".csv"
        lines += ["", f"[sources.{source}]", f'files = "{source}/{stem}_{{view}}{suffix}"', 'clock = "mocap"']
    lines += ["", "[sources.mocap]", f'files = "mocap/{stem}{performance.reference_suffix}"', ""]
    return "\n".join(lines)


def write_rig_study(
    directory: Path,
    performances: Sequence[Performance],
    *,
    metadata: Mapping[str, str],
    detector_errors: DetectorErrors,
    seed: int,
    jobs: int | None,
) -> int:
    """Write a study whose sources all share one clock.

    Parameters
    ----------
    directory
        An empty directory.
    performances
        Each gives one trial per view.
    metadata
        Top-level keys of study.toml, such as ``name``.
    detector_errors
        The errors of the keypoints.
    seed
        Seeds the cameras, the rooms, the appearances and all errors.
    jobs
        The number of worker processes; None for automatic.

    Returns
    -------
    int
        The number of trials.
    """
    tasks = [(directory, performance, detector_errors, seed) for performance in performances]
    extrinsics: dict[str, object] = {}
    with progress.show_progress("Rendering") as update_progress:
        for performance_extrinsics in Executor(jobs).run_tasks(_write_performance, tasks):
            extrinsics |= performance_extrinsics
            update_progress(len(extrinsics), len(RIG_VIEWS) * len(performances))
    ground_truth = {
        "version": 1,
        "seed": seed,
        "keypoint_noise": detector_errors.noise_sd,
        "gross_errors": detector_errors.outlier_rate,
        "room_to_camera": extrinsics,
    }
    write_atomically(directory / "truth.json", json.dumps(ground_truth) + "\n")
    write_atomically(directory / "study.toml", _format_study_file(performances[0], metadata))
    return len(extrinsics)


def _load_in_room(recording: RecordingHandle, direction: int) -> Motion:
    """Load the joints of ``recording`` into the room's frame, with times from 0."""
    joints = get_scorable_joints(recording.open())
    provenance = joints.provenance
    rows = slice(provenance.setup_frames, None)
    times = joints.times[rows] - joints.times[rows][0]
    if provenance.clock == "unknown" or times[-1] < MIN_RECORDING_DURATION_S:
        raise InputError(
            f"{provenance.name} is shorter than {MIN_RECORDING_DURATION_S} s, or has no frame rate; leave it out"
        )
    names = [name for name in _RENDERED_JOINTS if name in joints.names and is_present(joints[name]).any()]
    try:
        body = place_in_room({name: joints[name][rows] for name in names}, direction)
    except InputError as error:
        raise InputError(f"{provenance.name}: {error}") from None
    return Motion(times.round(6), tuple(body), np.stack(list(body.values()), axis=1).round(5))


def load_real_performances(paths: Sequence[Path]) -> tuple[list[Performance], dict[str, str]]:
    """Validate real recordings, and convert them to performances that alternate toward and away from the front camera.

    Parameters
    ----------
    paths
        Motion files, or one study, whose reference is used.

    Returns
    -------
    performances
        One for each recording.
    metadata
        The new study's name, and the credit of the original study if it has one.
    """
    if len(paths) == 1 and (paths[0].is_dir() or paths[0].suffix.lower() == ".toml"):
        study, recordings = select_recordings((), paths[0], (), (), {})
    else:
        study, recordings = select_recordings(paths, None, (), (), {})
    performances = []
    take_counts = Counter[tuple[str, ...]]()
    for index, recording in enumerate(recordings):
        labels = {"subject": recording.subject or "unnamed"}
        if study:
            labels["action"] = recording.fields.get("action", "none")
        fields = {name: re.sub(r"[\W_]+", "-", value.lower()) for name, value in labels.items()}
        key = tuple(fields.values())
        take_counts[key] += 1
        load_reference = partial(_load_in_room, recording, (-1) ** index)
        load_reference()  # rejects an invalid recording before anything is written
        performances.append(Performance(fields | {"take": str(take_counts[key])}, load_reference, ".csv"))
    metadata = {"name": "rendered from real motion"}
    if study and study.credit:
        metadata["credit"] = study.credit
    return performances, metadata
