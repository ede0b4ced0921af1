"""Normalises poses for translation, body proportions and rotation, as in Sardari et al. 2019."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from smadbench.anatomy import (
    BONES,
    JOINTS,
    SIDES,
    Body,
    compute_body_axes,
    compute_midpoint,
    estimate_body_size,
    get_limb,
    infer_handedness,
    root,
)
from smadbench.errors import InputError, format_list
from smadbench.numerics.arrays import Floats, nan_mean, nan_median, select_spaced_indices, vector_dot, vector_norm
from smadbench.numerics.rigid import fit_rotations

Form = Literal["chain", "literal"]

TORSO = "torso"
TEMPLATE_LENGTHS_M = {TORSO: 0.48, "arm": 0.54, "leg": 0.82}
MIN_POINTS = 4

_LIMB_CHAINS = {"arm": ("shoulder", "elbow", "wrist"), "leg": ("hip", "knee", "ankle")}
_MIN_LIMB_FRACTION = 0.3  # a limb's bone is ignored nearer its proximal end, so shoulder and hip markers are torso
_LENGTH_SAMPLE_FRAMES = 300
_TEMPLATE_RECORDINGS = 100
_TEMPLATE_FRAMES = 40  # per recording
_PROCRUSTES_ITERATIONS = 2


def _find_body_part(name: str, body: Body) -> str:
    """Return ``torso`` or a limb such as ``left_arm``. A marker belongs to the part with the nearest bone."""
    if name in JOINTS:
        return get_limb(name) or TORSO
    segments = [(_find_body_part(distal, body), proximal, distal) for proximal, distal in BONES.values()]
    segments += [(TORSO, f"{side}_hip", f"{side}_shoulder") for side in SIDES]
    segments.append((TORSO, "neck", "head"))
    part_by_distance = {}
    for part, proximal, distal in segments:
        if proximal in body and distal in body:
            bone = body[distal] - body[proximal]
            offset = body[name] - body[proximal]
            fraction = vector_dot(offset, bone) / (vector_dot(bone, bone) + 1e-12)
            fraction = fraction.clip(0 if part == TORSO else _MIN_LIMB_FRACTION, 1)
            distance = nan_mean(vector_norm(offset - fraction[:, None] * bone))
            part_by_distance[float(np.nan_to_num(distance, nan=np.inf))] = part
    return part_by_distance[min(part_by_distance)] if part_by_distance else TORSO


def _measure_lengths(body: Body, kind: str) -> list[float]:
    """Return the median length in metres of the torso, or of each arm or leg, that can be measured."""
    lengths = []
    if kind == TORSO:
        hips = compute_midpoint(body, "hip")
        shoulders = compute_midpoint(body, "shoulder")
        if hips is not None and shoulders is not None:
            lengths.append(nan_median(vector_norm(shoulders - hips)))
    else:
        for side in SIDES:
            names = [f"{side}_{joint}" for joint in _LIMB_CHAINS[kind]]
            if all(name in body for name in names):
                proximal, intermediate, distal = (body[name] for name in names)
                lengths.append(nan_median(vector_norm(proximal - intermediate) + vector_norm(intermediate - distal)))
    return [float(length) for length in lengths if length > 0]


def _sample_frames(body: Body, frame_count: int) -> Body:
    rows = select_spaced_indices(len(next(iter(body.values()))), frame_count)
    return {name: track[rows] for name, track in body.items()}


def _compute_scale_factors(body: Body) -> dict[str, float]:
    """Divide each template length by the subject's. A part that cannot be measured scales with the whole body."""
    sample = _sample_frames(body, _LENGTH_SAMPLE_FRAMES)
    body_size = estimate_body_size(sample) or 1.0
    factors = {}
    for kind, template_length in TEMPLATE_LENGTHS_M.items():
        lengths = _measure_lengths(sample, kind)
        factors[kind] = template_length * len(lengths) / sum(lengths) if lengths else 1 / body_size
    return factors


@dataclass(frozen=True)
class PoseSpace:
    """The definition of a normalised pose.

    A subject's lengths are medians over the recording, so that a tracking failure is not rescaled into a plausible
    pose.

    Attributes
    ----------
    names
        The J points of a pose.
    parts
        The body part of each point.
    template
        The pose onto which every pose is rotated, shape (J, 3), in metres.
    form
        ``literal`` scales each part about the hip centre, as the paper does, which detaches the arms from the
        shoulders. ``chain`` scales a limb about its shoulder or hip.
    """

    names: tuple[str, ...]
    parts: tuple[str, ...]
    template: Floats
    form: Form = "chain"

    @classmethod
    def fit(cls, bodies: Sequence[Body], names: Sequence[str], form: Form = "chain") -> PoseSpace:
        """Fit the template: the mean pose of the points ``names`` in ``bodies``, facing +x with z up."""
        if len(names) < MIN_POINTS:
            raise InputError(f"expected at least {MIN_POINTS} joints in a pose, got {format_list(names) or 'none'}")
        parts = tuple(_find_body_part(name, bodies[0]) for name in names)
        space = cls(tuple(names), parts, np.zeros((len(names), 3)), form)
        upright_poses = []
        for index in select_spaced_indices(len(bodies), _TEMPLATE_RECORDINGS):
            body = _sample_frames(bodies[index], _TEMPLATE_FRAMES)
            poses = space._scale_body(body, 1)
            axes = compute_body_axes(body)
            upright_poses.append(poses if axes is None else poses @ axes.swapaxes(1, 2))
        poses = np.concatenate(upright_poses)
        poses = poses[~np.isnan(poses).any(axis=(1, 2))]
        if not len(poses):
            raise InputError(f"no frame has all of {format_list(names, 4)}; choose --joints that are tracked together")
        for _ in range(_PROCRUSTES_ITERATIONS):
            space = replace(space, template=poses.mean(axis=0))
            poses = space._rotate_poses(poses)
        return space

    def get_metadata(self) -> dict[str, Any]:
        """Return the fields other than the template, under their stored keys."""
        return {"joints": list(self.names), "parts": list(self.parts), "form": self.form}

    @classmethod
    def from_metadata(cls, metadata: Mapping[str, Any], template: Floats) -> PoseSpace:
        """Restore a space from the result of ``get_metadata`` and its ``template``."""
        return cls(tuple(metadata["joints"]), tuple(metadata["parts"]), template, metadata["form"])

    def normalise_poses(self, body: Body, handedness: int | None = None) -> Floats:
        """Normalise each frame of a recording.

        Parameters
        ----------
        body
            Tracks (T, 3) by name, in metres.
        handedness
            1, or -1 for mirrored axes, which are reflected back. By default it is inferred from ``body``.

        Returns
        -------
        ndarray, shape (T, J, 3)
            Poses in metres at the template's size; NaN in frames in which a point is missing.
        """
        return self._rotate_poses(self._scale_body(body, handedness or infer_handedness(body) or 1))

    def _scale_body(self, body: Body, handedness: int) -> Floats:
        """Centre the poses on the hips, and scale each part to the template's length."""
        centre = root(body)
        if centre is None:
            centre = compute_midpoint(body, "hip")  # hips that are never tracked give NaN poses, not an error
        missing = [name for name in self.names if name not in body]
        if missing or centre is None:
            raise InputError(
                f"it lacks {format_list(missing, 4) or 'hips'}; name its --skeleton, or fit with fewer --joints"
            )
        factors = _compute_scale_factors(body)
        tracks = []
        for name, part in zip(self.names, self.parts):
            side, _, kind = part.rpartition("_")
            anchor = body.get(f"{side}_{_LIMB_CHAINS[kind][0]}", centre) if side and self.form == "chain" else centre
            tracks.append((anchor - centre) * factors[TORSO] + (body[name] - anchor) * factors[kind])
        return np.stack(tracks, axis=1) * [handedness, 1, 1]

    def _rotate_poses(self, poses: Floats) -> Floats:
        """Rotate each pose onto the template: Procrustes analysis without translation, scale or reflection."""
        covariances = np.nan_to_num(poses.swapaxes(1, 2) @ self.template).transpose(1, 2, 0)
        rotated = poses @ fit_rotations(covariances).transpose(2, 1, 0)
        rotated[np.isnan(poses).any(axis=(1, 2))] = np.nan
        return rotated
