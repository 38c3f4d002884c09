"""The flags that describe an engine, which several commands share."""

import functools
import shlex
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
from attrs import astuple, evolve, fields_dict, frozen

import toolstate as ts
from toolstate._cli.asking import user_name
from toolstate._cli.loading import engine_or_workflow_at, tools_in

EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
NEW_FILE = click.Path(dir_okay=False, path_type=Path)

quiet_option = click.option("--quiet", "-q", is_flag=True, help="Show no progress.")
by_option = click.option(
    "--by",
    metavar="NAME",
    default=user_name,
    help="Who decides, for the record.  [default: your login name]",
)
deps_option = click.option(
    "--deps", metavar="MODULE:NAME", help="The run's deps, or a function of its metadata for them."
)

_OPTIONS = (
    click.option("--model", metavar="NAME", help="An Ollama model, such as granite3.3:2b."),
    click.option("--host", metavar="URL", help="The Ollama server.  [default: OLLAMA_HOST]"),
    click.option(
        "--tools",
        type=EXISTING_FILE,
        metavar="FILE.py",
        multiple=True,
        help="Use this file's Tools, or else its public functions. Repeatable.",
    ),
    click.option(
        "--engine",
        "--workflow",
        metavar="MODULE:NAME",
        help="An Engine in place of --model, --host and --tools, or a Workflow beside them.",
    ),
    click.option(
        "--mcp",
        metavar="COMMAND|URL",
        multiple=True,
        help="Add the tools of an MCP server. Repeatable.",
    ),
    click.option("--system", metavar="TEXT", help="The system prompt."),
    click.option(
        "--guided/--no-guided",
        default=None,
        help="Constrain a small model to valid plans.  [default: if it has no tool support]",
    ),
    click.option(
        "--max-iterations",
        type=click.IntRange(min=1),
        metavar="N",
        help="How many replies a turn may use.",
    ),
    click.option(
        "--write-retries/--no-write-retries",
        default=None,
        help="Try a write again when it may have taken effect.  [default: off]",
    ),
)


@frozen(kw_only=True)
class EngineFlags:
    model: str | None
    host: str | None
    tools: tuple[Path, ...]
    engine: str | None
    mcp: tuple[str, ...]
    system: str | None
    guided: bool | None
    max_iterations: int | None
    write_retries: bool | None

    @property
    def any_given(self) -> bool:
        return any(value not in (None, ()) for value in astuple(self, recurse=False))

    def build(
        self, *, model: str | None = None, system: str | None = None, needs_model: bool = True
    ) -> "ts.Engine":
        """`model` and `system` stand in for flags that were left out, but not for an Engine."""
        named = None if self.engine is None else engine_or_workflow_at(self.engine)
        if isinstance(named, ts.Engine):
            if self.model or self.host or self.tools:
                raise click.UsageError("An Engine takes the place of --model, --host and --tools.")
            engine = named
        elif (name := self.model or model) or not needs_model:
            tools = [tool for path in self.tools for tool in tools_in(path)]
            if named:  # One file may hold both a workflow and its tools.
                tools = [t for t in tools if not any(t.name in p.tools for p in named.phases)]
            served = ts.Ollama(name, host=self.host) if name else None
            engine = ts.Engine(served, tools, system=system, workflow=named)
        elif named:
            raise click.UsageError("A Workflow needs a model: give --model NAME too.")
        else:
            raise click.UsageError("Give --model NAME, or --engine MODULE:NAME.")

        changes: dict[str, Any] = {"system": self.system, "guided": self.guided}
        if self.max_iterations:
            changes["limits"] = evolve(engine.limits, max_iterations=self.max_iterations)
        if self.write_retries is not None:
            changes["retry"] = evolve(engine.retry, writes=self.write_retries)
        if self.mcp:
            changes["tools"] = [*engine.tools, *(t for server in self.mcp for t in _served(server))]
        changes = {name: value for name, value in changes.items() if value is not None}
        return engine.replace(**changes) if changes else engine


def engine_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the options above, gathered in its first parameter."""

    @functools.wraps(command)
    def gathering(**options: Any) -> None:
        flags = EngineFlags(**{name: options.pop(name) for name in fields_dict(EngineFlags)})
        command(flags, **options)

    decorated: Callable[..., None] = gathering
    for option in reversed(_OPTIONS):
        decorated = option(decorated)
    return decorated


def _served(server: str) -> list["ts.Tool"]:
    """The tools of an MCP server, which stays connected until the command ends."""
    try:
        target = server if server.startswith(("http://", "https://")) else shlex.split(server)
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint="--mcp") from None
    return list(click.get_current_context().with_resource(ts.mcp(target)))
