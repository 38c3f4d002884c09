"""From the arguments that a call was asked with to those that it runs with."""

from contextlib import suppress
from typing import Any

from toolstate.engine.core.frame import Frame
from toolstate.engine.core.offers import bound
from toolstate.states.errors import BadArguments
from toolstate.states.forms import bound_digest
from toolstate.states.progress import OpenCall, entry_of
from toolstate.states.references import spelt_in
from toolstate.tools.resolver import resolve
from toolstate.tools.tool import Tool


def resolved(frame: Frame, open: OpenCall, tool: Tool) -> dict[str, Any]:
    """The arguments with references and bound parameters filled in, and not yet mended."""
    call, arguments = open.call, open.arguments
    if call.problem:
        raise BadArguments(f"wrong arguments for {call.name}: {call.problem}")
    if arguments is not None and (open.in_doubt or (open.attempts and open.effect == "routine")):
        return arguments  # Another try of something that may have begun must be the same call.
    values = bound(frame, open, tool) if frame.parent or frame.base.workflow else {}
    if unset := [name for name, value in values.items() if value is None]:
        raise BadArguments(f"{call.name} cannot run yet, since its {unset[0]} is not known")
    stay = frame.progress.stay
    if open.by == "form" and stay.form and stay.form.bound != bound_digest(stay.began, values):
        raise BadArguments("a detail has changed since it was shown")
    if arguments is None:
        arguments = {name: value for name, value in call.arguments.items() if name not in values}
        if tool.references and open.takes_references and any(spelt_in(arguments)):
            said, read = _spelt(frame) if open.by == "model" else (set(), set())
            arguments = resolve(
                arguments, lambda at: entry_of(frame.run, at), open.index, said, read
            )
    return arguments | values


def with_defaults(tool: Tool, arguments: dict[str, Any]) -> dict[str, Any]:
    """Checked arguments as a person should see them: with all that the call would run with."""
    properties = tool.parameters.get("properties", {})
    for name, schema in properties.items():
        if name not in arguments and isinstance(schema, dict) and "default" in schema:
            with suppress(BadArguments):  # A default need not fit the parameter's own type.
                arguments = tool._check(arguments | {name: schema["default"]})
    return arguments


def _spelt(frame: Frame) -> tuple[set[str], set[str]]:
    """The texts that look like references, in what the user has said and in what tools returned."""
    position, said, read = frame.memo.get("spelt") or (0, set[str](), set[str]())
    for message in frame.run.messages[position:]:
        if message.role == "user":
            said.update(spelt_in(message.text))
        elif message.result:
            read.update(spelt_in(message.result.result))
    frame.memo["spelt"] = len(frame.run.messages), said, read
    return said, read
