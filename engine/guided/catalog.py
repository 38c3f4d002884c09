"""What the declarations of the tools say: their parameters, and which tool can supply which."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any

from attrs import evolve, frozen

from toolstate.engine.guided.words import quotes, stems, words
from toolstate.engine.models.schemas import parameters_of, simplified
from toolstate.states.messages import ToolSpec
from toolstate.states.values import as_text, brief

Schema = dict[str, Any]


@frozen
class Parameter:
    name: str
    schema: Schema
    required: bool
    tool: str
    purpose: str  # The summary of the parameter's tool.
    default: Any = None

    @property
    def description(self) -> str:
        return " ".join(str(self.schema.get("description", "")).split())

    @property
    def about(self) -> str:
        return f"{self.name} ({brief(self.description or self.purpose, 200).rstrip('.')})"

    @property
    def is_id(self) -> bool:
        return (
            bool({"id", "ids"} & {*words(f"{self.name} {self.description}")}) and not self.choices
        )

    @property
    def is_number(self) -> bool:
        return self.schema.get("type") in ("integer", "number")

    @property
    def is_date(self) -> bool:
        return bool(re.search(r"YYYY-MM-DD|format: date", self.description, re.I))

    @property
    def has_time(self) -> bool:
        return bool(re.search(r"HH:MM|format: date-time", self.description, re.I))

    @property
    def choices(self) -> list[Any]:
        """An enum's, or those that the description quotes, which may be only examples."""
        quoted = quotes(self.description)
        return list(self.schema.get("enum") or (quoted if len(quoted) > 1 else []))

    @property
    def item(self) -> "Parameter":
        items = _without_null(self.schema.get("items", {}))
        return evolve(self, schema={"description": self.description} | items)


@frozen
class Entry:
    spec: ToolSpec
    summary: str
    parameters: dict[str, Parameter]
    fields: list[str]  # The tool is declared to return these.

    @property
    def name(self) -> str:
        return self.spec.name

    @property
    def line(self) -> str:
        return f"{self.name}: {self.summary}"

    @property
    def stems(self) -> frozenset[str]:
        options = [str(p.item.schema.get("enum", p.choices)) for p in self.parameters.values()]
        return stems(" ".join([self.line, *self.parameters, *self.fields, *options]))

    @property
    def needs(self) -> list[Parameter]:
        """With no required parameter, the first stands for what the call is about."""
        every = list(self.parameters.values())
        return [each for each in every if each.required] or every[:1]

    @property
    def thing(self) -> list[str]:
        """The last word of its name, which tools for the same records tend to share."""
        return words(self.name)[-1:]

    @property
    def takes_id(self) -> bool:
        return any(each.is_id for each in self.parameters.values())

    @property
    def is_search(self) -> bool:
        return len(self.parameters) > 1 and not (self.needs[0].required or self.needs[0].is_id)

    @property
    def period(self) -> tuple[Parameter, ...]:
        """Two dates in a row with a word in common, such as `time_min` and `time_max`."""
        for start, end in pairwise(self.parameters.values()):
            if start.is_date and end.is_date and stems(start.name) & stems(end.name):
                return start, end
        return ()

    @property
    def signature(self) -> str:
        """The parameters stand in the order in which the grammar has the model write them."""
        lines = [
            f"  {name}{'' if each.required else '?'}: {_type(each.schema)} {each.description}"
            for name, each in sorted(
                self.parameters.items(), key=lambda p: (not p[1].required, p[0])
            )
        ]
        return "\n".join([self.line, *(brief(line.rstrip(), 400) for line in lines)])


class Catalog:
    def __init__(self, specs: Sequence[ToolSpec]) -> None:
        self.tools = {spec.name: _entry(spec) for spec in specs}
        self.ask_user = self.tools.pop("ask_user", None)
        self.reads = [each for each in self.tools.values() if each.spec.read_only]
        self.writes = [each for each in self.tools.values() if not each.spec.read_only]
        self.searches = [each for each in self.reads if each.is_search]
        self._tools_with = Counter(stem for each in self.tools.values() for stem in each.stems)
        self._described: dict[str, set[str]] = defaultdict(set)
        for parameter in (p for each in self.tools.values() for p in each.parameters.values()):
            self._described[parameter.name] |= stems(parameter.description)

    def overlap(self, one: frozenset[str], other: frozenset[str]) -> float:
        """A word counts for less the more tools have it."""
        return sum(max(self._tools_with[stem], 1) ** -0.5 for stem in sorted(one & other))

    def ranked(self, tools: Iterable[Entry], text: str) -> list[Entry]:
        return sorted(tools, key=lambda each: -self.overlap(each.stems, stems(text)))

    def fit(self, wanted: Parameter, text: str) -> float:
        """How well a field's name, or a sentence about a tool, promises a value for `wanted`."""
        told = stems(wanted.description or ("" if wanted.is_id else wanted.purpose))
        told |= set() if wanted.description else self._described[wanted.name]
        return 2 * self.overlap(stems(wanted.name), stems(text)) + self.overlap(told, stems(text))

    def is_supplied(self, wanted: Parameter) -> bool:
        others = [each for each in self.reads if wanted.name not in each.parameters]
        return any(self.fit(wanted, " ".join(each.stems)) for each in others)

    def sources(self, wanted: Parameter, request: str) -> list[Entry]:
        """The lookups that may supply `wanted`, the likeliest first."""

        def promise(tool: Entry) -> float:
            fields = max((self.fit(wanted, each) for each in tool.fields), default=0)
            named = wanted.is_id and wanted.name in [*tool.fields, *quotes(tool.spec.description)]
            told = 2 * self.fit(wanted, tool.name) + self.fit(wanted, tool.summary)
            score = 20 * named + 3 * fields + told + self.overlap(tool.stems, stems(request)) / 4
            return score / 4 if tool.is_search and not wanted.is_id else score

        scored = [(promise(t), t) for t in self.reads if wanted.name not in t.parameters]
        scored.sort(key=lambda each: -each[0])
        return [tool for score, tool in scored if not wanted.is_id or score >= scored[0][0] * 0.7]

    def namesake(self, name: str, tool: Entry) -> Parameter | None:
        """The fullest declaration of a parameter among the tools that deal with the same things."""
        others = [each for each in self.tools.values() if name in each.parameters]

        def nearness(other: Entry) -> tuple[bool, int]:
            shared = other.parameters.keys() & tool.parameters.keys() - {name}
            near = len(shared) + len(stems(other.name) & stems(tool.name))
            return bool(near and other.parameters[name].choices), near

        return max(others, key=nearness).parameters[name] if others else None

    def choices(self, name: str, tool: Entry) -> list[str]:
        wanted = tool.parameters[name]
        listed = wanted.choices or (self.namesake(name, tool) or wanted).choices
        return [each for each in listed if isinstance(each, str)]

    def setter(self, tool: Entry) -> tuple[str, str]:
        """The last two of `update(id, field, value)`. Its fields are parameters of other tools."""
        for field, value in pairwise(tool.parameters):
            if sum(bool(self.namesake(each, tool)) for each in self.choices(field, tool)) > 1:
                return field, value
        return "", ""


def _entry(spec: ToolSpec) -> Entry:
    if "guided" not in spec._memo:
        schema = parameters_of(spec)
        summary = brief(" ".join(spec.description.split("\n\n")[0].split()), 300)
        needed = schema.get("required", ())
        declared = spec.parameters.get("properties", {}).items()
        defaults = {name: each.get("default") for name, each in declared if isinstance(each, dict)}
        parameters = {
            name: Parameter(
                name, _without_null(each), name in needed, spec.name, summary, defaults.get(name)
            )
            for name, each in schema["properties"].items()
        }
        returns = _without_null(simplified(spec.returns or {}))
        fields = list(returns.get("items", returns).get("properties", ()))
        spec._memo["guided"] = Entry(spec, summary, parameters, fields)
    entry: Entry = spec._memo["guided"]
    return entry


def _without_null(schema: Schema) -> Schema:
    options = [each for each in schema.get("anyOf", ()) if each.get("type") != "null"]
    rest = {key: value for key, value in schema.items() if key != "anyOf"}
    return options[0] | rest if len(options) == 1 else schema


def _type(schema: Schema) -> str:
    if "enum" in schema:
        return "|".join(map(as_text, schema["enum"]))
    if "items" in schema:
        return f"list of {_type(schema['items'])}"
    if inner := schema.get("properties"):
        return "{" + ", ".join(f"{name}: {_type(inner[name])}" for name in sorted(inner)) + "}"
    return "|".join(map(_type, schema.get("anyOf", ()))) or as_text(schema.get("type", "string"))
