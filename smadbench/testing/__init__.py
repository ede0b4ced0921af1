"""Checks for a plugin's own tests: shapes, units, missing values and determinism, on the demo study or any other.

A check that fails raises ``AssertionError``, with the cause and the remedy.
"""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path
from types import ModuleType
from typing import Any

from smadbench import registry
from smadbench.errors import InputError
from smadbench.hooks import Estimator, Format, Metric
from smadbench.io import disk_cache
from smadbench.testing.assertions import assert_plugin
from smadbench.testing.estimators import check_estimator
from smadbench.testing.formats import check_format
from smadbench.testing.metrics import check_metric

__all__ = ["check_plugin"]


def check_plugin(
    module: ModuleType,
    *,
    only: Iterable[str] = (),
    study: str | PathLike[str] = "demo",
    samples: Iterable[str | PathLike[str]] = (),
    settings: Mapping[str, Any] | None = None,
) -> list[str]:
    """Check each estimator, metric and format of a plugin, which need not be installed.

    Parameters
    ----------
    module
        The plugin.
    only
        The names to check; by default all.
    study
        The study to run them on.
    samples
        Files in the plugin's formats.
    settings
        Of any training, for example to shorten it.

    Returns
    -------
    list of str
        The names that were checked.
    """
    checked = []
    requested = set(only)
    sample_paths = list(map(Path, samples))
    without_cache = replace(disk_cache.get_location(), enabled=False)
    try:
        with registry.use_plugin_files((), module), disk_cache.use_location(without_cache):
            descriptors = registry.collect_descriptors(module)
            assert_plugin(descriptors, module.__name__, "offers nothing; mark its hooks with @hookimpl")
            for descriptor in descriptors:
                if requested and descriptor.name not in requested:
                    continue
                if isinstance(descriptor, Estimator):
                    check_estimator(descriptor, Path(study), settings or {})
                elif isinstance(descriptor, Metric):
                    check_metric(descriptor, Path(study))
                elif isinstance(descriptor, Format) and not descriptor.pictures:
                    check_format(descriptor, sample_paths, Path(study))
                else:
                    continue
                checked.append(descriptor.name)
    except InputError as error:
        raise AssertionError(str(error)) from error
    return checked
