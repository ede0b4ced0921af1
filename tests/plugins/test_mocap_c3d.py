"""The C3D reader and writer, on files built from the specification and on files from real producers."""

import struct

import numpy as np
import pytest

import smadbench
from scenes import build_motion
from smadbench import InputError

UINT16_MAX = 65535
LONG_FRAME_COUNT = 70_000


def build_c3d(samples, last_frame, parameters=b""):
    """Build a float C3D at 100 Hz from a header, one block of parameters, and samples (frames, points, 4)."""
    header = struct.pack("<BBHHHHHfHHf", 2, 0x50, samples.shape[1], 0, 1, last_frame, 0, -1, 3, 0, 100)
    parameter_section = b"\1\x50\1\x54" + parameters
    data = samples.astype("<f4").tobytes()
    return header.ljust(512, b"\0") + parameter_section.ljust(512, b"\0") + data + bytes(-len(data) % 512)


def encode_float_parameter(group, name, value):
    """Encode a group record followed by its only parameter."""
    group_record = struct.pack("<bb", len(group), -1) + group + b"\3\0\0"
    return group_record + struct.pack("<bb", len(name), 1) + name + struct.pack("<HbBfB", 0, 4, 0, value, 0)


@pytest.mark.parametrize("stored_coordinate", [0, 5])
def test_negative_residual_is_missing_in_every_written_format(saved, stored_coordinate):
    samples = np.array([[[1, 2, 3, 0]], [[stored_coordinate] * 3 + [-1]], [[4, 5, 6, 0]]])
    original = smadbench.read(saved("a.c3d", build_c3d(samples, 3)))
    copies = [smadbench.read(saved(f"b.{suffix}", original)) for suffix in ("c3d", "trc", "csv")]
    for recording in (original, *copies):
        np.testing.assert_allclose(recording.positions[:, 0] * 1000, [[1, 2, 3], [np.nan] * 3, [4, 5, 6]], rtol=1e-6)


@pytest.mark.parametrize(
    ("last_frame", "parameters"),
    [
        pytest.param(UINT16_MAX, b"", id="file size"),
        pytest.param(LONG_FRAME_COUNT % 65536, b"", id="overflowed header"),
        pytest.param(UINT16_MAX, encode_float_parameter(b"POINT", b"FRAMES", LONG_FRAME_COUNT), id="float FRAMES"),
        pytest.param(UINT16_MAX, encode_float_parameter(b"POINT", b"LONG_FRAMES", LONG_FRAME_COUNT), id="LONG_FRAMES"),
    ],
)
@pytest.mark.parametrize("stored_frame_count", [LONG_FRAME_COUNT, LONG_FRAME_COUNT + 1])
def test_frame_count_exceeds_16_bits(saved, last_frame, parameters, stored_frame_count):
    samples = np.zeros((stored_frame_count, 1, 4))
    samples[:, 0, 0] = np.arange(stored_frame_count)
    is_count_declared = bool(parameters) or last_frame != UINT16_MAX
    expected_count = LONG_FRAME_COUNT if is_count_declared else stored_frame_count
    recording = smadbench.read(saved("a.c3d", build_c3d(samples, last_frame, parameters)))
    np.testing.assert_allclose(recording.positions[:, 0, 0] * 1000, np.arange(expected_count))


def test_reader_rejects_data_shorter_than_a_frame(saved):
    content = build_c3d(np.ones((1, 2, 4)), 1)[: 1024 + 20]
    with pytest.raises(InputError, match=r"a\.c3d, byte 1024: expected frames of 32 bytes"):
        smadbench.read(saved("a.c3d", content))


def test_writer_output_opens_in_ezc3d(saved):
    ezc3d = pytest.importorskip("ezc3d")
    points = np.random.default_rng(0).normal(size=(10, 300, 3))
    points[3, 7] = np.nan
    names = tuple(f"m{index}x" for index in range(300))
    content = ezc3d.c3d(str(saved("a.c3d", build_motion(np.arange(5, 15) / 50, points, names))))
    np.testing.assert_allclose(content["data"]["points"][:3].transpose(2, 1, 0), points * 1000, rtol=1e-6)
    assert content["header"]["points"]["frame_rate"] == 50
    assert content["header"]["points"]["first_frame"] == 5


@pytest.mark.parametrize("name", ["cmu_85_02", "qualisys_gait", "vicon_box_lift", "c3dorg_dec_real", "c3dorg_pc_int"])
def test_reader_agrees_with_ezc3d_on_every_sample(formats, name):
    ezc3d = pytest.importorskip("ezc3d")
    path = formats / f"c3d/{name}.c3d"
    expected_mm = ezc3d.c3d(str(path))["data"]["points"][:3].transpose(2, 1, 0)
    np.testing.assert_allclose(smadbench.read(path).positions * 1000, expected_mm, atol=1e-3)


@pytest.mark.parametrize("encoding", ["pc_real", "dec_int", "dec_real", "sgi_int", "sgi_real"])
def test_encoding_agrees_with_intel_integers(formats, encoding):
    expected = smadbench.read(formats / "c3d/c3dorg_pc_int.c3d").positions
    np.testing.assert_allclose(smadbench.read(formats / f"c3d/c3dorg_{encoding}.c3d").positions, expected, atol=3e-4)


def test_duplicate_labels_are_retained_with_warning(formats, caplog):
    assert len(smadbench.read(formats / "c3d/qualisys_duplicate_labels.c3d").names) == 48
    assert "duplicate labels" in caplog.text


def test_labels_continue_past_255(formats):
    recording = smadbench.read(formats / "c3d/vicon_332_points.c3d")
    assert len({*recording.names, *recording.outputs}) == 332
    assert not any(name.startswith("point_") for name in recording.names)
    assert recording.joints().provenance.origins["left_hip"].points == ("LHJC",)


def test_model_outputs_are_separate_and_agree_with_csv_export(formats):
    from_c3d = smadbench.read(formats / "c3d/vicon_pig39_movement.c3d")
    from_csv = smadbench.read(formats / "vicon_csv/pig39_movement.csv")
    assert "LKneeAngles" not in from_c3d.names
    np.testing.assert_allclose(from_csv.outputs["Test:LKneeAngles"], from_c3d.outputs["LKneeAngles"], atol=1e-3)
    np.testing.assert_allclose(from_csv.joints().positions[:, :12], from_c3d.joints().positions[:, :12], atol=2e-5)


def test_multiple_subjects_are_read_separately(formats):
    path = formats / "c3d/optitrack_two_players.c3d"
    combined = smadbench.read(path)
    assert combined.provenance.people == ("Derrick", "Viktor")
    with pytest.raises(InputError, match="--person"):
        combined.joints()
    for person in combined.provenance.people:
        selected = smadbench.read(path, person=person)
        assert len(selected.names) == 39
        np.testing.assert_array_equal(selected.joints()["left_knee"], combined[f"{person}:LKNE"])


def test_subjects_with_equal_motion_require_person(formats):
    """One player in this file is a translated copy of the other."""
    path = formats / "c3d/optitrack_two_players.c3d"
    viktor = smadbench.read(path, person="Viktor")
    with pytest.raises(InputError, match="--person"):
        smadbench.compare(viktor, path)
    result = smadbench.compare(viktor, path, align="none", settings={"reference": {"person": "Viktor"}})
    assert result.value("position", "mpjpe") < 1e-3
