"""A question to the model: its wording from `questions.toml`, and the grammar of its answer."""

import json
import tomllib
from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from typing import Any

from toolstate.engine.guided.catalog import Entry, Schema
from toolstate.engine.reader.question import Question
from toolstate.states.messages import Message

TEXT: Schema = {"type": "string", "maxLength": 200}
SHORT: Schema = {"type": "string", "maxLength": 40}


def question(name: str, text: str, grammar: Schema) -> Question:
    """The task and its examples come first and never change, so that a server can cache them."""
    wording = _wordings()[name]
    messages = [Message("system", wording["task"])]
    separators = (",", ":") if wording.get("tight") else None
    for asked, answer in wording["examples"]:
        answer = answer if isinstance(answer, dict) else {"answer": answer}
        written = json.dumps(answer, ensure_ascii=False, separators=separators)
        messages += [Message("user", asked), Message("assistant", written)]
    return Question(name, text, grammar, (*messages, Message("user", text)))


def drafted_tools(answer: Any) -> list[str]:
    """The tools of the calls in a recorded answer to any question."""
    calls = answer.get("calls", []) if isinstance(answer, dict) else ()
    return [each["name"] for each in unnumbered(calls)]


@cache
def _wordings() -> dict[str, Any]:
    return tomllib.loads(files(__package__).joinpath("questions.toml").read_text("utf-8"))


def record(**properties: Schema) -> Schema:
    """Several keys are numbered, so that they keep their order on a server that sorts them."""
    if len(properties) > 1:
        properties = {f"{n}_{key}": each for n, (key, each) in enumerate(properties.items(), 1)}
    return {"type": "object", "properties": properties, "required": list(properties)}


def unnumbered(answer: Any) -> Any:
    """An answer with the keys that `record` was given. A call's arguments were never numbered."""
    if isinstance(answer, list):
        return [unnumbered(each) for each in answer]
    if not isinstance(answer, dict):
        return answer
    fields = {key.lstrip("123456789_"): each for key, each in answer.items()}
    return {key: each if key == "arguments" else unnumbered(each) for key, each in fields.items()}


def one_of(options: Sequence[str]) -> Schema:
    return {"type": "string", "enum": list(dict.fromkeys(options))}


def several(item: Schema, most: int, least: int = 0) -> Schema:
    return {"type": "array", "items": item, "minItems": least, "maxItems": most}


def calls_of(tools: Sequence[Entry], most: int, *, loose: bool) -> Schema:
    """If `loose`, words may stand for a number that is to be looked up."""
    options = []
    for tool in tools:
        properties = {
            n: _grammar(tool.parameters[n].schema, loose) for n in sorted(tool.parameters)
        }
        needed = [name for name, each in tool.parameters.items() if each.required]
        arguments = {"type": "object", "properties": properties, "required": needed}
        options.append(record(name=one_of([tool.name]), arguments=arguments))
    return record(calls=several({"anyOf": options}, most, 1))


def _grammar(schema: Schema, loose: bool) -> Schema:
    """The part of a simplified schema that every server can enforce."""
    grammar: Schema = {key: schema[key] for key in ("type", "enum", "required") if key in schema}
    if inner := schema.get("properties"):
        grammar["properties"] = {name: _grammar(inner[name], False) for name in sorted(inner)}
    if "items" in schema:
        grammar["items"] = _grammar(schema["items"], False)
    if "anyOf" in schema:
        grammar["anyOf"] = [_grammar(each, False) for each in schema["anyOf"]]
    if loose and grammar in ({"type": "integer"}, {"type": "number"}):
        return {"anyOf": [grammar, {"type": "string"}]}
    return grammar
