"""Generated plugins, and the checks of `check_plugin`."""

import runpy
import sys
from types import ModuleType

import pytest

import smadbench_cnn
from smadbench.testing import check_plugin


def import_file(path):
    module = ModuleType(path.stem)
    exec(path.read_text(), vars(module))
    return module


@pytest.mark.parametrize("kind", ["estimator", "metric", "format"])
def test_generated_plugin_passes_generated_test(cli, tmp_path, monkeypatch, kind):
    run = cli("new-plugin", f"my-{kind}", "--kind", kind)
    assert f"pip install -e ./my-{kind}" in run.out
    monkeypatch.syspath_prepend(tmp_path / f"my-{kind}/src")
    namespace = runpy.run_path(tmp_path / f"my-{kind}/tests/test_my_{kind}.py")
    namespace["test_plugin_passes_conformance_checks"]()
    del sys.modules[f"my_{kind}"]
    cli("new-plugin", f"my-{kind}").assert_refused("not overwritten")
    cli("compare", f"my-{kind}", "mocap").assert_refused(f"pip install ./my-{kind}")


@pytest.mark.parametrize("name", ["../up", "My Pose", "class", "json", "rgb-cnn", "mocap", "1st"])
def test_new_plugin_rejects_invalid_or_reserved_name(cli, tmp_path, name):
    cli("new-plugin", name).assert_refused(name)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("body", "fields", "expected_message"),
    [
        ("return kinect.positions", {}, "not a Motion"),
        ("return replace(kinect, positions=kinect.positions[:, :5])", {}, "shape"),
        ("return replace(kinect, positions=1000 * kinect.positions)", {}, "metres"),
        ("return replace(kinect, positions=np.nan_to_num(kinect.positions))", {}, "never zero"),
        (
            "return replace(kinect, positions=kinect.positions + 0 * kinect.positions[:, :1].sum(0))",
            {},
            "spread|nothing",
        ),
        ("return replace(kinect, positions=kinect.positions + np.random.rand() / 99)", {}, "second time"),
        ("return replace(kinect, times=kinect.times - kinect.times[0])", {}, "times"),
        ("return replace(kinect, positions=kinect.positions + len(kinect) / 1e3)", {"future_frames": False}, "later"),
        ("return kinect", {"fit": "lambda training: {'a': np.random.rand(2)}"}, "another model"),
    ],
)
def test_check_plugin_detects_faulty_estimator(plugin, body, fields, expected_message):
    with pytest.raises(AssertionError, match=expected_message):
        check_plugin(import_file(plugin("faulty", body, **fields)))


@pytest.mark.parametrize(
    ("kind", "original", "replacement", "expected_message"),
    [
        ("format", 'unit="mm"', 'unit="cm"', "check the unit"),
        ("format", "np.isnan(motion.positions), None", "np.isnan(motion.positions), 1", "missing"),
        ("metric", "100.0 *", "9e9 *", "outside the range"),
        ("metric", "yield pair.mean(", "yield (", "tallies"),
        ("metric", "SMADBENCH_API = 1", "SMADBENCH_API = 2", "API 2.*upgrade smadbench"),
    ],
)
def test_check_plugin_detects_fault_in_edited_template(cli, tmp_path, kind, original, replacement, expected_message):
    cli("new-plugin", "edited", "--kind", kind)
    path = tmp_path / "edited/src/edited/__init__.py"
    path.write_text(path.read_text().replace(original, replacement))
    with pytest.raises(AssertionError, match=expected_message):
        check_plugin(import_file(path))


def test_check_plugin_accepts_trainable_baseline():
    assert check_plugin(smadbench_cnn, only=["keypoint-ridge"]) == ["keypoint-ridge"]
