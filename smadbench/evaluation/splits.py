"""Splits a study's subjects into training and test sets. Splits are always by subject."""

import hashlib
from collections.abc import Collection
from itertools import pairwise

from smadbench.errors import InputError, build_unknown_error
from smadbench.io.files import hash_content
from smadbench.study import Study

DEFAULT_TEST_FRACTION = 1 / 3


def get_subjects(study: Study) -> set[str]:
    """Return every subject with a trial that is not excluded."""
    return {trial.subject for trial in study.trials if not trial.exclude}


def _shuffle_subjects(subjects: Collection[str]) -> list[str]:
    """Order subjects by the hash of their name, which is the same on every machine."""
    return sorted(subjects, key=lambda name: hashlib.sha256(name.casefold().encode()).digest())


def get_test_subjects(study: Study) -> set[str]:
    """Return the subjects of ``[split]``, or else a seeded third; none if there is only one subject."""
    subjects = get_subjects(study)
    if study.test_subjects is None:
        return set(_shuffle_subjects(subjects)[: round(len(subjects) * DEFAULT_TEST_FRACTION)])
    spellings = {subject.casefold(): subject for subject in sorted(subjects)}
    for name in study.test_subjects:
        if name.casefold() not in spellings:
            raise InputError(f"study.toml, [split]: {build_unknown_error('subject', name, spellings.values())}")
    test_subjects = {spellings[name.casefold()] for name in study.test_subjects}
    if test_subjects == subjects:
        raise InputError("study.toml, [split]: every subject is held out; leave some to train on")
    return test_subjects


def split_folds(study: Study, fold_count: int | None) -> list[set[str]]:
    """Return the test subjects of each seeded fold, at most one fold for each subject.

    Without a ``fold_count`` there is one fold, that of `get_test_subjects`.
    """
    if fold_count is None:
        return [get_test_subjects(study)]
    subjects = _shuffle_subjects(get_subjects(study))
    fold_count = min(fold_count, len(subjects))
    if fold_count < 2:
        raise InputError("folds need at least two of them and two subjects; put {subject} in the study's patterns")
    bounds = (round(index * len(subjects) / fold_count) for index in range(fold_count + 1))
    return [set(subjects[start:stop]) for start, stop in pairwise(bounds)]


def list_seen_subjects(study: Study, file_hashes: Collection[str]) -> set[str]:
    """Return the subjects with any file, of any trial and source, among the ``file_hashes`` of a model."""
    hashes = set(file_hashes)
    subjects = set()
    for trial in study.trials:
        paths = (path for path in trial.files.values() if path.exists())
        if trial.subject not in subjects and any(hash_content(path) in hashes for path in paths):
            subjects.add(trial.subject)
    return subjects
