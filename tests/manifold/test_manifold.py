import io
import json
import pickle
import subprocess
import tracemalloc
import zipfile
from pathlib import Path

import numpy as np
import pytest
from scipy.linalg import eigh, orthogonal_procrustes, subspace_angles
from scipy.spatial.distance import pdist, squareform
from scipy.spatial.transform import Rotation

import smadbench
from paths import ROOT
from scenes import JOINT_NAMES, build_motion, build_motion_pair, generate_aperiodic_positions
from smadbench.manifold import DiffusionMap, Manifold, PoseSpace

TIMES = np.arange(0, 20, 1 / 30)


def build_body(points):
    return dict(zip(JOINT_NAMES, points.swapaxes(0, 1)))


def sample_torus(count, seed=0):
    """A noisy torus in 117 dimensions."""
    rng = np.random.default_rng(seed)
    angles = rng.uniform(0, 2 * np.pi, (count, 2))
    latent = np.column_stack([np.sin(angles), np.cos(angles) * [1, 0.6], 0.4 * np.sin(2 * angles[:, 0])])
    return latent @ np.random.default_rng(9).normal(size=(5, 117)) + rng.normal(0, 0.3, (count, 117))


def compute_subspace_cosine(a, b):
    return np.cos(subspace_angles(a, b)).min()


@pytest.fixture(scope="module")
def marker_poses(data):
    files = sorted(data.glob("recordings/ui-prmd/*/Vicon/Positions/*"))
    recordings = [smadbench.read(file) for file in files]
    bodies = [recording.tracks | recording.joints().tracks for recording in recordings]
    space = PoseSpace.fit(bodies, recordings[0].names)
    poses = np.concatenate([space.normalise_poses(tracks) for tracks in bodies]).reshape(-1, 117)
    return np.random.default_rng(0).permutation(poses[~np.isnan(poses[:, 0])])[:5000]


@pytest.mark.parametrize("kind", ["real", "synthetic"])
def test_diffusion_map_matches_datafold(kind, peers, request, tmp_path):
    poses = request.getfixturevalue("marker_poses") if kind == "real" else sample_torus(5000)
    np.save(tmp_path / "poses.npy", poses)
    epsilon = np.median(pdist(poses, "sqeuclidean"))
    command = [peers, ROOT / "benchmarks/peer_maps.py", tmp_path / "poses.npy", str(epsilon)]
    subprocess.run(command, input="exact\n", text=True, check=True, capture_output=True)
    expected = np.load(tmp_path / "poses.npy.npz")
    diffusion = DiffusionMap().fit(poses)
    actual = compute_subspace_cosine(diffusion.transform(poses), expected["coordinates"][:, 1:])
    assert actual >= 0.999
    assert diffusion.eigenvalues_ == pytest.approx(expected["values"][1:], rel=0.03)
    assert diffusion.get_residual_warning() is None


@pytest.mark.parametrize("floor", [0, 0.03])
def test_diffusion_map_matches_dense_formula_in_and_out_of_sample(floor):
    poses = sample_torus(700)
    new = sample_torus(50, seed=1)
    epsilon = np.median(pdist(poses, "sqeuclidean"))
    kernel = (1 - floor) * np.exp(-squareform(pdist(np.vstack([poses, new]), "sqeuclidean"))[:, :700] / epsilon) + floor
    density = kernel[:700].sum(axis=1)
    weights = kernel[:700] / np.outer(density, density)
    vectors = eigh(weights, np.diag(weights.sum(axis=1)))[1][:, ::-1]
    steps = kernel / density
    expected = steps / steps.sum(axis=1, keepdims=True) @ (vectors[:, 1:6] / vectors[:, :1])
    actual = DiffusionMap(floor=floor, epsilon=epsilon).fit(poses).transform(np.vstack([poses, new]))
    assert abs(actual * np.sign((actual * expected).sum(axis=0)) - expected).max() < 0.02 * expected.std()


def test_diffusion_map_warns_about_too_few_landmarks(caplog):
    assert "12 landmarks are too few" in DiffusionMap(landmarks=12).fit(sample_torus(2000)).get_residual_warning()
    assert "too few" in caplog.text


def test_diffusion_map_memory_is_subquadratic():
    poses = sample_torus(30_000)
    tracemalloc.start()
    DiffusionMap().fit_transform(poses)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30_000**2 / 4


def test_inverse_transform_recovers_poses():
    fitted = DiffusionMap().fit(sample_torus(2000))
    new = sample_torus(200, seed=3)
    assert (fitted.inverse_transform(fitted.transform(new)) - new).std() < 0.33  # the noise is 0.3


def test_transform_bounds_remote_poses_and_propagates_nan():
    poses = sample_torus(500)
    fitted = DiffusionMap().fit(poses)
    actual = fitted.transform(poses[:4] * [[1], [3], [1e4], [np.nan]])
    assert abs(actual[:3]).max() < 3 * abs(fitted.transform(poses)).max()
    assert np.isnan(actual[3]).all()


@pytest.mark.parametrize(
    ("poses", "message"),
    [
        (np.ones((50, 6)), "are the same"),
        (np.ones((3, 6)), "more than 6 poses"),
        (np.full((50, 6), np.nan), "finite"),
        (np.arange(9.0), "shape"),
    ],
)
def test_diffusion_map_rejects_degenerate_input(poses, message):
    with pytest.raises(smadbench.InputError, match=message):
        DiffusionMap().fit(poses)


@pytest.mark.parametrize("form", ["chain", "literal"])
@pytest.mark.parametrize("seed", range(4))
def test_normalisation_removes_translation_scale_rotation_and_mirroring(form, seed):
    rng = np.random.default_rng(seed)
    points = generate_aperiodic_positions(TIMES, seed)
    space = PoseSpace.fit([build_body(points)], JOINT_NAMES, form)
    rotations = Rotation.random(len(points), random_state=rng).as_matrix()
    moved = rng.uniform(0.6, 1.3) * points @ rotations * [(-1) ** seed, 1, 1] + rng.normal(size=(len(points), 1, 3))
    expected = space.normalise_poses(build_body(points))
    assert space.normalise_poses(build_body(moved), (-1) ** seed) == pytest.approx(expected, abs=1e-6)
    assert orthogonal_procrustes(expected[7], space.template)[0] == pytest.approx(np.eye(3), abs=1e-6)


def test_normalisation_removes_limb_lengths():
    points = generate_aperiodic_positions(TIMES)
    space = PoseSpace.fit([build_body(points)], JOINT_NAMES)
    rescaled = points.copy()
    for joint in (2, 3, 4, 5, 8, 9, 10, 11):
        root = points[:, joint // 6 * 6 + joint % 2]
        rescaled[:, joint] = root + (1.3 if joint < 6 else 0.8) * (points[:, joint] - root)
    assert space.normalise_poses(build_body(rescaled)) == pytest.approx(
        space.normalise_poses(build_body(points)), abs=1e-6
    )


@pytest.fixture(scope="module")
def manifold():
    return Manifold.fit([build_body(generate_aperiodic_positions(TIMES, seed)) for seed in range(3)], JOINT_NAMES)


def test_embedding_distance_detects_outlier_pose(manifold: Manifold):
    points = generate_aperiodic_positions(TIMES, 1)
    points[100, 4] += [0, 0, 2]
    distances = manifold.embed_body(build_body(points))[1]
    assert distances[100] > 5 * np.delete(distances, 100).max()


def test_manifold_survives_save_and_load(manifold: Manifold, tmp_path):
    manifold.save(tmp_path / "m.npz")
    loaded = Manifold.load(tmp_path / "m.npz")
    points = build_body(generate_aperiodic_positions(TIMES, 8))
    assert (
        loaded.hash
        == manifold.hash
        == Manifold.fit([build_body(generate_aperiodic_positions(TIMES, s)) for s in range(3)], JOINT_NAMES).hash
    )
    assert np.array_equal(loaded.embed_body(points)[0], manifold.embed_body(points)[0])
    assert np.load(tmp_path / "m.npz", allow_pickle=False)["eigenvalues"].shape == (5,)


def modify_zip_member(content, name, change):
    buffer = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as old, zipfile.ZipFile(buffer, "w") as new:
        for member in old.namelist():
            new.writestr(member, change(old.read(member)) if member == name else old.read(member))
    return buffer.getvalue()


def test_embed_command_rejects_invalid_manifold_files(manifold: Manifold, cli, saved, tmp_path):
    class PickleProbe:
        def __reduce__(self):
            return Path.touch, (tmp_path / "unpickled",)

    objects = io.BytesIO()
    np.save(objects, np.array([PickleProbe()]))
    content = manifold.to_bytes()
    recording_path = saved("a.csv", build_motion(TIMES, generate_aperiodic_positions(TIMES)))
    for invalid_content, message in [
        (content[:5000], "damaged"),
        (pickle.dumps(PickleProbe()), "not a pose manifold"),
        (modify_zip_member(content, "cloud.npy", lambda _: objects.getvalue()), "changed"),
        (modify_zip_member(content, "weights.npy", lambda old: old[:-4] + b"1234"), "changed"),
        (
            modify_zip_member(content, "smadbench.json", lambda old: json.dumps(json.loads(old) | {"version": 2})),
            "upgrade",
        ),
    ]:
        cli("manifold", "embed", saved("m.npz", invalid_content), recording_path).assert_refused("m.npz", message)
    assert not (tmp_path / "unpickled").exists()


def test_fit_and_embed_commands_match_the_api(cli, saved):
    recording_path = saved("a.csv", build_motion(TIMES, generate_aperiodic_positions(TIMES)))
    before = recording_path.read_bytes()
    cli("manifold", "fit", recording_path, "--out", recording_path).assert_refused("not overwritten")
    assert "600 poses of 12 points" in cli("manifold", "fit", recording_path, "--dimensions", 3, "--out", "m.npz").out
    cli("manifold", "embed", "m.npz", recording_path, "--out", recording_path).assert_refused("a.csv")
    assert recording_path.read_bytes() == before
    table = np.loadtxt(io.StringIO(cli("manifold", "embed", "m.npz", recording_path).out), delimiter=",", skiprows=1)
    assert table[:, 1:4] == pytest.approx(
        Manifold.load("m.npz").embed_body(build_body(generate_aperiodic_positions(TIMES)))[0], abs=1e-4
    )


def test_commands_reject_tiny_bandwidth_and_marker_manifold(cli):
    cli("manifold", "fit", "--epsilon", 1e-9, "--out", "m.npz").assert_refused("wider")
    cli("manifold", "fit", "--markers", "--out", "m.npz")
    cli("compare", "kinect", "mocap", "--manifold", "m.npz").assert_refused("m.npz needs", "--markers")


def test_diffusion_map_stays_finite_with_remote_training_pose():
    poses = sample_torus(800)
    poses[3] *= 1e5
    assert np.isfinite(DiffusionMap().fit_transform(poses)).all()


def test_compare_labels_single_subject_as_in_sample(cli, saved):
    source, reference = build_motion_pair()
    files = saved("a.csv", source), saved("b.csv", reference)
    assert "in-sample" in cli("compare", *files, "--metric", "manifold").text


def test_compare_scores_only_held_out_subjects(cli, tmp_path):
    fitted = cli("compare", "kinect", "mocap", "--metric", "manifold", "--json", "--out", "out").json
    summary = fitted["models"]["manifold"]
    assert len(summary["test_subjects"]) == 2
    assert not set(summary["test_subjects"]) & set(summary["training_subjects"])
    assert Manifold.load(tmp_path / "out/manifold.npz").hash == summary["sha256"]
    assert (tmp_path / "out/figures/kinect-manifold.svg").exists()
    reused = cli("compare", "kinect", "mocap", "--manifold", "out/manifold.npz", "--json", "--jobs", 2).json
    assert reused["models"] == {"manifold": summary}


def test_ui_prmd_manifold_error_increases_from_zero_with_noise(data, cli, tmp_path):
    study = data / "recordings/ui-prmd"
    result = smadbench.compare("kinect", "mocap", study=study, metrics=["manifold"])
    assert 0 < result.value("manifold", "relative_mse") < 0.3
    assert result.value("manifold", "off_manifold") > result.value("manifold", "reference_off_manifold")
    path = tmp_path / "m.npz"
    cli("manifold", "fit", "--study", study, "--out", path)
    assert Manifold.load(path).hash == result.models["manifold"]["sha256"]
    reference = smadbench.read(next(study.glob("*/Vicon/Positions/m01_s07_e02_positions.*"))).joints()
    noise = np.random.default_rng(0).normal(size=reference.positions.shape)
    errors = []
    for sd in (0, 0.005, 0.01, 0.02, 0.04, 0.08):
        noisy = build_motion(reference.times, reference.positions + sd * noise, reference.names)
        errors.append(smadbench.compare(noisy, reference, manifold=path, offset=0).value("manifold", "mse"))
    assert errors[0] < 1e-12
    assert (np.diff(errors) > 0).all()
