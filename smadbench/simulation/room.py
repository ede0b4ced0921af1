"""The camera rig of Sardari et al. 2019, in a cluttered room with z up and the floor at z = 0."""

from dataclasses import dataclass

import numpy as np

from smadbench.anatomy import LIMB_JOINTS, Body, infer_handedness, infer_vertical
from smadbench.errors import InputError, format_list
from smadbench.frames import Image
from smadbench.numerics.arrays import Floats, is_present, normalize_vectors, reject_direction
from smadbench.vision.camera import Camera

# The intrinsics of a Primesense depth camera at half its resolution, in pixels.
IMAGE_SIZE = (320, 240)
FOCAL_LENGTH = 285.0
PRINCIPAL_POINT = ((IMAGE_SIZE[0] - 1) / 2, (IMAGE_SIZE[1] - 1) / 2)

RIG_VIEWS = {"front": (0, 3), "side": (90, 3), "raised": (0, 45), "rear": (180, 3)}  # azimuth and elevation in degrees
_MAX_AIM_ERROR_DEG = 2
_AIM_POINT = np.array([0, 0, 0.9])
_FRAMING_MARGIN_M = 0.15
_FRAMING_QUANTILE = 0.999  # ignores outliers in real recordings
_MIN_CAMERA_DISTANCE_M = 2.5

_ANKLE_HEIGHT_M = 0.08
_STANCE_QUANTILE = 0.2  # of the lower ankle's height; a foot is on the floor at least this often
_WALL_CLEARANCE_M = 1.5  # behind the person
_CUPBOARD_COUNT = 6
_LOW_BOX_HEIGHT_M = 0.35


def place_in_room(body: Body, direction: int) -> dict[str, Floats]:
    """Transform a recording so that it stands on the floor, centred in the room, with its path along x.

    Parameters
    ----------
    body
        Joint positions (T, 3) in metres, with any axes and handedness.
    direction
        +1 or -1: the direction along x in which the first half of the recording travels.

    Returns
    -------
    dict
        The positions (T, 3) in the room's right-handed frame.
    """
    missing_joints = [name for name in LIMB_JOINTS if name not in body or not is_present(body[name]).any()]
    if missing_joints:
        raise InputError(f"it lacks {format_list(missing_joints, 4)}; give recordings of a whole body")
    up = infer_vertical(body)
    pelvis = (body["left_hip"] + body["right_hip"]) / 2
    path = reject_direction(pelvis[is_present(pelvis)], up)
    horizontal_prior = 1e-9 * (np.eye(3) - np.outer(up, up))  # keeps the axis horizontal for a stationary person
    travel_axis = np.linalg.eigh(np.cov(path.T) + horizontal_prior).eigenvectors[:, -1]
    starts_forward = (path[len(path) // 2] - path[0]) @ travel_axis >= 0
    travel_axis *= direction if starts_forward else -direction
    axes = np.stack([travel_axis, (infer_handedness(body) or 1) * np.cross(up, travel_axis), up])
    rotated = {name: track @ axes.T for name, track in body.items()}
    rotated_path = path @ axes.T
    origin = (rotated_path.min(axis=0) + rotated_path.max(axis=0)) / 2
    lower_ankle_heights = np.fmin(rotated["left_ankle"], rotated["right_ankle"])[:, 2]
    origin[2] = np.nanquantile(lower_ankle_heights, _STANCE_QUANTILE) - _ANKLE_HEIGHT_M
    return {name: track - origin for name, track in rotated.items()}


def place_camera(view: str, points: Floats, rng: np.random.Generator) -> Camera:
    """Place the camera of one of ``RIG_VIEWS``, with a random aim error, just far enough to see ``points`` (N, 3)."""
    azimuth, elevation = np.deg2rad(RIG_VIEWS[view] + rng.uniform(-_MAX_AIM_ERROR_DEG, _MAX_AIM_ERROR_DEG, 2))
    forward = -np.array([np.cos(azimuth) * np.cos(elevation), np.sin(azimuth) * np.cos(elevation), np.sin(elevation)])
    right = normalize_vectors(np.cross(forward, [0, 0, 1.0]))
    rotation = np.stack([right, np.cross(forward, right), forward])
    offsets = (points[is_present(points)] - _AIM_POINT) @ rotation.T
    required_depths = (abs(offsets[:, :2]) + _FRAMING_MARGIN_M) * FOCAL_LENGTH / (np.array(IMAGE_SIZE) / 2)
    required_distances = required_depths.max(axis=1) - offsets[:, 2]
    distance = max(float(np.quantile(required_distances, _FRAMING_QUANTILE)), _MIN_CAMERA_DISTANCE_M)
    position = _AIM_POINT - forward * distance
    return Camera((FOCAL_LENGTH, FOCAL_LENGTH), PRINCIPAL_POINT, rotation=rotation, translation=-rotation @ position)


def get_camera_position(camera: Camera) -> Floats:
    """Return the optical centre (3,) in the room's frame."""
    return camera.unproject(np.zeros(2), np.zeros(()))


@dataclass(frozen=True)
class Background:
    """The empty room as one camera sees it."""

    color: Image  # (H, W, 3) uint8
    depth: Image  # (H, W), in metres


def render_background(camera: Camera, min_depth: float, max_depth: float, rng: np.random.Generator) -> Background:
    """Render a tiled floor, a wall and cupboards behind the person, and a low box in front.

    Parameters
    ----------
    camera
        The view.
    min_depth, max_depth
        The range of the person's depth, in metres.
    rng
        The source of the colours, and of the boxes' positions and sizes.
    """
    width, height = IMAGE_SIZE
    right, _, forward = camera.rotation
    pixels = np.stack(np.meshgrid(np.arange(width), np.arange(height)), axis=-1).astype(float)
    origin = get_camera_position(camera)
    rays = camera.unproject(pixels, np.ones((height, width))) - origin
    floor_depth = -origin[2] / np.minimum(rays[..., 2], -1e-9)
    depth = np.minimum(floor_depth, max_depth + _WALL_CLEARANCE_M)
    floor_points = origin + floor_depth[..., None].clip(0, 99) * rays
    checkerboard = np.floor(2 * floor_points[..., :2]).sum(axis=-1) % 2
    wall_color = rng.uniform(140, 230, 3)
    floor_color = rng.uniform(70, 160, 3) + 18 * checkerboard[..., None]
    color = np.where((floor_depth > depth)[..., None], wall_color, floor_color)

    # A box is rendered as its vertical face toward the camera.
    face_normal = normalize_vectors(forward * [1, 1, 0])
    boxes = [(max_depth + rng.uniform(0.3, 1.2), rng.uniform(0.5, 2), 1.8) for _ in range(_CUPBOARD_COUNT)]
    boxes.append((min_depth - 0.4, _LOW_BOX_HEIGHT_M, 1))
    for distance, box_height, width_scale in boxes:
        center = origin + max(distance, 0.5) * (forward + rng.uniform(-0.45, 0.45) * right)
        half_width = rng.uniform(0.15, 0.4) * width_scale
        face_depth = (center - origin) @ face_normal / (rays @ face_normal)
        face_points = origin + face_depth[..., None] * rays
        is_on_face = (abs((face_points - center) @ right) < half_width) & (face_points[..., 2] < box_height)
        is_visible = is_on_face & (face_depth > 0) & (face_depth < depth)
        depth[is_visible] = face_depth[is_visible]
        color[is_visible] = rng.uniform(20, 235, 3)
    return Background(color.astype(np.uint8), depth.astype(np.float32))
