"""What a turn consists of: its writes, its reads, and the tools that are required."""

from collections.abc import Sequence

from attrs import evolve

from toolstate.engine.guided.questions import record
from toolstate.engine.guided.reading import Draft, acts, draft, look, plan
from toolstate.engine.guided.steps import Step
from toolstate.engine.guided.turn import Doubt, Turn
from toolstate.engine.guided.words import is_code, stems, unquoted, words
from toolstate.engine.guided.writing import act, write

_MOST_DRAFTED = 5  # unmarked tools in one question


def work(turn: Turn, required: Sequence[str], unfinished: str) -> None:
    """`unfinished` is the request before this one, if a write of it was withheld."""
    catalog = turn.catalog
    if unfinished and turn.agrees("completes", f"{turn.context}\nUser: {turn.request}"):
        whole = f"{unfinished} {turn.request}"
        turn = evolve(turn, request=whole, text=whole, context="")
    intent = "ask"
    if catalog.reads and catalog.writes:
        intent = _intent(turn)
        if intent != "ask":
            intent = {"none": "ask", "condition": "do"}.get(act(turn, catalog.writes), intent)
    asks = intent != "do" and catalog.tools and not (intent == "both" and turn.troubles)
    if asks and (intent == "both" or not _is_general(turn)):
        together = not catalog.reads and len(catalog.writes) <= _MOST_DRAFTED
        drafts = (draft if together else plan)(turn, catalog.reads or catalog.writes)
        reads = [each for each in drafts if not acts(turn, each[0])]
        if len(reads) < len(drafts) and _intent(turn) != "ask":
            act(turn, catalog.writes)
        _read(turn, reads)
    for tool in [catalog.tools[name] for name in required if name in catalog.tools]:
        if not turn.troubles and not acts(turn, tool):
            _read(turn, draft(turn, [tool]))
        elif not turn.troubles and not turn.agrees("forbids", f"{tool.line}\n{turn.request}"):
            write(turn, [Step(*each) for each in draft(turn, [tool])])


def _intent(turn: Turn) -> str:
    """A request that opens with a word from a write's name is an order, unless it asks."""
    opening, catalog = set(words(turn.request)[:1]), turn.catalog
    named = [tool for tool in catalog.tools.values() if opening & set(words(tool.name))]
    own = unquoted(turn.request)
    if named and "?" not in own and all(acts(turn, tool) for tool in named):
        return "do"
    intent = turn.choose("intent", own, ["do", "ask", "both"])
    _, asked, rest = own.rpartition("?")
    if intent == "ask" and asked and len(words(rest)) > 3:  # an order may follow the question
        intent = "both" if _intent(evolve(turn, request=rest.strip())) != "ask" else intent
    return "do" if intent == "both" and not turn.agrees("curious", own) else intent


def _read(turn: Turn, drafts: list[Draft]) -> None:
    try:
        for result in look(turn, drafts) if drafts else ():
            turn.cite(result)
    except Doubt as doubt:
        turn.note(f"{doubt}.", trouble=True)


def _is_general(turn: Turn) -> bool:
    """Asked whether it needs a tool, a small model says yes. So it is asked for the answer."""
    long = {stem for stem in stems(turn.request) if len(stem) > 3}
    near = max(len(long & tool.stems) for tool in turn.catalog.tools.values())
    if near > 1 or any(is_code(word) and not word[0].isdigit() for word in turn.request.split()):
        return False
    said = turn.ask("quiz", turn.request, record(answer={"type": "string", "maxLength": 16}))
    return str(said["answer"]).casefold() != "unknown"
