"""docs/api.md lists existing names, and the bundled plugins use no others."""

import ast
import re
from importlib import import_module
from pkgutil import resolve_name
from types import ModuleType

import pytest

from paths import ROOT

PLUGIN_PACKAGES = sorted(
    path.parent for directory in ("plugins", "fixtures") for path in ROOT.glob(f"{directory}/*/__init__.py")
)


def parse_api_reference():
    """Map the dotted name of each entry to its listed members. An entry is a list item under its module's heading."""
    entries = {}
    module_name = None
    for line in (ROOT / "docs/api.md").read_text(encoding="utf-8").splitlines():
        if heading := re.fullmatch(r"### `([\w.]+)`", line):
            module_name = heading[1]
        elif entry := re.match(r"- `(\w+)", line):
            entries[f"{module_name}.{entry[1]}"] = re.findall(r"`(\w+)", line.partition("Members:")[2])
    return entries


def is_module(dotted_name):
    try:
        return isinstance(resolve_name(dotted_name), ModuleType)
    except AttributeError:
        return False


def find_core_names(source):
    """Find the dotted names, other than modules, that source code imports from smadbench or reads from its modules."""
    nodes = list(ast.walk(ast.parse(source)))
    bindings = {}
    for node in nodes:
        if isinstance(node, ast.ImportFrom):
            for alias in node.names:
                bindings.setdefault(alias.asname or alias.name, set()).add(f"{node.module}.{alias.name}")
        elif isinstance(node, ast.Import):
            for alias in node.names:
                target = alias.name if alias.asname else alias.name.partition(".")[0]
                bindings.setdefault(alias.asname or target, set()).add(target)

    def resolve_node(node):
        if isinstance(node, ast.Name):
            return {name for name in bindings.get(node.id, ()) if name.partition(".")[0] == "smadbench"}
        if isinstance(node, ast.Attribute):
            return {f"{parent}.{node.attr}" for parent in resolve_node(node.value) if is_module(parent)}
        return set()

    names = {name for node in [*map(ast.Name, bindings), *nodes] for name in resolve_node(node)}
    return {name for name in names if name.endswith("*") or not is_module(name)}


def test_documented_names_exist():
    entries = parse_api_reference()
    assert "joints" in entries["smadbench.motion.Motion"]
    missing_names = []
    for dotted_name, members in entries.items():
        module_name, _, name = dotted_name.rpartition(".")
        module = import_module(module_name)
        if hasattr(module, name):
            missing_names += [
                f"{dotted_name}.{member}" for member in members if member not in dir(getattr(module, name))
            ]
        else:
            missing_names.append(dotted_name)
    assert not missing_names, "docs/api.md lists names that do not exist:\n" + "\n".join(missing_names)


@pytest.mark.parametrize("package", PLUGIN_PACKAGES, ids=lambda path: path.name)
def test_bundled_plugin_uses_only_documented_names(package):
    documented_names = parse_api_reference().keys()
    violations = [
        f"{path.relative_to(ROOT)}: {name}"
        for path in sorted(package.rglob("*.py"))
        for name in sorted(find_core_names(path.read_text(encoding="utf-8")) - documented_names)
    ]
    assert not violations, "names that docs/api.md does not list:\n" + "\n".join(violations)


@pytest.mark.parametrize(
    "source",
    [
        "from smadbench.registry import get_all",
        "def load():\n    from smadbench.registry import get_all as load_all",
        "from smadbench import registry\nregistry.get_all.__name__",
        "import smadbench.registry\nsmadbench.registry.get_all(int)",
        "import smadbench.registry as plugins\nimport os\nplugins.get_all(os.sep)",
    ],
)
def test_find_core_names_detects_each_import_form(source):
    assert find_core_names(source) == {"smadbench.registry.get_all"}
