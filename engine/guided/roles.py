"""What a tool is for, where its declaration does not say. The model is asked once for each tool."""

from itertools import pairwise
from typing import Any

from attrs import evolve

from toolstate.engine.guided.catalog import Entry, Parameter
from toolstate.engine.guided.errand import Errand
from toolstate.engine.reader.question import Schema, question, record
from toolstate.engine.reader.times import UNITS

EFFECTS = ["informs", "acts"]  # These are the answers to the question `changes`.
_OF_TEXT = ["id", "address", "person", "text", "number", *UNITS, "field", "new value"]


def with_roles(errand: Errand, tool: Entry) -> Entry:
    given = {name: errand.catalog.with_choices(p, tool) for name, p in tool.parameters.items()}
    options = {name: _possible(each, tool) for name, each in sorted(given.items())}
    roles = {name: each[0] for name, each in options.items()}
    if open := {name: {"enum": each} for name, each in options.items() if each[1:]}:
        lines = [tool.line, *(f"- {_told(given[name])}" for name in open)]
        roles |= _once(errand, tool, "roles", "\n".join(lines), record(**open))
    if not {"field", "new value"} <= set(roles.values()):  # Neither makes sense alone.
        roles |= {name: "text" for name in open if roles[name] in ("field", "new value")}
    for start, end in pairwise(given.values()):
        is_pair = all(each.layout and roles[each.name] == "text" for each in (start, end))
        # The start and the end of a booking are two values, and a write asks for each.
        if is_pair and (tool.spec.read_only or start.kind == "date"):
            text, grammar = f"{_told(start)}, {_told(end)}", record(answer={"enum": ["yes", "no"]})
            if _once(errand, tool, "range", text, grammar)["answer"] == "yes":
                roles |= {start.name: "start", end.name: "end"}
    return evolve(tool, parameters={n: evolve(p, role=roles[n]) for n, p in given.items()})


def acts(errand: Errand, tool: Entry) -> bool:
    """Where no tool is marked `read_only`, the model says which ones change something."""
    if errand.catalog.reads:
        return not tool.spec.read_only
    grammar = record(answer={"enum": EFFECTS})
    return bool(_once(errand, tool, "changes", tool.line, grammar)["answer"] == "acts")


def _told(wanted: Parameter) -> str:
    return wanted.about if wanted.description else wanted.name


def _once(errand: Errand, tool: Entry, name: str, text: str, grammar: Schema) -> Any:
    return errand.ask(evolve(question(f"guided.{name}", text, grammar), kept=tool.spec._memo))


def _possible(wanted: Parameter, tool: Entry) -> list[str]:
    if wanted.id_of or wanted.period:
        return [wanted.period or "id"]
    is_setter = len(tool.parameters) > 1 and not tool.spec.read_only
    match wanted.kind:
        case "integer" | "number":
            return ["number", "id", *UNITS]
        case "choice" if is_setter:
            return ["text", "field"]
        case "text":
            return _OF_TEXT if is_setter else _OF_TEXT[:-2]
    return ["text"]
