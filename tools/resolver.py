"""Putting earlier results in place of `$[n].field`."""

import functools
import re
from collections.abc import Callable, Container, Mapping, Sequence
from typing import Any

from toolstate.states.errors import BadReference, BadValue, UsageError
from toolstate.states.record import Record
from toolstate.states.references import REFERENCE, steps
from toolstate.states.values import Copier, as_text, brief, to_data
from toolstate.tools.results import placeholders


def resolve_argument_dependencies(
    arguments: Mapping[str, Any], execution_history: Sequence[Any]
) -> dict[str, Any]:
    """A copy of `arguments` with each reference replaced. Raises BadReference."""
    if not isinstance(execution_history, Sequence):
        raise UsageError(f"the history must be a list, not {brief(repr(execution_history))}")

    @functools.cache
    def entry(index: int) -> Any:
        given = execution_history[index]
        if not isinstance(given, Mapping):
            return given
        try:  # unlike an entry of ours, it may hold any object
            result = {"result": to_data(given["result"])} if "result" in given else {}
        except BadValue as error:
            raise BadReference(f"a value in entry {index} is {error}") from None
        return {
            name: given[name] for name in ("tool", "success", "error") if name in given
        } | result

    try:
        return resolve(to_data(arguments), entry, len(execution_history))
    except BadValue as error:
        raise BadReference(f"the arguments are {error}") from None


def resolve(
    arguments: dict[str, Any],
    entry: Callable[[int], Any],
    own: int,
    said: Container[str] = (),
    read: Container[str] = (),
) -> dict[str, Any]:
    """Resolve the arguments of call number `own`, given the history entry of each earlier call.

    The user has `said` some texts that look like references, and the model has `read` others in
    results. Where it may only be quoting one, nothing is put in its place.
    """
    copier = Copier()

    def fill(match: re.Match[str]) -> str:
        if match[0] in said:
            return match[0]
        if match["escape"]:
            return match[0][1:]
        if match[0] in read:
            raise _ambiguous(match)
        return as_text(copier.copy(_follow(match, entry, own)))

    def visit(value: Any, depth: int) -> Any:
        if isinstance(value, dict):
            return {key: visit(item, depth + 1) for key, item in value.items()}
        if isinstance(value, list):
            return [visit(item, depth + 1) for item in value]
        if not isinstance(value, str) or "$[" not in value:
            return value
        whole = REFERENCE.fullmatch(value)
        if whole and not whole["escape"]:
            if value in said:
                raise _ambiguous(whole)
            return copier.copy(_follow(whole, entry, own), depth)
        return REFERENCE.sub(fill, value)

    resolved: dict[str, Any] = visit(arguments, 0)
    return resolved


def _ambiguous(match: re.Match[str]) -> BadReference:
    value = f"$[{match['index']}].result{match['path']}"
    return BadReference(
        f"{brief(match[0])} also occurs as text in this conversation: write ${brief(match[0])} for "
        f"that text, or {brief(value)} for the result of the call"
    )


def _follow(match: re.Match[str], entry_of: Callable[[int], Any], own: int) -> Any:
    reference, index = brief(match[0]), int(match["index"])
    if not 0 <= index < own:
        earlier = (
            f"calls 0 to {own - 1} come" if own > 1 else f"{'call 0' if own else 'no call'} comes"
        )
        target = "this call itself" if index == own else "not an earlier call"
        raise BadReference(f"{reference}: call {index} is {target}; {earlier} before this one")
    entry = entry_of(index)
    if not isinstance(entry, Mapping | Record):
        raise BadReference(f'{reference}: entry {index} must be a dict that holds "result"')
    tool = entry.get("tool") or f"call {index}"
    if not entry.get("success", True):
        raise BadReference(f"{reference}: {tool} failed: {brief(str(entry.get('error')), 200)}")
    if "result" not in entry or (entry.get("note") and entry["result"] is None):
        raise BadReference(f"{reference}: {tool} left no result that can be used")

    value, path, walked = entry["result"], list(steps(match["path"])), ""
    if path[:1] == ["result"] and not (isinstance(value, dict) and "result" in value):
        del path[0]
    for step in path:
        if isinstance(value, dict) and step in value:
            value = value[step]
        elif isinstance(value, list) and _is_position(step, len(value)):
            value = value[int(step)]
        else:
            holder = f"{walked[1:]} in the result of {tool} holds" if walked else f"{tool} returned"
            raise BadReference(f"{reference}: {holder} {_contents(value)}")
        walked += f".{step}"
    for where, placeholder in placeholders(value):
        part = brief(where.lstrip(".")) or "it"
        raise BadReference(
            f"{reference}: {part} is only the placeholder {placeholder}; refer to the other values"
        )
    return value


def _is_position(step: str, length: int) -> bool:
    return bool(re.fullmatch(r"-?[0-9]{1,18}", step)) and -length <= int(step) < length


def _contents(value: Any) -> str:
    if isinstance(value, dict):
        return brief(", ".join(map(str, value)), 300) or "no fields"
    if isinstance(value, list):
        first = value[0] if value else None
        fields = f"; item [0] has {_contents(first)}" if isinstance(first, dict) else ""
        return f"a list of {len(value)} items{fields}"
    return f"{brief(as_text(value), 40)!r}, which has no fields"
