"""Delimited tables in the variants that spreadsheets and devices write."""

import gzip
import re

import numpy as np
import pytest

import smadbench
from scenes import JOINT_NAMES, REST_POSE, build_motion, generate_aperiodic_positions
from smadbench import InputError, registry
from smadbench.io import sheet
from smadbench.io.writing import format_plain_table
from smadbench.skeleton import Skeleton

TIMES = np.arange(20) / 30
EXPECTED = build_motion(
    TIMES.round(4),
    generate_aperiodic_positions(TIMES).round(4),
    confidence=np.tile([1, 0.5, 1, 1, 1, 1, 1, 1, 1, 1, 1, 0], (20, 1)),
)
TEXT = format_plain_table(EXPECTED).decode()
HEADER, *ROWS = TEXT.splitlines()


def join_lines(*rows):
    return "\n".join(rows) + "\n"


def transform_rows(transform):
    return join_lines(*(",".join(transform(row.split(","))) for row in (HEADER, *ROWS)))


STATE_NAMES = {"0": "NotTracked", "1": "Inferred", "2": "Tracked"}
VARIANTS = {
    "crlf": TEXT.replace("\n", "\r\n"),
    "cr": TEXT.replace("\n", "\r"),
    "bom": "\ufeff" + TEXT,
    "semicolons and decimal commas": TEXT.replace(",", ";").replace(".", ","),
    "quoted decimal commas": transform_rows(lambda row: [f'"{cell.replace(".", ",")}"' for cell in row]),
    "tabs": TEXT.replace(",", "\t"),
    "upper case": TEXT.upper(),
    "spaces": TEXT.replace(",", " , "),
    "empty rows": join_lines("", HEADER, "", *ROWS[:5], "   ", "," * 48, *ROWS[5:], "," * 48, ""),
    "title": join_lines("Squat, take 3", "Rate,30", "", HEADER, *ROWS),
    "everything": ("\ufeffSquat 3;;\n;;\n" + TEXT.title().replace(",", ";").replace(".", ",")).replace("\n", "\r\n"),
    "units row": join_lines(HEADER, "s" + ",m,m,m," * 12, *ROWS),
    "units in labels": join_lines(re.sub(r"(_[xyz])\b", r"\1 (m)", HEADER).replace("time", "Time [s]"), *ROWS),
    "words": join_lines(HEADER.replace("_", " "), *ROWS),
    "two header rows": join_lines(
        "," + "".join(f"{name},,,," for name in JOINT_NAMES), "time" + ",x,y,z,state" * 12, *ROWS
    ),
    "reversed columns": transform_rows(lambda row: row[::-1]),
    "trailing separator": transform_rows(lambda row: [*row, ""]),
    "text column": transform_rows(lambda row: [*row, "remark"]),
    "no final newline": TEXT.rstrip(),
    "states as words": transform_rows(
        lambda row: [STATE_NAMES.get(cell, cell) if i and i % 4 == 0 else cell for i, cell in enumerate(row)]
    ),
}


@pytest.mark.parametrize("use_arrow", [False, True])
@pytest.mark.parametrize("variant", VARIANTS)
def test_read_gives_equal_motion_for_each_variant(saved, monkeypatch, variant, use_arrow):
    if use_arrow:
        monkeypatch.setattr(sheet, "ARROW_MIN_BYTES", 0)
    result = smadbench.read(saved("take.CSV", VARIANTS[variant])).joints()
    assert result.names == JOINT_NAMES
    np.testing.assert_array_equal(result.times, EXPECTED.times)
    np.testing.assert_array_equal(result.positions, EXPECTED.positions)
    np.testing.assert_array_equal(result.confidence, EXPECTED.confidence)


@pytest.mark.parametrize("variant", ["crlf", "semicolons and decimal commas", "text column", "states as words"])
def test_large_regular_table_is_parsed_by_arrow(saved, monkeypatch, variant):
    monkeypatch.setattr(sheet, "ARROW_MIN_BYTES", 0)
    monkeypatch.delattr(sheet.Sheet, "_parse_rows")
    np.testing.assert_array_equal(smadbench.read(saved("a.csv", VARIANTS[variant])).positions, EXPECTED.positions)


def test_read_decompresses_gzip(saved):
    np.testing.assert_array_equal(
        smadbench.read(saved("a.csv.gz", gzip.compress(TEXT.encode()))).positions, EXPECTED.positions
    )


def test_read_rejects_decimal_commas_only_with_comma_delimiter(saved):
    result = smadbench.read(saved("a.csv", "time;head_x;head_y;head_z\n0,033;1,5;2,25;3,0\n"))
    assert [*result.times, *result.positions.ravel()] == [0.033, 1.5, 2.25, 3.0]
    with pytest.raises(InputError, match=r"b\.csv, line 2 .* decimal commas"):
        smadbench.read(saved("b.csv", "time,head_x,head_y,head_z\n0,033,1,5,2,25,3,0\n"))


@pytest.mark.parametrize("use_arrow", [False, True])
@pytest.mark.parametrize(
    ("row", "message"),
    [
        (ROWS[4].replace(",", ",about ", 1), r"line 6, column 2: 'about .*' is not a number"),
        (ROWS[4].replace(",", ',"1,234.5",', 1).rpartition(",")[0], r"line 6.*thousands"),
        (ROWS[4][:40], "line 6 has .* cells"),
        ("," + ROWS[4].partition(",")[2], "line 6 has positions but no time"),
        ("0.01," + ROWS[4].partition(",")[2], "line 6: time runs backwards"),
        (ROWS[4][:-1] + "7", "line 6, column 49: expected a tracking state .* got 7"),
    ],
)
def test_read_locates_invalid_row(saved, monkeypatch, row, message, use_arrow):
    if use_arrow:
        monkeypatch.setattr(sheet, "ARROW_MIN_BYTES", 0)
    with pytest.raises(InputError, match=message):
        smadbench.read(saved("a.csv", join_lines(HEADER, *ROWS[:4], row, *ROWS[5:])))


def test_read_drops_truncated_last_row_with_warning(saved, caplog):
    assert len(smadbench.read(saved("a.csv", TEXT[:-60]))) == 19
    assert "cut off" in caplog.text


@pytest.mark.parametrize(
    ("content", "cause"),
    [("", "empty"), (HEADER, "no rows"), (TEXT.encode("utf-16"), "UTF-8"), ("Dear all,\nsee you\n", "no columns")],
)
def test_inspect_rejects_file_without_data(cli, saved, content, cause):
    cli("inspect", saved("a.csv", content)).assert_refused("a.csv", cause)


@pytest.mark.parametrize(("scale", "start"), [(1e3, 0), (1e6, 1.7e15), (1e7, 9e10), (1e9, 0)])
def test_read_detects_time_unit(saved, scale, start):
    rows = (f"{start + round(i / 30 * scale):.0f},{row.partition(',')[2]}" for i, row in enumerate(ROWS))
    assert smadbench.read(saved("a.csv", join_lines(HEADER.replace("time", "Timestamp"), *rows))).rate == pytest.approx(
        30, rel=0.01
    )


def test_read_parses_times_of_day(saved):
    for day in ("", "2026-03-01T"):
        rows = (
            f"{day}12:{(1790 + i) // 1800:02}:{(1790 + i) % 1800 / 30:06.3f},{row.partition(',')[2]}"
            for i, row in enumerate(ROWS)
        )
        assert np.ptp(smadbench.read(saved("a.csv", join_lines(HEADER, *rows))).times) == pytest.approx(
            19 / 30, abs=0.002
        )


@pytest.mark.parametrize("spelling", ["{}_{}", "{}.{}", "{}{}", "{} ({})", "{1}_{0}", "{}.Position.{}", "{}_pos{}"])
def test_read_recognises_kinect_column_spellings(saved, spelling):
    points = registry.get(Skeleton, "kinect-v2").points
    labels = [spelling.format(point, role) for point in points for role in ("X", "Y", "Z", "TrackingState")]
    unused_labels = [
        f"{point}{suffix}"
        for point in points
        for suffix in ("_OrientationX", "_OrientationY", "_OrientationZ", "_colorX", "_colorY")
    ]
    row = ",".join(f"{i + 1},2,3,{1 + i % 2}" for i in range(25)) + ",0.5" * len(unused_labels)
    result = smadbench.read(saved("a.csv", join_lines(",".join(labels + unused_labels), row, row)), unit="m")
    assert (result.names, result.skeleton.name, result.rate) == (points, "kinect-v2", pytest.approx(30))
    assert list(result.joints()["left_knee"][0]) == [14, 2, 3]
    assert list(result.confidence[0, :2]) == [0.5, 1]


def test_read_pivots_joint_rows(saved):
    rows = [
        f"{time},{name},{x},{y},{z},Tracked"
        for time, frame in zip(EXPECTED.times, generate_aperiodic_positions(TIMES).round(4))
        for name, (x, y, z) in zip(JOINT_NAMES, frame)
    ]
    result = smadbench.read(saved("a.csv", join_lines("time,joint,x,y,z,state", *rows)))
    assert result.names == JOINT_NAMES
    np.testing.assert_array_equal(result.positions, generate_aperiodic_positions(TIMES).round(4))


def test_read_distinguishes_64_bit_body_ids(saved):
    def format_row(frame, body, shift):
        return f"{frame / 30},{72057594037931101 + body}," + ",".join(map(str, (REST_POSE + shift).ravel()))

    rows = [
        format_row(frame, body, 2.0 * body) for frame in range(10) for body in ((1, 0) if frame in (3, 4) else (0,))
    ]
    result = smadbench.read(
        saved("a.csv", join_lines("time,TrackingId," + ",".join(f"{n}_{a}" for n in JOINT_NAMES for a in "xyz"), *rows))
    )
    np.testing.assert_allclose(result.positions, np.tile(REST_POSE, (10, 1, 1)))
    assert result.provenance.people == ("72057594037931101", "72057594037931102")


def test_read_applies_declared_columns(saved, cli):
    rows = [
        "\t".join(map(str, [i, 9, *frame[:, [2, 0, 1]].ravel() * 1000]))
        for i, frame in enumerate(generate_aperiodic_positions(TIMES))
    ]
    path = saved("a.txt", join_lines(*rows))
    cli("inspect", path).assert_refused("line 1", "--columns")
    result = smadbench.read(path, columns="frame _ 12*(z x y)", names=list(JOINT_NAMES), rate=50)
    np.testing.assert_allclose(result.positions, generate_aperiodic_positions(TIMES))
    assert (result.rate, result.provenance.unit) == (pytest.approx(50), "mm")
    for columns in ("12*(x y q)", "999999999*(999999999*(x y z))", "x y z)"):
        with pytest.raises(InputError, match="columns"):
            smadbench.read(path, columns=columns)


def test_read_masks_zeros_except_at_origin_or_crossing(saved):
    points = generate_aperiodic_positions(TIMES)
    points[5:8, 4] = points[:, 11] = 0
    pelvis = np.zeros((20, 1, 3))
    crossing = (TIMES - TIMES[9])[:, None, None] * [1, 0, 0]
    result = smadbench.read(
        saved("a.csv", build_motion(TIMES, np.hstack([points, pelvis, crossing]), (*JOINT_NAMES, "pelvis", "ball")))
    )
    assert np.isnan(result.positions[..., 0]).sum(axis=0).tolist() == [0, 0, 0, 0, 3, 0, 0, 0, 0, 0, 0, 20, 0, 0]


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("suffix", ["csv", "trc", "c3d", "csv.gz"])
def test_write_round_trips(saved, seed, suffix):
    rng = np.random.default_rng(seed)
    times = (np.arange(rng.integers(2, 60)) + rng.integers(1000)) / rng.choice([30, 59.94, 100])
    points = generate_aperiodic_positions(times, seed)
    points[rng.random(points.shape[:2]) < 0.2] = np.nan
    result = smadbench.read(saved(f"a.{suffix}", build_motion(times, points)))
    assert result.names == JOINT_NAMES
    np.testing.assert_allclose(result.times, times, atol=1e-6)
    np.testing.assert_allclose(result.positions, points, atol=2e-7)


def test_motion_is_validated_and_immutable():
    with pytest.raises(InputError, match=r"rise|increas"):
        build_motion([0, 0], np.zeros((2, 12, 3)))
    with pytest.raises(InputError, match="shape"):
        build_motion([0, 1], np.zeros((2, 11, 3)))
    with pytest.raises(ValueError, match="read-only"):
        EXPECTED.positions[0] = 0
    assert np.isnan(build_motion([0], [[[1, np.inf, 2], [1, 2, -3.4e38]]], ("a", "b")).positions).all()
