"""One camera's view of one performance: colour, depth, a detector's keypoints and a tracker's skeleton."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from smadbench.anatomy import Body
from smadbench.errors import InputError
from smadbench.frames import Footage, Image, Stream, TimedImage
from smadbench.io.keypoints import BODY_25
from smadbench.motion import Motion, Provenance
from smadbench.numerics.arrays import Bools, Floats, fill_nan, select_spaced_indices
from smadbench.numerics.clock import estimate_frame_step, interpolate_frames
from smadbench.simulation.avatar import CAPSULES, FACE_KEYPOINTS, Avatar, build_avatar, intersect_capsules
from smadbench.simulation.body import NOMINAL_HEIGHT_M
from smadbench.simulation.room import (
    FOCAL_LENGTH,
    IMAGE_SIZE,
    Background,
    get_camera_position,
    place_camera,
    render_background,
)
from smadbench.simulation.systems import TRACKER_OFFSET_SCALES, get_system_skeleton
from smadbench.simulation.tracker import FRAME_RATE_HZ, SensorPose, generate_frame_times, simulate_tracking
from smadbench.vision.camera import Camera

MAX_DETECTOR_ERROR = 0.5
_MAX_FRAMING_FRAMES = 500  # the number of frames from which the camera's distance is computed
_LIGHT_SKIN_RGB = np.array([245, 200, 170])

# A structured-light sensor quantises the disparity, which gives steps of about 3 mm at 1 m and 45 mm at 4 m.
_DISPARITY_AT_1_M = 350.0
_MIN_DISPARITY = 6
_DISPARITY_NOISE_SD = 0.3
_MAX_DROPOUT_COSINE = 0.45  # surfaces at a smaller incidence cosine lose some depth pixels

# A keypoint is occluded if a surface lies this far in front of it; joint centres lie inside the body.
_FACE_OCCLUSION_DEPTH_M = 0.05
_JOINT_OCCLUSION_DEPTH_M = 0.2
_BACKGROUND_OCCLUSION_DEPTH_M = 0.3
_OCCLUDED_CONFIDENCE_RANGE = (0.2, 0.5)
_VISIBLE_CONFIDENCE_RANGE = (0.6, 0.95)


class _ViewStream(IntEnum):
    """The independent random streams of ``ViewRenderer.seed``."""

    CAMERA = 0
    BACKGROUND = 1
    DEPTH_NOISE = 2
    KEYPOINTS = 3
    TRACKER = 4


class _AppearanceStream(IntEnum):
    """The independent random streams of ``ViewRenderer.appearance_seed``."""

    GIRTH = 1
    COLORS = 2


@dataclass(frozen=True)
class DetectorErrors:
    """The error model of a keypoint detector."""

    noise_sd: float = 0.01  # on each axis, as a fraction of the body height
    outlier_rate: float = 0.15  # of keypoints that lie anywhere in the person's box, with an unchanged confidence

    def __post_init__(self) -> None:
        """Validate the fields."""
        for option, value in (("--keypoint-noise", self.noise_sd), ("--gross-errors", self.outlier_rate)):
            if not 0 <= value <= MAX_DETECTOR_ERROR:
                raise InputError(f"{option} must be a fraction from 0 to {MAX_DETECTOR_ERROR}, got {value}")


class _PersonRaster(NamedTuple):
    """The person in one frame. The images cover only ``region`` of the frame."""

    region: tuple[slice, slice]
    depth: Image  # in metres; infinite where the person is not visible
    capsule_indices: Image
    incidence_cosines: Image


def _quantize_depth(depth: Image, disparity_noise: Image | float = 0) -> Image:
    """Round ``depth`` in metres to the sensor's disparity steps, and then to millimetres."""
    disparity = np.rint(_DISPARITY_AT_1_M / depth + disparity_noise).clip(_MIN_DISPARITY)
    return (_DISPARITY_AT_1_M / disparity).round(3).astype(np.float32)


@dataclass(frozen=True, eq=False)
class ViewRenderer:
    """Renders a performance from one camera of the rig, at ``FRAME_RATE_HZ`` on the performance's clock.

    Attributes
    ----------
    times
        (N,), in seconds.
    body
        Joint positions (N, 3) in metres, in the room's frame.
    view
        One of ``RIG_VIEWS``.
    seed
        Seeds the camera, the room and all errors.
    appearance_seed
        Seeds the person's girth and colours, which are the same in all of a subject's trials.
    """

    times: Floats
    body: Body
    view: str
    seed: int
    appearance_seed: int

    def _make_rng(self, stream: _ViewStream, *indices: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, stream, *indices])

    def _build_avatar_at(self, times: Floats) -> Avatar:
        step = estimate_frame_step(self.times)
        body = {name: interpolate_frames(self.times, track, times, step) for name, track in self.body.items()}
        return build_avatar(body)

    @cached_property
    def frame_times(self) -> Floats:
        """The times (T,) of the images in seconds, rounded to microseconds."""
        frame_numbers = np.arange(np.ceil(self.times[0] * FRAME_RATE_HZ), self.times[-1] * FRAME_RATE_HZ)
        return (frame_numbers / FRAME_RATE_HZ).round(6)

    @cached_property
    def _avatar(self) -> Avatar:
        return self._build_avatar_at(self.frame_times)

    @cached_property
    def camera(self) -> Camera:
        """The camera, with extrinsics from the room's frame."""
        points = np.stack(list(self._avatar.points.values()))
        frame_indices = select_spaced_indices(len(self.frame_times), _MAX_FRAMING_FRAMES)
        return place_camera(self.view, points[:, frame_indices].reshape(-1, 3), self._make_rng(_ViewStream.CAMERA))

    def _project_points(self, names: Sequence[str]) -> Floats:
        """Return x and y in pixels and the depth in metres (T, len(names), 3) of the avatar's points."""
        points = np.stack([self._avatar.points[name] for name in names], axis=1)
        depths = points @ self.camera.rotation[2] + self.camera.translation[2]
        return np.dstack([self.camera.project(points), depths]).astype(np.float32)

    @cached_property
    def _capsule_endpoints(self) -> Floats:
        """The projected ends (T, C, 2, 3) of the capsules."""
        endpoints = self._project_points([name for capsule in CAPSULES for name in (capsule.start, capsule.end)])
        return endpoints.reshape(len(endpoints), -1, 2, 3)

    @cached_property
    def _capsule_radii(self) -> Floats:
        """The radii (C,) of the capsules, in metres."""
        girth = np.random.default_rng([self.appearance_seed, _AppearanceStream.GIRTH]).uniform(0.9, 1.2)
        scale = self._avatar.height / NOMINAL_HEIGHT_M * girth
        return np.array([scale * capsule.radius for capsule in CAPSULES], np.float32)

    @cached_property
    def _background(self) -> Background:
        depths = self._capsule_endpoints[..., 2]
        rng = self._make_rng(_ViewStream.BACKGROUND)
        return render_background(self.camera, float(np.nanmin(depths)), float(np.nanmax(depths)), rng)

    def _rasterize_person(self, frame_index: int) -> _PersonRaster:
        """Ray-cast the capsules within their bounding box."""
        endpoints = self._capsule_endpoints[frame_index]
        pixel_radii = (FOCAL_LENGTH * self._capsule_radii[:, None] / endpoints[..., 2])[..., None]
        min_corner = np.fmin.reduce(endpoints[..., :2] - pixel_radii, axis=(0, 1))
        max_corner = np.fmax.reduce(endpoints[..., :2] + pixel_radii + 2, axis=(0, 1))
        left, top = fill_nan(min_corner).clip(0, IMAGE_SIZE).astype(int)
        right, bottom = fill_nan(max_corner).clip(0, IMAGE_SIZE).astype(int)
        region = (slice(top, bottom), slice(left, right))
        grid = np.stack(np.meshgrid(np.arange(left, right), np.arange(top, bottom)), axis=-1)
        pixels = grid.reshape(-1, 2).astype(np.float32)
        depths, cosines = intersect_capsules(pixels, endpoints, self._capsule_radii, FOCAL_LENGTH)
        nearest_capsules = depths.argmin(axis=0)
        nearest_hits = (nearest_capsules, np.arange(len(pixels)))
        depth = depths[nearest_hits].reshape(grid.shape[:2])
        return _PersonRaster(
            region=region,
            depth=np.where(depth < self._background.depth[region], depth, np.inf),
            capsule_indices=nearest_capsules.reshape(depth.shape),
            incidence_cosines=cosines[nearest_hits].reshape(depth.shape),
        )

    def _render_color_images(self, first_index: int) -> Iterator[TimedImage]:
        """Yield colour images from ``first_index``, with the person lit from the camera."""
        rng = np.random.default_rng([self.appearance_seed, _AppearanceStream.COLORS])
        material_colors = {material: rng.uniform(20, 235, 3) for material in ("shirt", "trousers", "shoes")}
        material_colors["skin"] = rng.uniform(0.35, 1) * _LIGHT_SKIN_RGB
        capsule_colors = np.array([material_colors[capsule.material] for capsule in CAPSULES])
        for frame_index in range(first_index, len(self.frame_times)):
            raster = self._rasterize_person(frame_index)
            is_person = np.isfinite(raster.depth)
            shading = 0.5 + 0.5 * raster.incidence_cosines[is_person, None]
            image = self._background.color.copy()
            image[raster.region][is_person] = capsule_colors[raster.capsule_indices[is_person]] * shading
            yield float(self.frame_times[frame_index]), image

    def _render_depth_images(self, first_index: int) -> Iterator[TimedImage]:
        """Yield quantised depth images from ``first_index``, with noise and grazing-angle dropouts on the person."""
        background = _quantize_depth(self._background.depth)
        for frame_index in range(first_index, len(self.frame_times)):
            raster = self._rasterize_person(frame_index)
            is_person = np.isfinite(raster.depth)
            rng = self._make_rng(_ViewStream.DEPTH_NOISE, frame_index)
            depths = _quantize_depth(raster.depth[is_person], rng.normal(0, _DISPARITY_NOISE_SD, is_person.sum()))
            is_dropout = raster.incidence_cosines[is_person] < rng.uniform(0, _MAX_DROPOUT_COSINE, len(depths))
            image = background.copy()
            image[raster.region][is_person] = np.where(is_dropout, np.nan, depths)
            yield float(self.frame_times[frame_index]), image

    def render_footage(self, path: Path) -> Footage:
        """Return registered colour and depth streams that render on demand, with ``path`` as their nominal file."""
        intrinsics = replace(self.camera, rotation=np.eye(3), translation=np.zeros(3))
        color_stream = Stream(self.frame_times, IMAGE_SIZE, self._render_color_images, intrinsics)
        depth_stream = Stream(self.frame_times, IMAGE_SIZE, self._render_depth_images, intrinsics)
        return Footage(path, color_stream, depth_stream)

    def _classify_keypoints(self, projections: Floats) -> tuple[Bools, Bools]:
        """Return (T, 25) whether each projected keypoint is occluded by the body, and whether it is undetectable."""
        pixels = projections[..., :2].astype(float)
        depths = projections[..., 2]
        is_face = np.isin(BODY_25, FACE_KEYPOINTS)
        body_depths, _ = intersect_capsules(
            projections[..., :2], self._capsule_endpoints, self._capsule_radii, FOCAL_LENGTH
        )
        occlusion_depths = np.where(is_face, _FACE_OCCLUSION_DEPTH_M, _JOINT_OCCLUSION_DEPTH_M)
        is_self_occluded = body_depths.min(axis=1) < depths - occlusion_depths
        nearest_pixels = fill_nan(pixels).round().clip(0, np.subtract(IMAGE_SIZE, 1)).astype(int)
        is_in_image = abs(pixels - nearest_pixels).max(axis=2) < 1
        background_depths = self._background.depth[nearest_pixels[..., 1], nearest_pixels[..., 0]]
        is_behind_furniture = background_depths < depths - _BACKGROUND_OCCLUSION_DEPTH_M
        return is_self_occluded, is_behind_furniture | ~is_in_image | (is_self_occluded & is_face)

    def detect_keypoints(self, errors: DetectorErrors) -> Motion:
        """Simulate a detector's BODY_25 keypoints, in pixels.

        A keypoint that the body occludes has a low confidence. It has confidence 0 if it is an occluded face keypoint,
        behind furniture, or outside the image.
        """
        skeleton = get_system_skeleton("keypoints")
        rng = self._make_rng(_ViewStream.KEYPOINTS)
        projections = self._project_points(BODY_25)
        pixels = projections[..., :2].astype(float)
        depths = projections[..., 2]
        min_corner = np.fmin.reduce(pixels, axis=1, keepdims=True)
        max_corner = np.fmax.reduce(pixels, axis=1, keepdims=True)
        box_side = (max_corner - min_corner).max(axis=2, keepdims=True)
        outliers = (min_corner + max_corner) / 2 + rng.uniform(-0.5, 0.5, pixels.shape) * box_side
        height_px = FOCAL_LENGTH * self._avatar.height / depths
        pixels += rng.normal(0, errors.noise_sd, pixels.shape) * height_px[..., None]
        pixels = np.where(rng.random((*depths.shape, 1)) < errors.outlier_rate, outliers, pixels)

        is_self_occluded, is_undetectable = self._classify_keypoints(projections)
        occluded_confidence = rng.uniform(*_OCCLUDED_CONFIDENCE_RANGE, depths.shape)
        visible_confidence = rng.uniform(*_VISIBLE_CONFIDENCE_RANGE, depths.shape)
        confidence = np.where(is_self_occluded, occluded_confidence, visible_confidence)
        confidence[is_undetectable] = 0
        points = np.dstack([pixels.round(2), np.where(np.isnan(depths), np.nan, 0)])
        return Motion(self.frame_times, skeleton.points, points, confidence.round(2), skeleton, Provenance(unit="px"))

    def track_skeleton(self, tracker: str) -> Motion:
        """Simulate a tracker of ``TRACKER_OFFSET_SCALES`` at the camera's pose."""
        rng = self._make_rng(_ViewStream.TRACKER, list(TRACKER_OFFSET_SCALES).index(tracker))
        margin_s = 0.01  # keeps the jittered times within the performance
        times = generate_frame_times(self.times[0] + margin_s, self.times[-1] - margin_s, rng).round(4)
        avatar = self._build_avatar_at(times)
        sensor_rotation = self.camera.rotation.T * [-1, -1, 1]  # the camera has y down, and the sensor y up
        motion, _ = simulate_tracking(
            times,
            avatar.points,
            skeleton=get_system_skeleton(tracker),
            sensor_pose=SensorPose(sensor_rotation, get_camera_position(self.camera)),
            offset_scale=TRACKER_OFFSET_SCALES[tracker] * avatar.height / NOMINAL_HEIGHT_M,
            rng=rng,
        )
        return motion
