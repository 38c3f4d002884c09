"""What the declarations of the tools tell: what each is about, and which can feed which."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from attrs import frozen

from toolstate.engine.guided.words import (
    ACTING,
    ASKING,
    MONEY,
    split,
    stem,
    stems,
    topics,
    word_set,
)
from toolstate.engine.models.schemas import simplified
from toolstate.states.messages import ToolSpec

ANY_KEY = stems("id code number ref key")
KEYS = ANY_KEY | stems("serial email phone sku iban isbn username handle address plate badge vin")
_BARE_KEY = ANY_KEY | stems("confirmation")
_VAGUE = ANY_KEY | stems("to recipient target address contact")
_PROSE = stems("""
    text body message subject title note reason description comment content summary problem query
""")
_SETTING = stems("set adjust add increase decrease raise lower")
_RECORD = stems("details info information record status")
_DATES = stems("date yyyy datetime")
# How a docstring of one line says what its first parameter is: "Close a ticket by its id".
_KEY_PHRASE = re.compile(
    r"\b(?:by|from|given|under|using|with|for|of) (?:[\w']+ ){0,2}?"
    r"((?:\w+ )?(?:id|number|code|reference|key|username)\b[\w ]{0,6})(?:\.|$)"
)
_INFORMING = ASKING | word_set("""
    analyses analyzes assess classify forecast gives how locate obtain recommend returns simulate
    suggest tells track what whether
""")
_PREAMBLE = word_set("a an and can function is that the this to tool use used will")
_ARITHMETIC = word_set("add average divide multiply power product sqrt square subtract sum")
_HOLDINGS = MONEY | stems("account balance funds credit points stock")


@frozen
class Parameter:
    name: str
    schema: dict[str, Any]
    kind: str  # the JSON type of the value, or of its items
    many: bool
    required: bool
    words: frozenset[str]  # from its name and description
    context: frozenset[str]  # from its tool, if its own words are vague
    declared_key: bool

    @property
    def is_prose(self) -> bool:
        return self.kind == "string" and not self.declared_key and bool(stems(self.name) & _PROSE)

    @property
    def is_date(self) -> bool:
        return self.kind == "string" and not self.options and bool(self.words & _DATES)

    @property
    def takes_a_day(self) -> bool:
        return self.is_date or bool(stems(self.name) & stems("day weekday"))

    @property
    def options(self) -> list[Any]:
        return list((self.schema.get("items", {}) if self.many else self.schema).get("enum", ()))


@frozen(eq=False)
class Entry:
    spec: ToolSpec
    parameters: dict[str, Parameter]
    fields: list[tuple[str, str]] | None  # the path and JSON type of each thing that it returns
    acts: bool  # whether a call may change something
    verbs: frozenset[str]
    vocabulary: dict[str, int]  # the stronger a word points at this tool, the higher

    @property
    def name(self) -> str:
        return self.spec.name

    def relevance(self, topics: Iterable[str]) -> int:
        return sum(self.vocabulary.get(word, 0) for word in topics)


class Catalog:
    def __init__(self, specs: Sequence[ToolSpec]) -> None:
        declared = any(spec.read_only for spec in specs)
        for spec in specs:
            if ("entry", declared) not in spec._memo:
                spec._memo["entry", declared] = _entry(spec, declared)
        self.entries: dict[str, Entry] = {s.name: s._memo["entry", declared] for s in specs}
        self.lookups = [entry for entry in self.entries.values() if entry.spec.read_only]
        self.writes = [entry for entry in self.entries.values() if entry.acts]
        parameters = (p for entry in self.entries.values() for p in entry.parameters.values())
        self.keys = [each for each in parameters if each.declared_key]
        self.vocabulary = frozenset[str]().union(*(e.vocabulary for e in self.entries.values()))
        self.lookup_words = frozenset[str]().union(*(e.vocabulary for e in self.lookups))
        self.verbs = frozenset[str]().union(*(entry.verbs for entry in self.writes))
        # The things that go by a number: `room`, if there is a get_room(number: int).
        self._numbered = {
            stems(each.name) - ANY_KEY or topics(entry.name) - _RECORD
            for entry in self.lookups
            for each in entry.parameters.values()
            if each.declared_key and each.kind == "integer"
        } - {frozenset()}

    def sources(self, tool: Entry, wanted: Parameter) -> list[tuple[float, Entry]]:
        """The read-only tools that may return a value for `wanted`, each with its likelihood."""
        others = [each for each in self.lookups if each is not tool and not _takes(each, wanted)]
        return [(supply(each, wanted), each) for each in others]

    def is_claimed(self, path: str, source: Entry) -> bool:
        """Whether some tool plainly takes this field, which tells what kind of key it is."""
        return any(match(each, path, source) >= 2 for each in self.keys)

    def takes_a_name(self, tool: Entry) -> bool:
        texts = [p for p in tool.parameters.values() if p.kind == "string" and not p.options]
        return any(not self.is_key(tool, each) and not each.takes_a_day for each in texts)

    def is_key(self, tool: Entry, wanted: Parameter) -> bool:
        """Whether the parameter takes an identifier, and not a name that a person would say."""
        if wanted.declared_key or wanted.options or wanted.is_prose:
            return wanted.declared_key
        return self._numbers_a_thing(tool, wanted) or self._is_fed_a_key(tool, wanted)

    def _numbers_a_thing(self, tool: Entry, wanted: Parameter) -> bool:
        """As in close_bay(bay: int), where a lookup takes a bay's number or finds someone's bay."""
        if wanted.kind != "integer" or wanted.name.endswith("s"):
            return False
        name, first = stems(wanted.name), next(iter(tool.parameters))
        aimed_at = wanted.name == first and name <= stems(tool.name) and not tool.verbs & _SETTING
        return name in self._numbered or (
            aimed_at and any(fit >= 3 and e.parameters for fit, e in self.sources(tool, wanted))
        )

    def _is_fed_a_key(self, tool: Entry, wanted: Parameter) -> bool:
        if "name" in split(f"{wanted.schema.get('description', '')} {tool.spec.description}"):
            return False
        return any(
            stems(path) & ANY_KEY and kind == wanted.kind and match(wanted, path, source) >= 2
            for _, source in self.sources(tool, wanted)
            for path, kind in source.fields or ()
        )


def supply(source: Entry, wanted: Parameter) -> float:
    """How likely a tool is to return a value for `wanted`, going by its declaration."""
    if source.fields is not None:
        fitting = [path for path, kind in source.fields if can_be(kind, wanted)]
        return max((match(wanted, path, source) for path in fitting), default=0)
    inputs = frozenset[str]().union(*(each.words for each in source.parameters.values()))
    own = wanted.words | wanted.context & KEYS
    named = (topics(source.name) & own) - ANY_KEY
    described = (topics(source.spec.description) & own) - inputs - ANY_KEY
    hinted = topics(source.spec.description) & (wanted.context - inputs | own & ANY_KEY - inputs)
    return 1.5 * bool(named) + 1.5 * bool(described) + 0.5 * bool(hinted)


def match(wanted: Parameter, path: str, source: Entry) -> float:
    """How well a field of a tool's result answers to a parameter. An empty path is the whole."""
    last = stems(path.rpartition(".")[2]) or topics(f"{source.name} {source.spec.description}")
    own, telling = stems(wanted.name) - _VAGUE, wanted.words - ANY_KEY
    if last <= _BARE_KEY:  # a bare `id` is the id of what holds it, or of what the tool finds
        holder = stems(path) - last or topics(source.name) or topics(source.spec.description)
        score = 2.5 * bool(holder & telling) or 1.0 * bool(holder & wanted.context)
        if not score and not stems(path) - last:
            inputs = frozenset[str]().union(*(each.words for each in source.parameters.values()))
            score = 2.0 * bool((topics(source.spec.description) - inputs) & telling)
    else:
        score = 3.0 * bool(last & own) or 2.5 * bool(last & telling)
        score = score or 2.0 * bool(last & wanted.context - ANY_KEY)
        score = score or 1.0 * bool(last & MONEY and wanted.words & MONEY)
        if wanted.declared_key and (last - wanted.words - wanted.context - KEYS):
            score /= 2  # `order_date` is no `order_id`
    same_key = last & KEYS & (wanted.words | wanted.context)
    return score and score + 0.25 * bool(last & KEYS and wanted.declared_key) + 0.5 * bool(same_key)


def can_be(kind: str, wanted: Parameter) -> bool:
    if wanted.declared_key:
        return kind in ("string", "integer")
    return kind == wanted.kind or {kind, wanted.kind} == {"integer", "number"}


def _takes(source: Entry, wanted: Parameter) -> bool:
    """A tool that needs the value cannot be where it comes from."""
    return any(
        each.required and each.name == wanted.name and each.words - _VAGUE
        for each in source.parameters.values()
    )


def _entry(spec: ToolSpec, reads_declared: bool) -> Entry:
    schema = simplified(spec.parameters)
    parameters: dict[str, Parameter] = {}
    for name, each in schema.get("properties", {}).items():
        required = name in schema.get("required", ())
        parameters[name] = _parameter(spec, name, _without_null(each), required, not parameters)
    fields = list(_fields(simplified(spec.returns), "")) if spec.returns else []
    typed = bool(fields) and all(kind not in ("", "object") for _, kind in fields)

    weighted = [
        (1, " ".join(f"{p.name} {p.schema.get('description', '')}" for p in parameters.values())),
        (1, " ".join(str(option) for p in parameters.values() for option in p.options)),
        (2, " ".join([spec.description, *(path for path, _ in fields)])),
        (3, spec.name),
    ]
    vocabulary = {word: weight for weight, text in weighted for word in topics(text)}
    opening = [*split(spec.description)[:1], *split(spec.name)]
    # Where nothing is declared read-only, a tool's verb is the only sign of what it does.
    acts = not spec.read_only and (reads_declared or not _informs(spec, parameters))
    verbs = frozenset(map(stem, opening[:1] + split(spec.name.rpartition(".")[2])[:1]))
    return Entry(spec, parameters, fields if typed else None, acts, verbs, vocabulary)


def _informs(spec: ToolSpec, parameters: dict[str, Parameter]) -> bool:
    described = [word for word in split(spec.description) if word not in _PREAMBLE][:1]
    named = split(spec.name.rpartition(".")[2])
    leading = described + named[:1]
    numeric = all(p.kind in ("integer", "number") for p in parameters.values())
    if numeric and _ARITHMETIC & {*described, *named}:
        return not any(p.declared_key or p.words & _HOLDINGS for p in parameters.values())
    plain = {re.sub(r"(?<=ch)es$|s$", "", re.sub("ies$", "y", word)) for word in leading}
    return bool(_INFORMING & {*leading, *plain}) and not ACTING.intersection(leading)


def _parameter(
    spec: ToolSpec, name: str, schema: dict[str, Any], required: bool, first: bool
) -> Parameter:
    many = _kind(schema) == "array"
    item = _without_null(schema.get("items", {})) if many else schema
    # An example or a default in brackets is no part of what the parameter is.
    described = (str(schema.get("description", "")) or _aside(spec, name)).partition("(")[0]
    words, about = stems(name) | stems(described), topics(f"{spec.name} {spec.description}")
    vague = len(name) > 1 and stems(name) <= _VAGUE and not (words & KEYS) - _VAGUE
    context = about if vague and "name" not in split(spec.description) else frozenset()
    if first and not described and not stems(name) & _PROSE and "name" not in split(name):
        words |= stems(" ".join(_KEY_PHRASE.findall(spec.description.lower())[-1:]))
    if "format: date" in str(schema.get("description")):
        words |= stems("date")
    plain = _kind(item) in ("string", "integer") and "enum" not in item and "format" not in item
    named_key = stems(name) & KEYS and not stems(name) & _PROSE - stems("message")
    described_key = words & KEYS and not stems(name) & _PROSE and "name" not in split(described)
    key = plain and bool(named_key or described_key or context & KEYS)
    return Parameter(name, schema, _kind(item), many, required, words, context, key)


def _aside(spec: ToolSpec, name: str) -> str:
    """What the tool's own description says of a parameter: "`slot` is the code of the class"."""
    pattern = rf"(?:[.;:,] |\n)`?{re.escape(name)}`?(?::| is| must be| should be| takes) ([^.;\n]+)"
    return "".join(re.findall(pattern, spec.description)[:1])


def _without_null(schema: dict[str, Any]) -> dict[str, Any]:
    branches = [each for each in schema.get("anyOf", ()) if each.get("type") != "null"]
    if len(branches) != 1:
        return schema
    return {**branches[0], **{key: schema[key] for key in schema if key != "anyOf"}}


def _kind(schema: dict[str, Any]) -> str:
    kinds = schema.get("type", "")
    return kinds if isinstance(kinds, str) else next((k for k in kinds if k != "null"), "")


def _fields(schema: dict[str, Any], path: str) -> Iterator[tuple[str, str]]:
    schema = _without_null(schema)
    if _kind(schema) == "array":
        yield from _fields(schema.get("items", {}), path)
    elif schema.get("properties"):
        for name, inner in schema["properties"].items():
            yield from _fields(inner, f"{path}.{name}".lstrip("."))
    else:
        yield path, _kind(schema)
