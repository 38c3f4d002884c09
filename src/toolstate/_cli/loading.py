"""Finding tools, engines and workflows in the user's Python files."""

import importlib
import importlib.util
import inspect
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any

import click

import toolstate as ts
from toolstate.diagrams.text import visible
from toolstate.states.errors import UsageError


def tools_in(path: Path) -> list["ts.Tool"]:
    """The file's public Tools, or if it has none the public functions that it defines."""
    module = _import_file(path)
    names = getattr(module, "__all__", [name for name in vars(module) if not name.startswith("_")])
    public = [value for name, value in vars(module).items() if name in names]
    tools = [value for value in public if isinstance(value, ts.Tool)]
    plain = [
        each for each in public if inspect.isroutine(each) and inspect.getmodule(each) is module
    ]
    # Beside Tools, a plain function is often a helper, which the model must not be able to call.
    parts = [part for tool in tools for part in (tool.fn, tool.guard, tool.approval)]
    if tools and (left_out := [each.__name__ for each in plain if each not in parts]):
        click.echo(
            visible(
                f"{path} has Tools, so these plain functions are left out: {', '.join(left_out)}. "
                "Mark each with @ts.tool, or begin its name with _ if it is no tool."
            ),
            err=True,
        )
    found: list[Callable[..., Any]] = [*(tools or plain)]
    if not found:
        raise UsageError(f"{path} has no tools: define a public function in it, or a ts.tool")
    try:
        return list(ts.ToolRegistry(list(dict.fromkeys(found))))
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from None


def engine_or_workflow_at(address: str) -> "ts.Engine | ts.Workflow":
    source, module, name = _split(address, "--engine")
    found, kinds = getattr(module, name, None), (ts.Engine, ts.Workflow)
    if not isinstance(found, kinds):
        known = [key for key, value in vars(module).items() if isinstance(value, kinds)]
        raise UsageError(
            f"{source} has no Engine or Workflow named {name}; it has {', '.join(known) or 'none'}"
        )
    return found


def engine_at(address: str) -> "ts.Engine":
    if isinstance(found := engine_or_workflow_at(address), ts.Workflow):
        raise UsageError(f"{address} is a Workflow: name an Engine that has it")
    return found


def object_at(address: str, flag: str) -> Any:
    source, module, name = _split(address, flag)
    if not hasattr(module, name):
        raise UsageError(f"{source} has nothing named {name}")
    return getattr(module, name)


def deps_at(address: str | None, metadata: dict[str, Any]) -> Any:
    found = None if address is None else object_at(address, "--deps")
    return found(metadata) if inspect.isroutine(found) else found


def _split(address: str, flag: str) -> tuple[str, ModuleType, str]:
    source, _, name = address.rpartition(":")
    if not source or not name:
        raise UsageError(f"{flag} takes module:name or FILE.py:name, not {address!r}")
    if not source.lower().endswith(".py"):
        return source, _import_module(source), name
    return source, _import_file(Path(source)), name


def _loaded(path: Path) -> ModuleType | None:
    """A file runs once, however many flags name it, so that they all share its objects."""
    for module in [*sys.modules.values()]:
        file = getattr(module, "__file__", None)
        if isinstance(file, str) and file.endswith(path.name) and Path(file).resolve() == path:
            return module
    return None


def _import_module(name: str) -> ModuleType:
    sys.path.insert(0, str(Path.cwd()))
    with _importing(name):
        return _loaded(Path(f"{name}.py").resolve()) or importlib.import_module(name)


def _import_file(path: Path) -> ModuleType:
    if loaded := _loaded(path.resolve()):
        return loaded
    # The file may import its neighbours, but a neighbour or the file itself, if it is named like a
    # library (mcp.py), must not take that library's place.
    sys.path.append(str(path.resolve().parent))
    name = f"_toolstate_file_{len(sys.modules)}"
    loader = SourceFileLoader(name, str(path.absolute()))
    spec = importlib.util.spec_from_loader(name, loader)
    if spec is None or path.suffix.lower() != ".py":
        raise UsageError(f"{path} is not a Python file: its name must end in .py")
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    with _importing(str(path)):
        loader.exec_module(module)
    return module


@contextmanager
def _importing(source: str) -> Iterator[None]:
    """Whatever the user's code raises as it is imported becomes one line that says where."""
    # Python would take cached bytecode for a file that was edited within the same second.
    sys.dont_write_bytecode = True
    try:
        yield
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [
            f"{Path(f.filename).name}, line {f.lineno}" for f in frames if f.name == "<module>"
        ]
        where = f" ({lines[-1]})" if lines else ""
        raise UsageError(f"cannot load {source}: {type(error).__name__}: {error}{where}") from None
