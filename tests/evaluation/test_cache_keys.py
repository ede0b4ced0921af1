"""A cached score is never returned after anything that a reader or an estimator uses has changed."""

import pytest

import smadbench
from openpose_files import BODY_25_INDICES, REFERENCE, STUDY, write_openpose_frames
from smadbench.io.dependencies import hash_dependency
from smadbench.io.files import hash_content

BODY_25_INDICES |= {"ankle": (14, 11)}


def test_renumbered_frames_are_scored_again(tmp_path, empty_cache):
    directory = tmp_path / "openpose"
    rate_hz = write_openpose_frames(directory, first_number=30)

    def get_offset():
        result = smadbench.compare(directory, REFERENCE, metrics="position", settings={"source": {"rate": rate_hz}})
        return result.trials[0].alignment.offset_s

    original_offset = get_offset()
    original_fingerprint = hash_content(directory)
    for number, path in enumerate(sorted(directory.iterdir())):
        path.rename(directory / f"take_{number:012}_keypoints.json")
    assert hash_content(directory) == original_fingerprint  # stored hashes do not cover names
    assert get_offset() - original_offset == pytest.approx(30 / rate_hz, abs=0.002)


def test_directory_hash_follows_symlinked_subdirectory(tmp_path):
    for name in ("take", "images"):
        (tmp_path / name).mkdir()
    (tmp_path / "take/color").symlink_to("../images")
    (tmp_path / "take/loop").symlink_to(".")
    (tmp_path / "images/1.png").write_text("first")
    original_hash = hash_dependency(tmp_path / "take")
    (tmp_path / "images/1.png").write_text("second")
    assert hash_dependency(tmp_path / "take") != original_hash


@pytest.mark.parametrize(
    "read_scale",
    [
        "path = kinect.provenance.files[0].with_suffix('.txt'); return path.read_text() if path.exists() else 1",
        "with suppress(OSError): return Path('scale.cfg').read_text()",
    ],
    ids=["probed", "opened"],
)
def test_undeclared_sidecar_is_part_of_key(cli, plugin, saved, empty_cache, read_scale):
    imports = "from contextlib import suppress\nfrom pathlib import Path\n"
    body = "return replace(kinect, positions=kinect.positions * float(read_scale(kinect) or 1))"
    path = plugin("scaled", body, f"{imports}def read_scale(kinect):\n    {read_scale}")
    source = saved("take.csv", (STUDY / "kinect/s01_knee-lift_0.csv").read_bytes())

    def get_error(*options):
        run = cli("compare", source, REFERENCE, "--plugin", path, "--estimator", "scaled", "--json", *options)
        return run.json["trials"][0]["mean_error_mm"]

    errors = [get_error()]
    for scale in ("1.05", "1.08"):
        saved("take.txt" if "provenance" in read_scale else "scale.cfg", scale)
        errors.append(get_error())
        assert errors[-1] == get_error("--no-cache")
    assert len(set(errors)) == 3
    assert any(empty_cache.glob("trial/*"))
