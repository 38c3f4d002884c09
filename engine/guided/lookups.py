"""From the user's words to a value that only a tool knows."""

from collections.abc import Sequence
from contextlib import suppress

from attrs import evolve

from toolstate.engine.guided.catalog import Entry, Parameter
from toolstate.engine.guided.errand import Doubt, Errand, NotFound
from toolstate.engine.guided.roles import with_roles
from toolstate.engine.guided.runner import rows
from toolstate.engine.guided.searching import (
    Description,
    Given,
    bounds,
    invoke,
    placed,
    probe,
    selected,
    which_field,
)
from toolstate.engine.guided.values import Row, by_field
from toolstate.engine.guided.words import codes, found, is_address, is_name, label, stems, terms
from toolstate.engine.reader.reader import is_code
from toolstate.states import plans as p

MOST_LISTED = 24  # The model is shown this many tools at once.
_LONGEST_CHAIN = 4


def source(errand: Errand, wanted: str, tools: Sequence[Entry]) -> Entry:
    """The model's choice among `tools`."""
    among = {each.name: each for each in errand.catalog.nearest(tools, wanted, MOST_LISTED)}
    lines = [
        f"{t.line} Gives {', '.join(t.fields)}." if any(t.fields) else t.line
        for t in among.values()
    ]
    return among[errand.choose("source", "\n".join([*lines, f"Wanted: {wanted}"]), among)]


def look_up(
    errand: Errand,
    wanted: Parameter,
    described: Description,
    chain: Sequence[str],
    words: str = "",
    among: Sequence[Entry] | None = None,
) -> p.Column:
    """The field that gives `wanted`. `chain` names the tools that are waiting for it."""
    tools = [t for t in (errand.catalog.reads if among is None else among) if t.name not in chain]
    tools = [t for t in tools if not _takes(t, wanted)] if len(chain) <= _LONGEST_CHAIN else []
    tools = [each for each in tools if not _lacks_a_choice(each, errand.request)]
    tools = [each for each in tools if each.supplies(wanted)] or tools
    if not tools:
        raise NotFound(f"I could not find a value for {wanted.name}", wanted)
    # For one name, the only tool that takes one value and speaks of what is wanted needs no choice.
    topic = {stem for stem in stems(f"{wanted.about} {wanted.purpose}") if len(stem) > 3}
    direct = [each for each in tools if len(each.parameters) == 1 and topic & each.stems]
    is_plain = described == Description(described.marks[:1]) and len(direct) == 1
    asked = f"{wanted.about} of {words or ', '.join(described.marks)}"
    tool = direct[0] if is_plain else source(errand, asked, tools)
    node = records(errand, tool, described, chain)
    # The model may list a word such as "my". Since "li" may be a name, a write is then shown first.
    slight = [m for m in described.marks if len(m) < 3 and m.isalpha() and m.islower()]
    if slight and not rows(errand, node) and (described.period or described.marks[len(slight) :]):
        errand.unchecked += slight
        marks = tuple(each for each in described.marks if each not in slight)
        node = records(errand, tool, evolve(described, marks=marks), chain)
    if not (hits := rows(errand, node)):
        raise NotFound(f"{tool.name} found nothing that fits", wanted)
    field = column(errand, wanted, hits, tool)
    if described.which not in ("most", "fewest"):
        return p.Column(node, field)
    which: p.Which = "most" if described.which == "most" else "fewest"
    return p.Column(p.Pick(p.Total(node, "count", field), which, "total"), "of")


def stand_in(errand: Errand, wanted: Parameter, said: str, tool: Entry) -> p.Column | None:
    """The address for words that name nobody. "Us" may mean the one person of an earlier action,
    and a record's name may mean its owner. Either is a guess, so the write is shown first."""
    nodes = errand.people if said.islower() else []
    searches = [each for each in errand.catalog.reads if len(each.parameters) > 1]
    with suppress(NotFound):
        if not said.islower() and is_name(said, errand.text):
            nodes = [
                look_up(errand, wanted, Description((said,)), [tool.name], errand.text, searches)
            ]
    if len(addresses := {row[0].text for each in nodes for row in rows(errand, each)}) != 1:
        return None
    errand.doubts.append(f'I took "{said}" to mean {addresses.pop()}.')
    return nodes[0]


def records(errand: Errand, tool: Entry, wanted: Description, chain: Sequence[str]) -> p.Node:
    tool, chain = with_roles(errand, tool), [*chain, tool.name]
    given: Given = bounds(errand, tool, wanted.period)
    is_keyed = any(each.required for each in tool.parameters.values())
    if is_keyed and not any(mark[0].isupper() or codes(mark) for mark in wanted.marks):
        wanted = evolve(wanted, marks=(*wanted.names, *wanted.marks))
        if borrowed := [each for each in wanted.names if not found(each, errand.text)]:
            errand.doubts.append(f"I took the record to be that of {' and '.join(borrowed)}.")
    inner = Description(wanted.marks)
    for key in filter(tool.needs, tool.having("id", "address", "number")):
        said = [code for mark in wanted.marks for code in codes(mark)]
        said = [code for code in said if is_labelled(errand, key, code) is not False]
        if said and not (key.kind == "integer" and not said[0].isdigit()):
            given[key.name] = quoted(key, said[0])
        else:
            given[key.name] = look_up(errand, key, inner, chain)
    taken = {each.get("words") for node in given.values() for each in p.parts(node)}
    choices = [str(choice) for each in tool.parameters.values() for choice in each.choices]
    missed = [c for c in choices if not any(found(c, mark) for mark in wanted.marks)]
    marks = [*wanted.marks, *filter(None, (found(choice, wanted.rest) for choice in missed))]
    left = [mark for mark in marks if not taken & {mark, *codes(mark)}]
    given = placed(errand, tool, given, left)
    # A tool that finds nothing by the user's words may want what they lead to, such as an address.
    lost = [m for m in left if all(each.get("words") != m for each in given.values())][:1]
    places = [each for each in tool.having("address") if each.name not in given]
    if len(tool.parameters) == 1 and tool.having("person") and not probe(errand, tool, given):
        lost, places = left[:1], tool.having("person")
    direct = [each for each in errand.catalog.reads if len(each.parameters) == 1]
    for place in places[: len(lost)]:
        with suppress(Doubt):
            node = look_up(errand, place, Description((*lost,)), chain, among=direct)
            if probe(errand, tool, given | {place.name: node}):
                given[place.name], left = node, [m for m in left if m not in lost]
    if lacking := [n for n, each in tool.parameters.items() if each.required and n not in given]:
        raise NotFound(f"I could not find a value for {lacking[0]}")
    if tool.parameters and not given and wanted.which in ("one", "all") and not wanted.marks:
        raise Doubt("I could not tell which ones you mean")
    given = {name: _traced(errand, node) for name, node in given.items()}
    if len(chain) > 2:  # The other words describe what is found at the end of the chain.
        return invoke(tool, given)
    return selected(errand, tool, given, evolve(wanted, marks=tuple(left)))


def _traced(errand: Errand, node: p.Node) -> p.Node:
    """A word such as "he" may stand for a name that only an earlier turn's result has given."""
    if not isinstance(node, p.Quoted) or found(node.words, errand.said):
        return node
    held = (value for row in errand.earlier for value in row)
    return next((p.Recalled(v.reference, v.data) for v in held if v.data == node.value), node)


def column(errand: Errand, wanted: Parameter, hits: list[Row], tool: Entry | None = None) -> str:
    """The field of the records that gives `wanted`."""
    fields = {name: values[0] for name, values in by_field(hits).items()}
    if wanted.kind in ("integer", "number"):
        fields = {name: value for name, value in fields.items() if value.number is not None}
    elif wanted.role == "address":
        fields = {n: v for n, v in fields.items() if n == wanted.name or is_address(v.text)}
        fields = {n: v for n, v in fields.items() if not (v.text.isdecimal() and _is_id(errand, n))}
    elif wanted.role == "id":
        fields = {n: v for n, v in fields.items() if is_code(v.text) or " " not in v.text}
    marked = [n for n, f in tool.fields.items() if f.id_of == wanted.id_of] if tool else []
    named = [name for name in fields if terms(name) <= terms(wanted.about)]
    # Figures alone may be a date or an amount, as in `order_total`, so the model judges those.
    coded = [n for n, v in fields.items() if is_code(v.text) and v.text[0].isalpha()]
    called = [name for name in coded if wanted.is_called(name)]
    sole = list(fields) if wanted.role == "address" else []
    for likely in (marked if wanted.id_of else [], [wanted.name], named, called, sole):
        if len(likely := [name for name in likely if name in fields]) == 1:
            return likely[0]
    examples = {name: value.text for name, value in fields.items()}
    if (field := which_field(errand, wanted.about, examples, "none")) not in fields:
        raise NotFound(f"I could not find a value for {wanted.name}", wanted)
    return field


def is_labelled(errand: Errand, wanted: Parameter, code: str) -> bool | None:
    """Whether the word before a code says that it is `wanted`, or else that it is another id."""
    word = label(code, errand.said)
    if word & stems(f"{wanted.name} {wanted.id_of or ''}"):
        return True
    # The `codes` of a tool that closes berths are what another tool calls a `berth_code`.
    names = [stems(n) for t in errand.catalog.tools.values() for n in (*t.parameters, *t.fields)]
    if (
        word & stems(wanted.purpose)
        and word | stems(wanted.name) in names
        and not wanted.description
    ):
        return True
    if any(word & stems(each.name) for each in other_keys(errand, wanted)):
        return False
    return bool(word & stems(wanted.description)) or None


def other_keys(errand: Errand, wanted: Parameter) -> list[Parameter]:
    """The parameters from which a read might look `wanted` up."""
    tools = [each for each in errand.catalog.reads if not _takes(each, wanted)]
    return [p for each in tools for p in each.parameters.values() if p.required]


def quoted(wanted: Parameter, words: str) -> p.Quoted:
    is_whole = wanted.kind in ("integer", "number") and words.isdecimal() and len(words) < 100
    return p.Quoted(words, int(words) if is_whole else words)


def _is_id(errand: Errand, field: str) -> bool:
    """An id of digits looks like a phone number, but some tool takes it as an id."""
    takers = [each for each in errand.catalog.tools.values() if field in each.parameters][:1]
    return any(with_roles(errand, each).parameters[field].role == "id" for each in takers)


def _lacks_a_choice(tool: Entry, request: str) -> bool:
    needed = [each.choices for each in tool.parameters.values() if each.required and each.choices]
    return not all(any(found(str(each), request) for each in choices) for choices in needed)


def _takes(tool: Entry, wanted: Parameter) -> bool:
    """A tool that must be given the value cannot find it."""
    first = list(tool.parameters.values())[:1]
    needed = [each for each in tool.parameters.values() if each.required] or first
    own = {wanted.name, wanted.id_of and f"id of {wanted.id_of}", wanted.description}
    return any(own & {p.name, f"id of {p.id_of}", p.description or p.name} for p in needed)
