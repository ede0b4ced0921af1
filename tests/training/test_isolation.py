"""Exceptions that a plugin raises."""

import pytest

from smadbench import InputError
from smadbench.training.estimators import isolate_plugin


def test_isolate_plugin_converts_exception_to_input_error(monkeypatch):
    monkeypatch.delenv("SMADBENCH_DEBUG", raising=False)
    with pytest.raises(InputError, match=r"the plugin failed \(KeyError.*--debug"), isolate_plugin("the plugin"):
        raise KeyError("knee")


def test_isolate_plugin_propagates_exception_in_debug_mode(monkeypatch):
    monkeypatch.setenv("SMADBENCH_DEBUG", "1")
    with pytest.raises(KeyError, match="knee"), isolate_plugin("the plugin"):
        raise KeyError("knee")
