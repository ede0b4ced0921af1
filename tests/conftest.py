import json
import os
import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest
from click.testing import CliRunner

import smadbench
from paths import ROOT, SHARED
from smadbench.cli import main

BUG_EXIT_CODE = 70
WEIGHTS_VARIABLE = "SMADBENCH_MEDIAPIPE_WEIGHTS"


@pytest.fixture(scope="session")
def data():
    """The real recordings, which are not part of the repository."""
    if not SHARED.is_dir():
        pytest.skip("the real test data is not in ../shared/data")
    return SHARED


@pytest.fixture(scope="session")
def formats(data):
    return data / "formats"


@dataclass
class Run:
    code: int
    out: str
    err: str

    @property
    def json(self):
        def reject_constant(constant):
            raise AssertionError(f"{constant} in strict JSON")

        return json.loads(self.out, parse_constant=reject_constant)

    @property
    def text(self):
        """Everything printed, with wrapped lines joined."""
        return " ".join((self.out + self.err).split())

    def assert_refused(self, *phrases):
        assert self.code == 1, self.text
        assert len(self.err.strip().splitlines()) == 1, self.err
        for phrase in phrases:
            assert phrase in self.err


@pytest.fixture
def cli(tmp_path, monkeypatch):
    """Runs the command line in an empty directory. An exception that reaches the user fails the test."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "80")

    def run_command(*arguments):
        result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code != BUG_EXIT_CODE, result.stderr
        return Run(result.exit_code, result.stdout, result.stderr)

    return run_command


@pytest.fixture
def saved(tmp_path):
    """Saves a motion, text or bytes under a name, and gives the path."""

    def save(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, smadbench.Motion):
            smadbench.write(content, path)
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.fixture(scope="session")
def demo():
    return smadbench.compare("kinect", "mocap", study="demo", by="view")


@pytest.fixture(scope="session")
def ui_prmd(data):
    return smadbench.compare("kinect", "mocap", study=data / "recordings/ui-prmd")


@pytest.fixture(scope="session")
def peers():
    """The Python that has datafold."""
    python = ROOT / ".peers/bin/python"
    if not python.exists():
        pytest.skip("the peers are not installed; see benchmarks/peers.txt")
    return python


@pytest.fixture(scope="session")
def openni_directory():
    """Where Debian's OpenNI2 driver is."""
    pytest.importorskip("openni")
    for library in Path("/usr/lib").glob("*/libOpenNI2.so"):
        return str(library.parent)
    pytest.skip("OpenNI2 is not installed (libopenni2-dev)")


@pytest.fixture(scope="session")
def k4a_sample(data):
    return data / "devices/k4a_recording.mkv"


@pytest.fixture(scope="session")
def k4a_calibration(k4a_sample):
    import av

    with av.open(k4a_sample) as opened:
        return opened.streams.attachments[0].data


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")):
        pytest.skip("Chromium is not installed")
    sync_api = pytest.importorskip("playwright.sync_api")
    with sync_api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-background-networking"])


@pytest.fixture(scope="session", autouse=True)
def isolated_cache(tmp_path_factory):
    """The tests share a cache, apart from the user's."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SMADBENCH_CACHE", str(tmp_path_factory.getbasetemp() / "cache"))
        if not os.environ.get(WEIGHTS_VARIABLE):  # a named file is never downloaded
            patch.setenv(WEIGHTS_VARIABLE, str(tmp_path_factory.getbasetemp() / "absent.tgz"))
        yield


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SMADBENCH_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture(scope="session")
def small_study(tmp_path_factory):
    """Six simulated people with two short trials each. Copy it before changing it."""
    directory = tmp_path_factory.mktemp("small") / "study"
    smadbench.simulate(directory, subjects=6, actions=["knee-lift", "cops-and-robbers"], views=[30], seconds=5, seed=3)
    return directory


@pytest.fixture(scope="session")
def filmed_study(tmp_path_factory):
    """Three simulated people before the four cameras."""
    directory = tmp_path_factory.mktemp("filmed") / "study"
    smadbench.simulate(directory, subjects=3, actions=["knee-lift"], seconds=4, cameras=True)
    return directory


@pytest.fixture
def plugin(saved):
    """Writes a file with one estimator of the Kinect, from the body of `estimate(kinect)`."""

    def write(name, body, preamble="", **fields):
        options = "".join(f", {key}={value}" for key, value in ({"same_clock": True} | fields).items())
        return saved(
            f"{name.replace('-', '_')}.py",
            "from dataclasses import replace\nimport numpy as np\nfrom smadbench.hooks import Estimator, hookimpl\n"
            f"{preamble}\ndef estimate({'model, ' * ('fit' in fields)}kinect):\n    {body}\n"
            "@hookimpl\ndef smadbench_estimators():\n"
            f"    return [Estimator({name!r}, 'A test', estimate, ('kinect',){options})]\n",
        )

    return write


@pytest.fixture
def cluster():
    """The address of a real dask cluster on this machine."""
    dask = pytest.importorskip("distributed")
    with dask.LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    ) as local_cluster:
        yield local_cluster.scheduler_address
