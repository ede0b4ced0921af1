"""TRC, BVH and the text exports of Motive, Qualisys Track Manager and Nexus."""

import numpy as np
import pytest

import smadbench
from format_samples import format_bvh
from scenes import REST_POSE
from smadbench import InputError

TRC = (
    "PathFileType\t4\t(X/Y/Z)\ta.trc\nDataRate\tCameraRate\tNumFrames\tNumMarkers\tUnits\n100.0\t100.0\t2\t2\tmm\n"
    "Frame#\tTime\tA\t\t\tB\t\t\n\t\tX1\tY1\tZ1\tX2\tY2\tZ2\n\n1\t0.0\t\t\t\t4\t5\t6\n2\t0.01\t1.5\t2\t3\n"
)


@pytest.mark.parametrize(
    "text",
    [
        pytest.param(TRC, id="empty cells"),
        pytest.param(TRC.replace("0.0\t\t\t\t4", "0.0" + "\t9999999.0" * 3 + "\t4"), id="sentinels"),
        pytest.param(
            "\ufeffTake 1\r\n" + TRC.upper().replace("\t", ";").replace(".", ",").replace("\n", "\r\n\r\n"),
            id="saved by a spreadsheet",
        ),
    ],
)
def test_trc_gaps_do_not_shift_columns(saved, text):
    motion = smadbench.read(saved("a.trc", text))
    np.testing.assert_allclose(motion.positions * 1000, [[[np.nan] * 3, [4, 5, 6]], [[1.5, 2, 3], [np.nan] * 3]])
    assert list(motion.times) == [0, 0.01]


def test_trc_warns_about_incorrect_frame_count(formats, caplog):
    assert len(smadbench.read(formats / "trc/pyomeca_markers.trc")) == 93
    assert "652" in caplog.text


def test_trc_rejects_missing_marker_names(saved):
    with pytest.raises(InputError, match=r"a\.trc, line 4: expected marker names"):
        smadbench.read(saved("a.trc", TRC.replace("A\t\t\tB", "")))


@pytest.mark.parametrize("decimal_mark", ".,")
@pytest.mark.parametrize(
    ("axis_order", "angles", "expected_position"),
    [("ZXY", "90.0 90.0 0.0", (0, 0, 1)), ("XYZ", "90.0 0.0 90.0", (-1, 0, 0))],
)
def test_bvh_rotations_follow_channel_order(saved, axis_order, angles, expected_position, decimal_mark):
    motion = smadbench.read(saved("a.bvh", format_bvh(axis_order, angles).replace(".", decimal_mark)))
    assert motion["b"][0] == pytest.approx(expected_position, abs=1e-9)


@pytest.mark.parametrize(
    ("original", "replacement", "message"),
    [
        ("0.033333", "1e-320", "line 18: expected a positive frame time, got '1e-320'"),
        ("OFFSET 0 0 0", "OFFSET 0 0", "line 4: expected 3 numbers after OFFSET, got '0 0'"),
        ("CHANNELS 3", "CHANNELS 4", "line 5: expected a count and as many names"),
        ("}\nMOTION", "MOTION", "expected a closing brace"),
        ("MOTION", "}\nMOTION", "line 16: expected } inside a joint"),
    ],
)
def test_bvh_rejects_invalid_statement(saved, original, replacement, message):
    with pytest.raises(InputError, match=message):
        smadbench.read(saved("a.bvh", format_bvh("ZXY", "1 2 3").replace(original, replacement)))


def test_bvh_setup_pose_is_not_scored(data):
    path = data / "recordings/cmu-walk/02_01.bvh"
    assert smadbench.compare(path, path).trials[0].frames == len(smadbench.read(path)) - 1


def test_motive_prefers_bones_then_measured_markers(saved):
    bones = [f"Ann:{side}{part}" for part in ("UArm", "FArm", "Hand", "Thigh", "Shin", "Foot") for side in "LR"]
    columns = [("Bone", bone, "Rotation", axis, 0.5) for bone in bones for axis in "XYZW"]
    for bone, position in zip(bones, REST_POSE):
        columns += [("Bone", bone, "Position", axis, 100 * value) for axis, value in zip("XYZ", position)]
    for point_type, value in (("Bone Marker", 1), ("Marker", 2)):
        columns += [(point_type, "Ann:LKNE", "Position", axis, value) for axis in "XYZ"]
    point_types, names, quantities, axes, values = (",".join(map(str, row)) for row in zip(*columns))
    text = (
        "Format Version,1.23,Take Name,a,Length Units,Centimeters,Coordinate Space,Global\n\n"
        f",Type,{point_types}\n,Name,{names}\n,ID{',1' * len(columns)}\n,,{quantities}\n"
        f"Frame,Time (Seconds),{axes}\n0,0,{values}\n1,0.01,{values}\n"
    )
    motion = smadbench.read(saved("a.csv", text))
    np.testing.assert_allclose(motion.joints().positions[0, :12], REST_POSE)
    assert list(motion["Ann:LKNE"][0]) == [0.02] * 3


@pytest.mark.parametrize("clock_cells", ["", "1\t0.0\t"])
def test_qualisys_infers_columns_without_header(saved, clock_cells):
    text = (
        "NO_OF_FRAMES\t1\nNO_OF_MARKERS\t3\nFREQUENCY\t200\nMARKER_NAMES\ta\tb\tc\n"
        f"{clock_cells}1\t2\t3\t0.000\t0.000\t0.000\t4\t5\t6\n"
    )
    motion = smadbench.read(saved("a.tsv", text))
    np.testing.assert_allclose(motion.positions[0] * 1000, [[1, 2, 3], [np.nan] * 3, [4, 5, 6]])


def test_vicon_reads_events_and_trajectories_but_not_devices(saved):
    text = (
        "Events\n100\nSubject,Context,Name,Time (s),Description\nAnn,Left,Foot Strike,0.1,x\n\n"
        "Devices\n1000\n,,Plate\nFrame,Sub Frame,Fx\n,,N\n10,0,5\n10,1,5\n\n"
        "Trajectories\n100\n,,Ann:LKNE,,\nFrame,Sub Frame,X,Y,Z\n,,mm,mm,mm\n10,0,1,2,3\n11,0,,,\n12,0,4,5,6\n"
    )
    motion = smadbench.read(saved("a.csv", text))
    assert motion.times == pytest.approx([0.09, 0.1, 0.11])
    assert np.isnan(motion["Ann:LKNE"][1]).all()
    assert [(event.time, event.label, event.side) for event in motion.events] == [(0.1, "heel_strike", "left")]
