"""The checks that estimator models, manifolds and quality models share."""

import shutil
from itertools import permutations

import pytest

from paths import RELEASED
from smadbench import InputError
from smadbench.manifold import Manifold
from smadbench.quality import QualityModel
from smadbench.training import Model

PATHS = {
    Model: RELEASED / "calibrated.safetensors",
    Manifold: RELEASED / "manifold.npz",
    QualityModel: RELEASED / "quality.npz",
}


@pytest.mark.parametrize("model_type", PATHS)
def test_save_replaces_same_kind_with_identical_bytes(model_type, tmp_path):
    path = shutil.copyfile(PATHS[model_type], tmp_path / "model")
    assert model_type.check_output_path(path)
    model_type.load(path).save(path)
    assert path.read_bytes() == PATHS[model_type].read_bytes()


@pytest.mark.parametrize(("model_type", "other_type"), list(permutations(PATHS, 2)))
def test_save_does_not_overwrite_another_kind(model_type, other_type, tmp_path):
    path = shutil.copyfile(PATHS[other_type], tmp_path / "model")
    with pytest.raises(InputError, match="not overwritten"):
        model_type.load(PATHS[model_type]).save(path)
    assert path.read_bytes() == PATHS[other_type].read_bytes()


@pytest.mark.parametrize("model_type", PATHS)
def test_load_rejects_newer_version(model_type, monkeypatch):
    monkeypatch.setattr(model_type, "VERSION", 0)
    with pytest.raises(InputError, match="expected format version 0 or earlier, got 1; upgrade"):
        model_type.load(PATHS[model_type])


@pytest.mark.parametrize("model_type", PATHS)
def test_load_rejects_truncated_file(model_type, tmp_path):
    path = tmp_path / "model"
    path.write_bytes(PATHS[model_type].read_bytes()[:200])
    with pytest.raises(InputError, match=f"not a {model_type.KIND}, or it is damaged"):
        model_type.load(path)
