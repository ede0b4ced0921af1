"""The fusion of views, on a baseline, which does not need torch."""

import shutil

import numpy as np

import smadbench
from smadbench.api.folds import train_folds
from smadbench_cnn.fusion import fuse_views

FUSED_SOURCE = "fused@keypoint-ridge"


def test_fuse_views_averages_available_views_in_any_order(filmed_study):
    (fold,) = train_folds(["keypoint-ridge"], study=filmed_study)
    views = [recording.open() for recording in fold.list_recordings("keypoint-ridge") if recording.subject == "s01"]
    assert len(views) == 4
    expected = np.nanmean([view.embedding.coordinates for view in views], axis=0)
    for ordered_views in (views, views[::-1]):
        assert not np.allclose(ordered_views[0].embedding.coordinates, expected, atol=1e-3)
        np.testing.assert_allclose(fuse_views(ordered_views).embedding.coordinates, expected, atol=1e-9)


def test_fusion_reduces_error(filmed_study):
    result = smadbench.compare(FUSED_SOURCE, "keypoint-ridge", "mocap", study=filmed_study, metrics="manifold")
    fused_error = result.value("manifold", "mse", source=FUSED_SOURCE)
    assert fused_error < result.value("manifold", "mse", source="keypoint-ridge")


def test_fusion_skips_missing_view(filmed_study, tmp_path):
    shutil.copytree(filmed_study, tmp_path / "study", ignore=shutil.ignore_patterns("*_rear.csv"))
    result = smadbench.compare(FUSED_SOURCE, "mocap", study=tmp_path / "study", metrics="manifold")
    assert result.counts[FUSED_SOURCE].analysed == 3
