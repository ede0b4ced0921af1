"""The body model that the cameras render: capsules and BODY_25 keypoints, derived from the limb joints."""

from typing import NamedTuple

import numpy as np

from smadbench.anatomy import SIDES, Body, estimate_body_size, get_side_names
from smadbench.numerics.arrays import Floats, normalize_vectors, reject_direction, vector_dot
from smadbench.simulation.body import NOMINAL_HEIGHT_M, SIDE_SIGNS


class Capsule(NamedTuple):
    """A cylinder with hemispherical ends, between two named points."""

    start: str
    end: str
    radius: float  # in metres, at NOMINAL_HEIGHT_M
    material: str


_PAIRED_CAPSULES = (
    Capsule("chest", "waist", 0.1, "shirt"),
    Capsule("shoulder", "elbow", 0.047, "shirt"),
    Capsule("elbow", "hand", 0.037, "skin"),
    Capsule("hip", "knee", 0.075, "trousers"),
    Capsule("knee", "ankle", 0.052, "trousers"),
    Capsule("heel", "foot", 0.035, "shoes"),
)
CAPSULES = (
    Capsule("head", "crown", 0.09, "skin"),
    Capsule("neck", "head", 0.05, "skin"),
    Capsule("left_shoulder", "right_shoulder", 0.06, "shirt"),
    *(
        capsule._replace(start=f"{side}_{capsule.start}", end=f"{side}_{capsule.end}")
        for side in SIDES
        for capsule in _PAIRED_CAPSULES
    ),
)
FACE_KEYPOINTS = ("nose", *get_side_names("eye", "ear"))


class Avatar(NamedTuple):
    """The points (T, 3) of a body model by name, and its height, in metres."""

    points: dict[str, Floats]
    height: float


def _derive_foot_points(body: Body, side: str, scale: float) -> dict[str, Floats]:
    """Return the ball, the heel and the small toe of a foot. Points that ``body`` lacks assume a neutral ankle."""
    ankle = body[f"{side}_ankle"]
    shank_axis = normalize_vectors(body[f"{side}_knee"] - ankle)
    forward = normalize_vectors(np.cross(body["left_hip"] - body["right_hip"], shank_axis))
    foot = body.get(f"{side}_foot", ankle + scale * (0.14 * forward - 0.045 * shank_axis))
    sole_axis = normalize_vectors(foot - ankle + scale * 0.045 * shank_axis)
    outward = SIDE_SIGNS[side] * normalize_vectors(np.cross(shank_axis, sole_axis))
    return {
        "foot": foot,
        "heel": body.get(f"{side}_heel", ankle - scale * (0.055 * sole_axis + 0.045 * shank_axis)),
        "small_toe": foot + scale * (0.05 * outward - 0.02 * sole_axis),
    }


def build_avatar(body: Body) -> Avatar:
    """Derive the points of the capsules and the keypoints from average proportions.

    Parameters
    ----------
    body
        Positions (T, 3) in metres of at least the limb joints, in a right-handed frame.
    """
    scale = estimate_body_size(body) or 1.0
    pelvis = (body["left_hip"] + body["right_hip"]) / 2
    neck = (body["left_shoulder"] + body["right_shoulder"]) / 2
    up_axis = normalize_vectors(neck - pelvis)
    left_axis = normalize_vectors(reject_direction(body["left_shoulder"] - body["right_shoulder"], up_axis))
    forward_axis = np.cross(left_axis, up_axis)

    def offset_from_neck(forward: float, left: float, up: float) -> Floats:
        return neck + scale * (forward * forward_axis + left * left_axis + up * up_axis)

    points = dict(body) | {
        "pelvis": pelvis,
        "spine": (pelvis + neck) / 2,
        "neck": neck,
        "head": offset_from_neck(0.02, 0, 0.17),
        "crown": offset_from_neck(0.01, 0, 0.22),
        "nose": offset_from_neck(0.115, 0, 0.17),
    }
    for side, sign in SIDE_SIGNS.items():
        wrist = body[f"{side}_wrist"]
        parts = _derive_foot_points(body, side, scale) | {
            "hand": wrist + scale * 0.07 * normalize_vectors(wrist - body[f"{side}_elbow"]),
            "chest": offset_from_neck(0, 0.06 * sign, -0.07),
            "waist": pelvis + 0.6 * (body[f"{side}_hip"] - pelvis) + scale * 0.04 * up_axis,
            "eye": offset_from_neck(0.095, 0.033 * sign, 0.205),
            "ear": offset_from_neck(0.01, 0.085 * sign, 0.19),
        }
        points |= {f"{side}_{part}": track for part, track in parts.items()}
    return Avatar(points, NOMINAL_HEIGHT_M * scale)


def intersect_capsules(pixels: Floats, endpoints: Floats, radii: Floats, focal_length: float) -> tuple[Floats, Floats]:
    """Intersect camera rays with capsules, each approximated by its sphere that is nearest to the pixel in the image.

    Parameters
    ----------
    pixels
        (..., P, 2), the rays' pixel coordinates.
    endpoints
        (..., C, 2, 3): x and y in pixels and the depth in metres of both ends of each capsule.
    radii
        (C,), in metres.
    focal_length
        In pixels.

    Returns
    -------
    depths
        (..., C, P), in metres; infinite where the ray misses.
    incidence_cosines
        (..., C, P): 1 where the surface faces the camera, and 0 at its outline.
    """
    start = endpoints[..., 0, :, None]
    segment = (endpoints[..., 1, :] - endpoints[..., 0, :])[..., None]
    x, y = (pixels[..., None, :, axis] - start[..., axis, :] for axis in (0, 1))
    squared_length = vector_dot(segment[..., :2, 0], segment[..., :2, 0])[..., None] + 1e-6
    fraction = (x * (segment[..., 0, :] / squared_length) + y * (segment[..., 1, :] / squared_length)).clip(0, 1)
    x -= fraction * segment[..., 0, :]
    y -= fraction * segment[..., 1, :]
    center_depths = start[..., 2, :] + fraction * segment[..., 2, :]
    squared_cosines = 1 - (x * x + y * y) * (center_depths / (focal_length * radii[:, None])) ** 2
    incidence_cosines = np.sqrt(np.fmax(squared_cosines, 0))
    depths = np.where(squared_cosines > 0, center_depths - radii[:, None] * incidence_cosines, np.inf)
    return depths, incidence_cosines
