"""The canonical joints and bones, nominal body proportions, and the axes that a body defines."""

from collections.abc import Iterable, Mapping

import numpy as np

from smadbench.numerics.arrays import (
    Floats,
    apply_blockwise,
    interpolate_gaps,
    nan_mean,
    nan_median,
    normalize_vectors,
    reject_direction,
    select_spaced_indices,
    vector_dot,
    vector_norm,
)

Body = Mapping[str, Floats]  # canonical joint -> (T, 3)

SIDES = ("left", "right")


def get_side_names(*parts: str) -> tuple[str, ...]:
    """Return the left and the right name of each part."""
    return tuple(f"{side}_{part}" for part in parts for side in SIDES)


def get_contralateral(name: str) -> str:
    """Return the same joint or bone on the other side; a midline name is returned unchanged."""
    side, _, part = name.partition("_")
    return {"left": f"right_{part}", "right": f"left_{part}"}.get(side, name)


LIMB_JOINTS = get_side_names("shoulder", "elbow", "wrist", "hip", "knee", "ankle")
TRUNK = ("pelvis", "spine", "chest", "neck", "head", "nose")

BONES = {
    f"{side}_{bone}": (f"{side}_{proximal}", f"{side}_{distal}")
    for bone, proximal, distal in (
        ("upper_arm", "shoulder", "elbow"),
        ("forearm", "elbow", "wrist"),
        ("thigh", "hip", "knee"),
        ("shank", "knee", "ankle"),
    )
    for side in SIDES
}

# Segment midpoints. Systems with clusters on the segments measure them directly.
MIDPOINTS = {bone.replace("_", "_mid_", 1): ends for bone, ends in BONES.items()}
JOINTS = (*LIMB_JOINTS, *get_side_names("hand", "heel", "foot"), *TRUNK, *get_side_names("eye", "ear"), *MIDPOINTS)
_LIMB_PARTS = {
    "arm": ("elbow", "wrist", "hand", "upper_arm", "forearm"),
    "leg": ("knee", "ankle", "heel", "foot", "thigh", "shank"),
}

# Rounded adult distances in metres. They are used to infer units and joint orders, never in a score.
_LIMB_SPANS = {
    BONES[name]: length
    for bone, length in (("upper_arm", 0.29), ("forearm", 0.25), ("thigh", 0.41), ("shank", 0.41))
    for name in get_side_names(bone)
}
_SPANS = {
    **_LIMB_SPANS,
    ("left_shoulder", "right_shoulder"): 0.34,
    ("left_hip", "right_hip"): 0.19,
    **{
        (f"{side}_{start}", end if end in TRUNK else f"{side}_{end}"): length
        for side in SIDES
        for start, end, length in (
            ("shoulder", "hip", 0.48),
            ("shoulder", "neck", 0.18),
            ("shoulder", "head", 0.28),
            ("shoulder", "nose", 0.26),
            ("ankle", "foot", 0.14),
            ("mid_thigh", "mid_shank", 0.36),
            ("mid_upper_arm", "mid_forearm", 0.24),
        )
    },
}

MAX_SAMPLED_FRAMES = 300  # enough for a stable median of a body's proportions
MIN_HANDEDNESS_M = 0.015  # toes, nose and knees must lie this far in front of or behind the body, on average
MAX_VERTICAL_TILT_DEG = 25  # a coordinate axis this close to the body's long axis is taken as the vertical


def get_limb(joint: str) -> str | None:
    """Return the limb of a joint, such as ``left_arm``; None for the trunk, including the shoulders and hips."""
    limb = next((limb for limb, parts in _LIMB_PARTS.items() if joint.endswith(parts)), None)
    return limb and f"{joint.partition('_')[0]}_{limb}"


def _measure_proportions(body: Body, spans: Mapping[tuple[str, str], float]) -> Floats:
    """Measure each available span as a multiple of its nominal length."""
    available = {ends: length for ends, length in spans.items() if ends[0] in body and ends[1] in body}
    if not available:
        return np.empty(0)
    rows = select_spaced_indices(len(next(iter(body.values()))), MAX_SAMPLED_FRAMES)
    samples = [vector_norm(body[start][rows] - body[end][rows]) / length for (start, end), length in available.items()]
    ratios = nan_median(np.stack(samples, axis=1))
    return ratios[~np.isnan(ratios)]


def estimate_body_size(body: Body) -> float | None:
    """Estimate the body size as a multiple of an adult of about 1.7 m.

    Parameters
    ----------
    body
        The track (T, 3) of each canonical joint, taken to be in metres.

    Returns
    -------
    float or None
        The median ratio of measured to nominal lengths; None if fewer than two lengths can be measured.
    """
    for spans in (_LIMB_SPANS, _SPANS):
        ratios = _measure_proportions(body, spans)
        if (ratios > 0).sum() >= 2:
            return float(np.median(ratios[ratios > 0]))
    return None


def compute_proportion_misfit(body: Body) -> float:
    """Compute the mean absolute log ratio of the body's proportions to a human's, independent of scale.

    The result is infinite if fewer than four lengths can be measured.
    """
    ratios = _measure_proportions(body, _SPANS)
    if len(ratios) < 4 or not ratios.any():
        return float("inf")
    log_ratios = np.log(np.maximum(ratios, 1e-9))
    return float(abs(log_ratios - np.median(log_ratios)).mean())


def compute_midpoint(body: Body, part: str) -> Floats | None:
    """Compute the midpoint (T, 3) of the left and right ``part``; None if either is missing."""
    left, right = get_side_names(part)
    return (body[left] + body[right]) / 2 if left in body and right in body else None


def root(body: Body) -> Floats | None:
    """Return the mid-hip track (T, 3), or the pelvis of a skeleton without hips; None if it has neither."""
    return _find_valid_track((compute_midpoint(body, "hip"), body.get("pelvis")))


def _find_valid_track(tracks: Iterable[Floats | None]) -> Floats | None:
    """Return the first track that has any valid sample."""
    return next((track for track in tracks if track is not None and not np.isnan(track).all()), None)


def _compute_left_and_up(body: Body) -> tuple[Floats, Floats] | None:
    """Compute the body's orthonormal left and up directions, each (T, 3)."""
    pairs = (get_side_names(part) for part in ("hip", "shoulder", "mid_thigh", "knee"))
    lateral = _find_valid_track(body[left] - body[right] for left, right in pairs if left in body and right in body)
    if lateral is None:
        return None
    hips = root(body)
    shoulders = compute_midpoint(body, "shoulder")
    ankles = compute_midpoint(body, "ankle")
    top = _find_valid_track((shoulders, body.get("neck"), body.get("head")))
    if hips is not None and top is not None:
        up = top - hips
    elif hips is not None and ankles is not None:  # legs only: they are upright on average
        up = np.broadcast_to(nan_mean(hips - ankles), hips.shape)
    elif shoulders is not None and "head" in body:
        up = body["head"] - shoulders
    else:
        return None
    left = normalize_vectors(lateral)
    return left, normalize_vectors(reject_direction(up, left))


def infer_handedness(body: Body) -> int:
    """Infer the handedness of the coordinate system from the body.

    With correct side labels and right-handed axes, left × up points the same way as the toes, the nose and
    flexed knees.

    Parameters
    ----------
    body
        The track (T, 3) of each canonical joint, in any unit.

    Returns
    -------
    int
        +1 for right-handed axes with correct side labels, -1 for a mirror image, and 0 if undetermined.
    """
    axes = _compute_left_and_up(body)
    size = estimate_body_size(body)
    if axes is None or not size:
        return 0
    anterior_vectors = [
        body[f"{side}_{anterior}"] - sum(body[f"{side}_{part}"] for part in posterior) / len(posterior)
        for side in SIDES
        for anterior, posterior in (("foot", ["ankle"]), ("knee", ["hip", "ankle"]))
        if all(f"{side}_{part}" in body for part in (anterior, *posterior))
    ]
    ears = compute_midpoint(body, "ear")
    if "nose" in body and ears is not None:
        anterior_vectors.append(body["nose"] - ears)
    if not anterior_vectors:
        return 0
    mean_projection = nan_mean(nan_mean(vector_dot(np.stack(anterior_vectors), np.cross(*axes)), axis=1)) / size
    return int(np.sign(mean_projection)) if abs(mean_projection) > MIN_HANDEDNESS_M else 0


def infer_vertical(body: Body) -> Floats:
    """Infer the up direction from the body's long axis.

    Parameters
    ----------
    body
        The track (T, 3) of each canonical joint, in any unit.

    Returns
    -------
    Floats
        (3,) unit vector: the signed coordinate axis within ``MAX_VERTICAL_TILT_DEG`` of the body's mean long axis,
        or else that long axis. +Z if the body has none.
    """
    top = _find_valid_track((compute_midpoint(body, "shoulder"), body.get("head"), root(body)))
    bottoms = (compute_midpoint(body, "ankle"), compute_midpoint(body, "knee"), root(body))
    vectors = [nan_mean(top - bottom) for bottom in bottoms if top is not None and bottom is not None]
    directions = [normalize_vectors(vector) for vector in vectors if vector_norm(vector) > 0]
    if not directions:
        return np.array([0.0, 0, 1])
    # Sitting tilts the legs and stooping the trunk, so use the direction that is closest to a coordinate axis.
    closest = max(directions, key=lambda direction: abs(direction).max())
    axis = int(abs(closest).argmax())
    if abs(closest[axis]) > np.cos(np.deg2rad(MAX_VERTICAL_TILT_DEG)):
        return np.eye(3)[axis] * np.sign(closest[axis])
    return directions[0]


def compute_body_axes(body: Body) -> Floats | None:
    """Compute the body's coordinate frame in each frame.

    Left runs through the hips, and up toward the shoulders. Gaps are interpolated, since the axes only give
    errors a direction.

    Parameters
    ----------
    body
        The track (T, 3) of each canonical joint, in any unit.

    Returns
    -------
    Floats or None
        (T, 3, 3) with the unit vectors forward, left and up as rows; None if the joints do not define them.
    """
    axes = _compute_left_and_up(body)
    if axes is None or np.isnan(axes[1]).all():
        return None
    rows = select_spaced_indices(len(axes[0]), MAX_SAMPLED_FRAMES)
    sign = -1 if infer_handedness({name: track[rows] for name, track in body.items()}) < 0 else 1

    def orthonormalize_axes(lateral: Floats, upward: Floats) -> Floats:
        left = normalize_vectors(lateral)
        up = normalize_vectors(reject_direction(upward, left))
        return np.stack([sign * np.cross(left, up), left, up], axis=1)

    return apply_blockwise(orthonormalize_axes, *map(interpolate_gaps, axes), rows=4096)
