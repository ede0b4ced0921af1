"""Generates a new plugin package from the templates."""

import keyword
import os
import re
import shutil
from importlib.util import find_spec
from pathlib import Path

import jinja2

from smadbench import registry
from smadbench.errors import InputError
from smadbench.hooks import API, IMAGE_INPUTS

_NAME_PATTERN = re.compile(r"[a-z][a-z0-9]{0,40}([-_][a-z0-9]{1,40}){0,8}")
_EXAMPLE_COMMANDS = {
    "estimator": "smadbench compare kinect {name} mocap",
    "metric": "smadbench compare kinect mocap --metric {name}",
    "format": "smadbench convert RECORDING copy.{module}",
}
_DEMO_SOURCES = ("kinect", "mocap", "camera")  # the example commands run on the demo, whose sources take precedence


def _check_name(name: str, module: str) -> None:
    """Raise ``InputError`` unless ``name`` is a valid package name that is not in use."""
    if not _NAME_PATTERN.fullmatch(name) or keyword.iskeyword(module):
        raise InputError(
            f"'{name[:60]}' is not a valid package name; use lowercase letters, digits and hyphens, as in my-pose"
        )
    if os.path.lexists(name):
        raise InputError(f"./{name} exists and is not overwritten; choose another name")
    registered_names = {descriptor.name for plugin in registry.list_plugins() for descriptor in plugin.descriptors}
    if name in {*registered_names, *_DEMO_SOURCES, *IMAGE_INPUTS} or find_spec(module):
        raise InputError(f"'{name}' is already the name of a module, a source or a plugin; choose another")


def create_plugin(name: str, kind: str = "estimator") -> list[str]:
    """Write a plugin package into the new directory ``./name``.

    Parameters
    ----------
    name
        The name of the distribution and of its descriptor.
    kind
        ``estimator``, ``metric`` or ``format``.

    Returns
    -------
    list of str
        The path of the plugin's module, the command that installs it, and a command that runs it.
    """
    module = name.replace("-", "_")
    _check_name(name, module)
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__name__, "templates"), keep_trailing_newline=True, trim_blocks=True
    )
    module_path = f"src/{module}/__init__.py"
    example_command = _EXAMPLE_COMMANDS[kind].format(name=name, module=module)
    templates = {
        "pyproject.toml": "pyproject",
        "README.md": "readme",
        module_path: kind,
        f"tests/test_{module}.py": "test",
    }
    staging_directory = Path(f".{name}.{os.getpid()}.tmp")  # renamed when complete, so that a failure leaves nothing
    try:
        for relative_path, template in templates.items():
            text = environment.get_template(f"{template}.jinja").render(
                name=name, module=module, kind=kind, api=API, example_command=example_command
            )
            path = staging_directory / relative_path
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, encoding="utf-8", newline="\n")
        staging_directory.rename(name)
    except OSError as error:
        raise InputError(f"./{name} cannot be written ({error.strerror}); run this in a writable directory") from error
    finally:
        shutil.rmtree(staging_directory, ignore_errors=True)
    return [f"{name}/{module_path}", f"pip install -e ./{name}", example_command]
