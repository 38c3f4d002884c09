import ast
import graphlib
import re
import subprocess
import sys
from pathlib import Path

import attrs
import pytest

import toolstate as ts

ROOT = Path(__file__).parents[1]
LAYERS = re.findall(
    r"^\| `(.+?)(?:/|\.py)` \|", (ROOT / "CONTRIBUTING.md").read_text("utf-8"), re.M
)
ON_USE = {"ollama", "httpx", "click", "pygraphviz", "mcp", "psycopg", "temporalio", "opentelemetry"}


def imported_by(path):
    """The dotted name of all that a file imports, at any depth, as a list of its parts."""
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import, which this test cannot follow"
            yield from ([*node.module.split("."), alias.name] for alias in node.names)


def layer_of(parts):
    """The row of the table in CONTRIBUTING.md that holds a module."""
    found = [row for row in ("/".join(parts[:2]), "/".join(parts[:1])) if row in LAYERS]
    assert found, f"CONTRIBUTING.md has no row for {'/'.join(parts)}"
    return found[0]


@pytest.mark.parametrize("folder", ["states", "tools", "engine", "diagrams"])
def test_imports_run_one_way(folder):
    paths = set((ROOT / folder).rglob("*.py")) - {ROOT / "engine/__init__.py"}
    for path in paths:
        own = layer_of(path.relative_to(ROOT).with_suffix("").parts)
        allowed = {own, "states"} if own == "diagrams" else set(LAYERS[LAYERS.index(own) :])
        used = {layer_of(name[1:]) for name in imported_by(path) if name[0] == "toolstate"}
        assert used <= allowed, path
    assert paths


def test_only_states_touches_the_private_members_of_a_run():
    private = {each.name for each in attrs.fields(ts.OrchestrationState) if each.name[0] == "_"}
    folders = ("tools", "engine", "diagrams", "src/toolstate/_cli")
    paths = [path for folder in folders for path in (ROOT / folder).rglob("*.py")]
    for path in [*paths, *(ROOT / "src/toolstate").glob("*.py")]:
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Attribute) and node.attr in private:
                assert ast.unparse(node.value) == "self", f"{path}:{node.lineno}"
    assert private


def test_states_has_no_clock_and_no_io():
    used = {name[0] for path in (ROOT / "states").glob("*.py") for name in imported_by(path)}
    assert not used & {"time", "asyncio", "threading", "socket", "subprocess", "logging", *ON_USE}


def test_every_public_name_can_be_imported():
    assert ts.__all__ == dir(ts)
    assert all(getattr(ts, name) is not None for name in ts.__all__)


def test_no_files_import_each_other_in_a_circle():
    package = ROOT / "src/toolstate"
    paths = {path for folder in package.iterdir() for path in (folder, *folder.rglob("*"))}
    modules = {
        ".".join(path.relative_to(package.parent).with_suffix("").parts): path
        for path in paths
        if path.suffix == ".py"
    }
    graph = {
        name: {".".join(used[:end]) for used in imported_by(path) for end in (-1, None)} - {name}
        for name, path in modules.items()
    }
    assert "toolstate.states.fold" in graph["toolstate.states.run"]
    graphlib.TopologicalSorter(graph).prepare()


def test_an_unknown_name_is_an_attribute_error():
    with pytest.raises(AttributeError, match="Engin"):
        ts.Engin  # noqa: B018


def test_a_scripted_run_imports_no_client_and_no_extra():
    program = (
        "import sys, toolstate as ts\n"
        "def add(a: int, b: int): return a + b\n"
        "ts.Engine(ts.Scripted([ts.call('add', {'a': 1, 'b': 2}), '3']), [add]).run('1 + 2?')\n"
        "print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert not ON_USE & set(loaded)
