"""What the tools declare: their parameters, and which tool can supply which."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import datetime

from attrs import asdict, evolve, field, frozen

from toolstate.engine.guided.words import quotes, stems, terms, unquoted, words
from toolstate.engine.models.schemas import parameters_of
from toolstate.engine.reader.question import Schema
from toolstate.engine.reader.slots import Slot, fields_of, slots_of
from toolstate.states.messages import ToolSpec
from toolstate.states.values import brief

_LAYOUT = re.compile(r"\"?YYYY-MM-DD(?:([ T])HH:MM(:SS)?)?\"?", re.I)


@frozen(kw_only=True)
class Parameter(Slot):
    required: bool = True
    schema: Schema = field(factory=dict)
    layout: str = ""  # A date is written in this format.
    purpose: str = ""  # This is the summary of its tool.
    role: str = ""  # What the parameter is for, as `roles.py` names it.

    @property
    def about(self) -> str:
        return f"{self.name} ({self.description or self.purpose})"

    @property
    def is_key(self) -> bool:
        """Whether it takes something that people rarely know by heart, so that it is looked up."""
        return self.role in ("id", "address")

    @property
    def period_end(self) -> bool:
        return self.role in ("start", "end")

    def is_called(self, field: str) -> bool:
        """A `berth_code` fits `berth`, and a `pedestal_id` fits "The pedestal's id"."""
        said, own = terms(field), terms(self.name)
        is_described = said <= terms(self.about) and bool(self.description or said & own)
        is_longer = own < said and words(field)[:1] == words(self.name)[:1]
        return self.role == "id" and len(said) > 1 and (is_longer or is_described)

    def stamp(self, moment: datetime) -> str:
        return moment.strftime(self.layout or "%Y-%m-%d")


@frozen
class Entry:
    spec: ToolSpec
    summary: str
    parameters: dict[str, Parameter]
    fields: dict[str, Slot]  # The tool is declared to return these.

    @property
    def name(self) -> str:
        return self.spec.name

    @property
    def line(self) -> str:
        return f"{self.name}: {self.summary}"

    @property
    def stems(self) -> frozenset[str]:
        return stems(" ".join([self.line, *self.parameters, *self.fields]))

    @property
    def verb(self) -> str:
        """The first word of its name, which mostly says what it does."""
        return "".join(words(self.name.split(".")[-1])[:1])

    def having(self, *roles: str) -> list[Parameter]:
        return [each for each in self.parameters.values() if each.role in roles]

    def is_named(self, text: str) -> bool:
        return bool(terms(self.verb) & terms(unquoted(text)))

    def needs(self, wanted: Parameter) -> bool:
        """Some tools make every parameter optional, and then the roles say what a call needs."""
        if any(each.required for each in self.parameters.values()):
            return wanted.required
        is_first = wanted.name == next(iter(self.parameters))
        if self.spec.read_only:
            return is_first and (wanted.role == "id" or len(self.parameters) == 1)
        return is_first or wanted.role in ("field", "new value")

    def supplies(self, wanted: Parameter) -> bool:
        """Whether it declares that it returns the parameter's value."""
        kinds = [each.id_of for each in self.fields.values()]
        named = wanted.role == "id" and wanted.name in quotes(self.spec.description)
        held = any(name == wanted.name or wanted.is_called(name) for name in self.fields)
        return named or held or bool(wanted.id_of and wanted.id_of in kinds)


class Catalog:
    def __init__(self, specs: Sequence[ToolSpec]) -> None:
        self.tools = {spec.name: _entry(spec) for spec in specs}
        self.ask_user = self.tools.pop("ask_user", None)
        self.reads = [each for each in self.tools.values() if each.spec.read_only]
        self.writes = [each for each in self.tools.values() if not each.spec.read_only]
        self._tools_with = Counter(stem for each in self.tools.values() for stem in each.stems)

    def nearest(self, tools: Iterable[Entry], text: str, most: int) -> list[Entry]:
        """The tools that share the rarest words with the text, in their own order."""

        def shared(tool: Entry) -> float:
            return sum(self._tools_with[each] ** -0.5 for each in sorted(tool.stems & stems(text)))

        names = {each.name for each in sorted(tools, key=shared, reverse=True)[:most]}
        return [each for name, each in self.tools.items() if name in names]

    def kin(self, name: str, tool: Entry) -> list[Entry]:
        """The tools that have this parameter, and share another one or a word with `tool`."""
        others = tool.parameters.keys() - {name}
        having = [each for each in self.tools.values() if name in each.parameters]
        return [
            t for t in having if others & t.parameters.keys() or stems(t.name) & stems(tool.name)
        ]

    def with_choices(self, wanted: Parameter, tool: Entry) -> Parameter:
        """One tool may list the choices of a parameter that another only names."""
        namesakes = (each.parameters[wanted.name] for each in self.kin(wanted.name, tool))
        listed = (each for each in namesakes if each.choices)
        other = next(listed, None) if wanted.kind == "text" else None
        return evolve(wanted, kind="choice", choices=other.choices) if other else wanted


def _entry(spec: ToolSpec) -> Entry:
    if "guided" not in spec._memo:
        plain = parameters_of(spec)
        needed, slots = plain.get("required", ()), slots_of(plain) | slots_of(spec.parameters)
        summary = brief(" ".join(spec.description.split("\n\n")[0].split()), 300)
        parameters = {
            name: evolve(_parameter(slots[name], schema), required=name in needed, purpose=summary)
            for name, schema in plain["properties"].items()
        }
        spec._memo["guided"] = Entry(spec, summary, parameters, fields_of(spec.returns or {}))
    entry: Entry = spec._memo["guided"]
    return entry


def _parameter(slot: Slot, schema: Schema) -> Parameter:
    """A description may give a date's format, or quote the choices of a text."""
    layout = {"date": "%Y-%m-%d", "date-time": "%Y-%m-%dT%H:%M:%S"}.get(str(slot.kind), "")
    said, choices = _LAYOUT.search(slot.description), quotes(slot.description)
    if slot.kind == "text" and said:
        layout = "%Y-%m-%d" + (f"{said[1]}%H:%M" if said[1] else "") + (":%S" if said[2] else "")
        slot = evolve(slot, kind="date-time" if said[1] else "date")
    elif slot.kind == "text" and len(choices) > 1:
        slot = evolve(slot, kind="choice", choices=choices)
    # Shown a format, a small model writes a date of its own in place of the user's words.
    short = brief(_LAYOUT.sub("", slot.description.split(". ")[0]), 150).rstrip(". ")
    short = "" if (said and " " not in short) or quotes(short)[1:] else short
    fields: Schema = asdict(slot, recurse=False) | {"description": short}
    return Parameter(**fields, schema=schema, layout=layout)
