import ast
import subprocess
import sys
from pathlib import Path

import pytest

import toolstate as ts

ROOT = Path(__file__).parents[1]
MAY_IMPORT = {
    "states": {"states"},
    "tools": {"states", "tools"},
    "engine": {"states", "tools", "engine"},
    "diagrams": {"states", "diagrams"},
}
ON_USE = {"ollama", "httpx", "click", "pygraphviz", "mcp", "psycopg", "temporalio", "opentelemetry"}


def imported_by(path):
    """The dotted name of all that a file imports, at any depth, as a list of its parts."""
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import, which this test cannot follow"
            yield from ([*node.module.split("."), alias.name] for alias in node.names)


@pytest.mark.parametrize("folder", MAY_IMPORT)
def test_imports_run_one_way(folder):
    ours = [
        (path.name, ".".join(name[1:2]))
        for path in (ROOT / folder).rglob("*.py")
        for name in imported_by(path)
        if name[0] == "toolstate"
    ]
    assert ours
    assert [(file, package) for file, package in ours if package not in MAY_IMPORT[folder]] == []


def test_states_has_no_clock_and_no_io():
    used = {name[0] for path in (ROOT / "states").glob("*.py") for name in imported_by(path)}
    assert not used & {"time", "asyncio", "threading", "socket", "subprocess", "logging", *ON_USE}


def test_every_public_name_is_what_a_type_checker_takes_it_for():
    declared = {
        name[-1]: ".".join(name[:-1])
        for name in imported_by(ROOT / "src/toolstate/__init__.py")
        if name[0] == "toolstate"
    }
    assert sorted(declared) == ts.__all__ == dir(ts)
    for name, module in declared.items():
        assert getattr(ts, name) is getattr(sys.modules[module], name)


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
