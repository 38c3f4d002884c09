"""The reads that answer a question, and those that decide a condition."""

import re

from attrs import evolve

from toolstate.engine.guided.arguments import steps_for
from toolstate.engine.guided.catalog import Entry
from toolstate.engine.guided.errand import Doubt, Errand, NotFound, each
from toolstate.engine.guided.lookups import column, look_up, records, source
from toolstate.engine.guided.roles import with_roles
from toolstate.engine.guided.runner import rows
from toolstate.engine.guided.searching import describe, flipped, invoke, which_field
from toolstate.engine.guided.values import by_field
from toolstate.engine.guided.words import codes, found, numbers, stems, terms
from toolstate.engine.reader.dates import ISO_DAY
from toolstate.engine.reader.question import TEXT, record
from toolstate.states import plans as p
from toolstate.states.values import brief

_TESTS: dict[str, p.Test] = {
    "less than": "<",
    "at most": "<=",
    "more than": ">",
    "at least": ">=",
    "equal to": "is",
    "not equal to": "is not",
    "some": ">",
    "none": "is",
}
_MEASURES = {"enum": ["value", "count", "sum", "rise", "fall"]}
_TEST = record(about=TEXT, by=_MEASURES, compare={"enum": [*_TESTS, "other"]}, limit=TEXT)
_SECOND_LOOKS = 2


def is_general(errand: Errand) -> bool:
    """Asked whether it needs a tool, a small model says yes. So it is asked for the answer."""
    long = {stem for stem in stems(errand.text) if len(stem) > 3}
    if codes(errand.text) or any(len(long & t.stems) > 1 for t in errand.catalog.tools.values()):
        return False
    said = errand.answer("quiz", errand.text, record(answer={"type": "string", "maxLength": 16}))
    return str(said["answer"]).casefold() != "unknown"


def reads_of(errand: Errand, tool: Entry) -> list[p.Node]:
    """A read that fails on the user's words may want what they lead to."""

    def made(step: p.Invoke | p.Each) -> p.Node:
        if lacking := [a.name for a in step.get("arguments", ()) if a.of == p.Guess()]:
            raise Doubt(f"I could not find a value for {lacking[0]}", tool.parameters[lacking[0]])
        try:
            rows(errand, step)
            return step
        except NotFound as doubt:
            if not (tool.spec.read_only and isinstance(step, p.Invoke) and step.arguments):
                raise
            name, given = step.arguments[0].name, {each.name: each.of for each in step.arguments}
            try:
                wanted = with_roles(errand, tool).parameters[name]
                given[name] = look_up(errand, wanted, describe(errand), [tool.name])
                rows(errand, again := invoke(tool, given))
            except NotFound:
                raise doubt from None
            return again

    return each(made, steps_for(errand, tool, writes=False))


def further(errand: Errand, reads: list[p.Node]) -> list[p.Node]:
    """The reads, and up to two more that their results feed, if those do not yet answer."""
    last = reads
    for _ in range(_SECOND_LOOKS):
        called = {each.get("tool") for read in reads for each in p.parts(read)}
        known = rows(errand, p.Listed(tuple(last)))
        fields = {name: values[0].text for name, values in by_field(known).items() if name}
        tools = [t for t in errand.catalog.reads if t.name not in called and len(t.parameters) == 1]
        tools = [t for t in tools if stems(" ".join(fields)) & _subject(t)]
        if not (near := {t.name: t for t in errand.catalog.nearest(tools, errand.text, 3)}):
            break
        facts = brief(", ".join(f"{name} = {text}" for name, text in fields.items()), 300)
        lines = [f"Request: {errand.text}", f"Known: {facts}", *(t.line for t in near.values())]
        if (name := errand.choose("further", "\n".join(lines), [*fields, *near])) not in near:
            break
        [wanted] = with_roles(errand, near[name]).parameters.values()
        try:
            given = p.Column(None, column(errand, wanted, known))
            last = [p.Each(each, invoke(near[name], {wanted.name: given})) for each in last]
            rows(errand, p.Listed(tuple(last)))
        except Doubt:
            break
        reads = last
    return reads


def _subject(tool: Entry) -> frozenset[str]:
    return stems(" ".join([tool.line, *(each.about for each in tool.parameters.values())]))


def condition(errand: Errand) -> p.If:
    """The test that the text in hand states, with no branch yet."""
    said = errand.answer("test", errand.text, _TEST)
    unsure = Doubt(f'I could not check "{errand.text}"')
    if said["by"] == "value" and re.search(r"% \w", said["limit"]):  # As in "2% lower".
        changes = _TEST["properties"] | {"by": {"enum": ["rise", "fall"]}}
        said = errand.answer("test", errand.text, record(**changes))
        errand.doubts.append(f'I took "{errand.text}" to be about a {said["by"]}.')
    if said["compare"] == "other" or not errand.catalog.reads:
        raise unsure
    test, limit = _TESTS[said["compare"]], found(said["limit"], errand.text)
    figures, exists = sorted(numbers(limit)), said["compare"] in ("some", "none")
    tool = source(errand, _whole(errand), _about(errand, said["about"]))
    is_a_search = any(each.kind == "text" for each in tool.parameters.values())
    if exists or (said["by"] == "count" and is_a_search):
        described = describe(errand)
        period = (
            flipped(errand, described.period)
            if exists and (figures or test == "is")
            else described.period
        )
        described = evolve(described, which="all", period=period)
        counted = p.Total(records(errand, tool, described, [""]), "count")
        told = errand.used[-1].result if not rows(errand, counted.of) and errand.used else None
        # A sentence in place of a list means none, unless it has a figure or speaks of the request.
        if isinstance(told, str) and (codes(told) or any(found(m, told) for m in described.marks)):
            raise unsure
        if exists:
            return p.If(counted, test, p.Fixed(0))
        if len(figures) == 1:
            return p.If(counted, test, p.Quoted(limit, figures[0]))
    if not limit or figures[1:]:
        raise unsure
    left = _measured(errand, said["about"], said["by"], test)
    if figures or test in ("is", "is not"):
        return p.If(left, test, p.Quoted(limit, figures[0] if figures else limit))
    if not isinstance(left, p.Total):
        raise unsure
    how: p.How = left.how if left.how in ("rise", "fall") else "sum"
    return p.If(evolve(left, how=how), test, _measured(errand, limit, how, test, alone=True))


def _about(errand: Errand, subject: str) -> list[Entry]:
    """The reads that speak of the subject, if any does."""
    reads, long = errand.catalog.reads, {each for each in terms(subject) if len(each) > 3}
    return [each for each in reads if long & terms(" ".join([each.line, *each.fields]))] or reads


def _whole(errand: Errand) -> str:
    """A condition such as "if it is past 50" names its subject only in the words before it."""
    return f"{errand.background} {errand.text}".strip()


def _measured(errand: Errand, subject: str, by: str, test: p.Test, alone: bool = False) -> p.Node:
    """A series is judged by its extreme, so that "under 20" means "on some day"."""
    tools = _about(errand, subject)
    if by in ("rise", "fall"):  # Only a read of several days can show a change.
        tools = [t for t in tools if any(each.layout for each in t.parameters.values())] or tools
    tool = source(errand, subject if alone else _whole(errand), tools)
    about = evolve(errand, background=f"Take only the {subject}.") if alone else errand
    reads = reads_of(about, tool)
    read, found = reads[-1] if alone else reads[0], rows(errand, reads[-1 if alone else 0])
    if all(not name or ISO_DAY.match(name) for name in by_field(found)) and test[0] in "<>":
        hows: dict[str, p.How] = {"sum": "sum", "rise": "rise", "fall": "fall"}
        return p.Total(read, hows.get(by, "lowest" if test[0] == "<" else "highest"))
    if reads[1:] or by in ("rise", "fall"):
        raise Doubt(f'I could not check "{errand.text}"')
    read = further(errand, reads)[0]
    held = {name: values[0] for name, values in by_field(rows(errand, read)).items()}
    fields = {name: value.text for name, value in held.items()}
    if test[0] in "<>":
        fields = {n: v.text for n, v in held.items() if v.number is not None} or fields
    return p.Column(read, which_field(errand, subject, fields, *[] if "" in fields else ["none"]))
