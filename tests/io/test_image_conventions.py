"""Orientation, pixel shape and the Azure Kinect's conventions."""

import json
from fractions import Fraction

import numpy as np
import pytest
from PIL import Image

import smadbench
from footage import encode_mkv, generate_colour_images

av = pytest.importorskip("av")

STORED = np.kron(np.array([[20, 60, 100], [140, 180, 220]], np.uint8), np.ones((16, 16), np.uint8))
# By EXIF orientation: the displayed image, and the linear part of the equivalent display matrix.
ORIENTATIONS = {
    1: (STORED, (1, 0, 0, 1)),
    2: (STORED[:, ::-1], (-1, 0, 0, 1)),
    3: (np.rot90(STORED, 2), (-1, 0, 0, -1)),
    4: (STORED[::-1], (1, 0, 0, -1)),
    5: (STORED.T, (0, 1, 1, 0)),
    6: (np.rot90(STORED, -1), (0, 1, -1, 0)),
    7: (np.rot90(STORED, 2).T, (0, -1, -1, 0)),
    8: (np.rot90(STORED), (0, -1, 1, 0)),
}
# From the SDK's mode_specific_calibration.c: output size -> binned sensor size, crop offset.
COLOUR_MODES = {
    (1280, 720): ((1280, 960), (0, 120)),
    (1920, 1080): ((1920, 1440), (0, 180)),
    (2560, 1440): ((2560, 1920), (0, 240)),
    (2048, 1536): ((2048, 1536), (0, 0)),
    (3840, 2160): ((3840, 2880), (0, 360)),
    (4096, 3072): ((4096, 3072), (0, 0)),
}
DEPTH_MODES = {
    (320, 288): ((512, 512), (96, 90)),
    (640, 576): ((1024, 1024), (192, 180)),
    (512, 512): ((512, 512), (0, 0)),
    (1024, 1024): ((1024, 1024), (0, 0)),
}
CX, CY, FX, FY = 0.49, 0.51, 0.48, 0.64


def write_video(path, matrix=(1, 0, 0, 1), pixel_aspect_ratio=Fraction(1)):
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", rate=25)
        stream.codec_context.height, stream.codec_context.width = STORED.shape
        stream.codec_context.sample_aspect_ratio = pixel_aspect_ratio
        a, b, c, d = (value << 16 for value in matrix)
        stream.set_display_matrix([a, b, 0, c, d, 0, 0, 0, 1 << 30])
        for _ in range(3):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.dstack([STORED] * 3), "rgb24")))
        container.mux(stream.encode())
    return path


def assert_displays(path, expected):
    stream = smadbench.read_frames(path).colour
    assert stream.size == expected.shape[::-1]
    _, image = next(stream.read(1))
    assert abs(image[..., 1].astype(int) - expected).mean() < 5


def build_calibration(sensor_size=(4096, 3072), cy=CY, fy=FY):
    def build_camera(location, size, parameters):
        return {
            "Location": f"CALIBRATION_CameraLocation{location}",
            "SensorWidth": size[0],
            "SensorHeight": size[1],
            "Rt": {"Rotation": np.eye(3).ravel().tolist(), "Translation": [0, 0, 0]},
            "Intrinsics": {"ModelParameters": [*parameters, *[0] * 10]},
        }

    cameras = [build_camera("D0", (1024, 1024), (CX, CY, FX, FY)), build_camera("PV0", sensor_size, (CX, cy, FX, fy))]
    return json.dumps({"CalibrationInformation": {"Cameras": cameras}})


def assert_intrinsics(camera, binned_size, crop_offset):
    assert camera.focal == pytest.approx(np.multiply((FX, FY), binned_size))
    assert camera.centre == pytest.approx(np.multiply((CX, CY), binned_size) - crop_offset - 0.5)


@pytest.mark.parametrize("orientation", ORIENTATIONS)
def test_video_follows_display_matrix(tmp_path, orientation):
    expected, matrix = ORIENTATIONS[orientation]
    assert_displays(write_video(tmp_path / "a.mp4", matrix), expected)


@pytest.mark.parametrize("orientation", [1, 6])
def test_video_has_square_pixels(tmp_path, orientation):
    expected, matrix = ORIENTATIONS[orientation]
    path = write_video(tmp_path / "a.mp4", matrix, Fraction(2))
    assert_displays(path, expected.repeat(2, axis=1 if orientation == 1 else 0))


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif"])
@pytest.mark.parametrize("orientation", ORIENTATIONS)
def test_images_follow_exif_orientation(tmp_path, orientation, suffix):
    exif = Image.Exif()
    exif[0x0112] = orientation
    for index in range(2):
        Image.fromarray(np.dstack([STORED] * 3)).save(tmp_path / f"frame_{index}{suffix}", exif=exif)
    assert_displays(tmp_path, ORIENTATIONS[orientation][0])


@pytest.mark.parametrize("is_legacy", [False, True])
@pytest.mark.parametrize("size", COLOUR_MODES)
def test_azure_colour_intrinsics_equal_sdk(saved, size, is_legacy):
    # The same lens, normalised to the central 2304 of the sensor's 3072 rows.
    legacy = build_calibration((3840, 2160), (CY * 3072 - 384) / 2304, FY * 3072 / 2304)
    image = np.zeros((*size[::-1], 3), np.uint8)
    path = saved("a.mkv", encode_mkv([np.ones((288, 320))], [image], legacy if is_legacy else build_calibration()))
    assert_intrinsics(smadbench.read_frames(path).colour.camera, *COLOUR_MODES[size])


@pytest.mark.parametrize("fourcc", [b"b16g", b"YUY2"])
@pytest.mark.parametrize("size", DEPTH_MODES)
def test_azure_depth_equals_sdk(saved, size, fourcc):
    path = saved(
        "a.mkv", encode_mkv([np.full(size[::-1], 2000)], generate_colour_images(1), build_calibration(), fourcc)
    )
    stream = smadbench.read_frames(path).depth
    assert (next(iter(stream))[1] == 2).all()
    assert_intrinsics(stream.camera, *DEPTH_MODES[size])
