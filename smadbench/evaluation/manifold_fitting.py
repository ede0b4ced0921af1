"""Fits a manifold on reference recordings, and gives an evaluation the one that its metric needs."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from smadbench.alignment.matching import expand_joints
from smadbench.anatomy import LIMB_JOINTS, Body
from smadbench.errors import InputError, format_count, format_list
from smadbench.evaluation.cache_keys import CacheKey
from smadbench.evaluation.config import EvaluationConfig, MetricModel
from smadbench.evaluation.handles import RecordingHandle, list_recordings
from smadbench.evaluation.result_cache import CacheEntry, Computed
from smadbench.evaluation.splits import list_seen_subjects
from smadbench.evaluation.training_data import open_readable
from smadbench.manifold import DiffusionMap, Manifold
from smadbench.manifold.poses import Form
from smadbench.motion import Motion
from smadbench.numerics.arrays import is_present
from smadbench.study import Study, Trial

POSE_RATE_HZ = 30  # faster recordings are subsampled to about this, since neighbouring frames add nothing


def _strip_subject(label: str) -> str:
    return label.rpartition(":")[2]


def build_body(motion: Motion, *, markers: bool = True) -> Body:
    """Return a recording's joints and, with ``markers``, its own points without their subject's prefix."""
    points = {_strip_subject(name): track for name, track in motion.tracks.items()} if markers else {}
    return points | motion.joints().tracks


def _subsample_tracks(motion: Motion, *, markers: bool) -> Body:
    stride = max(round((motion.rate or POSE_RATE_HZ) / POSE_RATE_HZ), 1)
    rows = slice(motion.provenance.setup_frames, None, stride)
    return {name: track[rows].astype(np.float32) for name, track in build_body(motion, markers=markers).items()}


def _list_markers(motion: Motion) -> list[str]:
    """List a recording's labelled markers: those of its marker set, if it has a known one."""
    labels = [_strip_subject(name) for name in motion.names if name[0] != "*"]
    return [name for name in motion.skeleton.points if name in labels] or labels


def fit_manifold(
    handles: Sequence[RecordingHandle],
    *,
    joints: Sequence[str] = (),
    candidate_joints: Iterable[str] = LIMB_JOINTS,
    markers: bool = False,
    form: Form = "chain",
    diffusion: DiffusionMap | None = None,
    simulated: bool = False,
) -> Manifold:
    """Fit a manifold on the poses of some recordings.

    Parameters
    ----------
    handles
        The recordings.
    joints
        The joints of a pose. Without them, it has the first recording's markers if ``markers`` is set, or else the
        ``candidate_joints``; of either, those that most recordings have.
    form, diffusion, simulated
        As in `Manifold.fit`.
    """
    bodies = []
    file_hashes = []
    names = list(expand_joints(joints))
    for handle, motion in open_readable(handles):
        bodies.append(_subsample_tracks(motion, markers=markers))
        file_hashes.append(handle.compute_hash())
        if markers and not names:
            names = _list_markers(motion)
    if not joints:
        names = [
            name
            for name in names or candidate_joints
            if 2 * sum(name in body and is_present(body[name]).any() for body in bodies) > len(bodies)
        ]
    complete_bodies = [body for body in bodies if body.keys() >= set(names)]
    if not complete_bodies:
        raise InputError(f"no recording has all of {format_list(names, 4)}; choose other --joints")
    hashes = filter(None, file_hashes)
    return Manifold.fit(complete_bodies, names, form=form, diffusion=diffusion, files=hashes, simulated=simulated)


def _find_shared_joints(study: Study, config: EvaluationConfig, joints: Sequence[str] = LIMB_JOINTS) -> list[str]:
    """Return those ``joints`` that every source has in its first readable trial. Trained sources are not asked."""
    shared = list(joints)
    for source in config.sources:
        if config.get_trainable_estimators(source):
            continue
        try:
            _, motion = next(open_readable(list_recordings(study, config, source)))
        except InputError:
            continue  # each of its trials will fail, and name the cause
        names = motion.joints().names
        shared = [name for name in shared if name in names]
    return shared


def _fit_on_reference(study: Study, config: EvaluationConfig, training_subjects: set[str]) -> Manifold:
    """Fit on the training subjects' reference. A performance counts once, however many views it serves."""
    performances: dict[object, Trial] = {}
    for trial in study.trials:
        if trial.subject in training_subjects and not trial.exclude:
            performances.setdefault((trial.files.get(config.reference, trial.id), trial.start, trial.end), trial)
    trials = list(performances.values())
    candidate_joints = [] if config.joints else _find_shared_joints(study, config)
    cache_key = CacheKey(config, [], config.joints, candidate_joints, study.simulated)
    entry = CacheEntry("manifold", cache_key, config, trials)
    if content := entry.load_bytes():
        return Manifold.from_bytes(content, "the manifold")
    handles = list_recordings(replace(study, trials=trials), config, config.reference)

    def compute_manifold() -> Computed[Manifold]:
        joints = config.joints or ()
        manifold = fit_manifold(handles, joints=joints, candidate_joints=candidate_joints, simulated=study.simulated)
        return Computed(manifold)

    return entry.compute_and_save(compute_manifold, lambda manifold: manifold.archive.to_bytes())


def _build_metric_model(manifold: Manifold, subjects: set[str], training_subjects: set[str]) -> MetricModel:
    """Describe a manifold, which scores the ``subjects`` that it was not fitted on, or all if there are none."""
    test_subjects = subjects - training_subjects or subjects
    is_in_sample = bool(test_subjects & training_subjects)
    metadata = manifold.get_summary() | {
        "in_sample": is_in_sample,
        "training_subjects": sorted(training_subjects),
        "test_subjects": sorted(test_subjects),
    }
    if is_in_sample:
        scope = "is in-sample: it is scored on the poses that it was fitted on"
    else:
        scope = f"is scored on {format_count(len(test_subjects), 'subject')} that it was not fitted on"
        if all(test_subjects):
            scope += f" ({format_list(sorted(test_subjects), 4)})"
    note = f"The manifold {manifold.hash[:12]} {scope}. Scores on different manifolds cannot be compared."
    if shortfall := manifold.map.get_residual_warning():
        note += f" {shortfall}."
    return MetricModel(manifold, test_subjects, metadata, note)


def _list_subjects(study: Study, config: EvaluationConfig) -> set[str]:
    return {handle.subject for handle in list_recordings(study, config, config.reference)}


def fit_fold_manifold(study: Study, config: EvaluationConfig, test_subjects: set[str]) -> MetricModel:
    """Fit the manifold of one fold on the reference of all but the ``test_subjects``."""
    subjects = _list_subjects(study, config)
    try:
        manifold = _fit_on_reference(study, config, subjects - test_subjects)
    except InputError as error:
        return MetricModel(None, set(), {}, f"no manifold could be fitted: {error}")
    return _build_metric_model(manifold, subjects, subjects - test_subjects)


def adopt_manifold(study: Study, config: EvaluationConfig, manifold: Manifold, name: str) -> MetricModel:
    """Check that the saved ``manifold``, called ``name``, applies to every source, and find whom it may score."""
    shared = _find_shared_joints(study, config, manifold.space.names)
    if missing := [joint for joint in manifold.space.names if joint not in shared]:
        raise InputError(
            f"{name} needs {format_list(missing, 4)}, which are not joints of every source; "
            "fit it on fewer --joints, without --markers"
        )
    return _build_metric_model(manifold, _list_subjects(study, config), list_seen_subjects(study, manifold.files))
