"""Refuses keys of study.toml that name something that the study does not have."""

from collections.abc import Collection, Iterable

from smadbench.errors import InputError, build_unknown_error
from smadbench.study import Study

# smadbench 0.2.0 stored this entry in every simulated study, whatever its actions.
SIMULATOR_REPETITION = ("line-tapping", "hip_flexion")
# A study without one of these fields has a single value of it, which all trials share.
IMPLICIT_FIELDS = {"action", "view"}


def _check_names(key: str, kind: str, names: Iterable[str], valid_names: Collection[str]) -> None:
    folded_names = {name.casefold() for name in valid_names}
    for name in names:
        if name.casefold() not in folded_names:
            raise InputError(f"study.toml, {key}: {build_unknown_error(kind, name, sorted(valid_names))}")


def check_study_keys(study: Study) -> None:
    """Check the subjects, actions and fields that study.toml names against the trials, after the tables are applied."""
    subjects = {trial.subject for trial in study.trials if trial.subject}
    _check_names("[split]", "subject", study.test_subjects or (), subjects)
    actions = {trial.fields["action"] for trial in study.trials if "action" in trial.fields}
    repetitions = study.clinical.repetitions.items()
    named_actions = [entry[0] for entry in repetitions if not (study.simulated and entry == SIMULATOR_REPETITION)]
    _check_names("[repetitions]", "action", named_actions, actions)
    fields = {name for trial in study.trials for name in trial.labels} | IMPLICIT_FIELDS
    _check_names("`conditions`", "field", study.clinical.conditions or (), fields)
