"""Selects trials by ``FIELD=VALUE`` conditions, as ``--where`` and ``--train-on`` give them."""

from collections.abc import Mapping, Sequence

from smadbench.errors import InputError, format_list
from smadbench.study import Study, Trial


def filter_trials(study: Study, conditions: Sequence[str], *, excluded: bool = False) -> list[Trial]:
    """Return the trials that meet each of ``conditions``; with ``excluded``, also the excluded ones."""
    trials = [trial for trial in study.trials if excluded or not trial.exclude]
    for condition in conditions:
        check_condition(study, condition)
        trials = [trial for trial in trials if meets_condition(trial.labels, condition)]
        if not trials:
            raise InputError(f"no trial of {study.name} has {condition}; check the value")
    return trials


def _parse_condition(condition: str) -> tuple[str, list[str]]:
    name, _, values = condition.casefold().partition("=")
    return name.strip(), [value.strip() for value in values.split(",")]


def check_condition(study: Study, condition: str) -> None:
    """Refuse a ``FIELD=VALUE`` condition whose field, or any of whose values, no trial of ``study`` has."""
    name, values = _parse_condition(condition)
    field_names = dict.fromkeys(field_name for trial in study.trials for field_name in trial.labels)
    if "=" not in condition or name not in field_names:
        raise InputError(f"expected FIELD=VALUE with one of {format_list(field_names)}, got '{condition}'")
    study_values = sorted({trial.labels.get(name, "").casefold() for trial in study.trials})
    for value in values:
        if value not in study_values:
            raise InputError(f"no trial of {study.name} has {name}={value}; the values are {format_list(study_values)}")


def meets_condition(fields: Mapping[str, str], condition: str) -> bool:
    """Return whether a trial's ``fields`` meet ``FIELD=VALUE`` or ``FIELD=FIRST,SECOND``."""
    name, values = _parse_condition(condition)
    return fields.get(name, "").casefold() in values
