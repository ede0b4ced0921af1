"""Merges the training settings of a study with those of the caller."""

from collections.abc import Collection, Mapping
from typing import Any

import msgspec

from smadbench import registry
from smadbench.errors import InputError, build_unknown_error
from smadbench.hooks import Estimator
from smadbench.training.estimators import find_estimator

type TrainingTables = Mapping[str, Mapping[str, Any]]  # settings by estimator name


def resolve_training_settings(estimator: Estimator, overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Return an estimator's default settings, under those of any ``preset`` in ``overrides``, under the rest."""
    presets = {"default": {}, **estimator.presets}
    preset = str(overrides.get("preset", "default")).lower()
    if preset not in presets:
        raise InputError(f"{estimator.name}: {build_unknown_error('preset', preset, presets)}")
    settings = {"seed": 0, **estimator.settings, **presets[preset]}
    for name, value in overrides.items():
        if name == "preset":
            continue
        if name not in settings:
            raise InputError(f"{estimator.name}: {build_unknown_error('setting', name, settings)}")
        try:
            settings[name] = msgspec.convert(value, type(settings[name]), strict=False)
        except msgspec.ValidationError:
            raise InputError(
                f"{estimator.name}: expected a value like {settings[name]!r} for {name}, got '{value}'"
            ) from None
    return settings


def merge_training_settings(name: str, *layers: TrainingTables) -> dict[str, Any]:
    """Merge one estimator's settings by key.

    Parameters
    ----------
    name
        The estimator, optionally as ``NAME@SOURCE``. A table for ``NAME@SOURCE`` overrides one for ``NAME``.
    *layers
        Settings by estimator name, lowest precedence first: the study's, then the caller's.

    Returns
    -------
    dict
        The merged settings. A ``preset`` overrides only those earlier settings that it defines.
    """
    estimator = find_estimator(name)
    presets = estimator.presets if estimator else {}
    merged: dict[str, Any] = {}
    for layer in layers:
        tables = {key.lower(): table for key, table in layer.items()}
        for key in dict.fromkeys((name.partition("@")[0].lower(), name.lower())):
            table = tables.get(key, {})
            preset_keys = presets.get(str(table.get("preset")).lower(), {})
            merged = {setting: value for setting, value in merged.items() if setting not in preset_keys}
            merged.update(table)
    return merged


def merge_training_tables(*layers: TrainingTables) -> dict[str, dict[str, Any]]:
    """Apply ``merge_training_settings`` to every estimator that any of ``layers`` names."""
    names = dict.fromkeys(name.lower() for layer in layers for name in layer)
    return {name: merge_training_settings(name, *layers) for name in names}


def check_training_tables(tables: TrainingTables, source_names: Collection[str], origin: str) -> None:
    """Refuse settings that no training would use.

    Parameters
    ----------
    tables
        Settings by estimator name.
    source_names
        The study's sources, which may follow an ``@``.
    origin
        Where the tables were written, for the error message.
    """
    if not tables:
        return
    estimators = registry.get_all(Estimator)
    trainable = [name for name, estimator in estimators.items() if estimator.fit]
    try:
        for name, table in tables.items():
            base_name, *input_names = name.lower().split("@")
            if base_name not in trainable:
                raise build_unknown_error("trainable estimator", base_name, trainable)
            for input_name in input_names:
                if input_name not in source_names and input_name not in estimators:
                    raise build_unknown_error("source", input_name, source_names)
            resolve_training_settings(estimators[base_name], table)
    except InputError as error:
        raise InputError(f"{origin}: {error}") from None
