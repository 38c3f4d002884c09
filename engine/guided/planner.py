"""What a turn consists of: its writes, its reads, and the tools that are required."""

from collections.abc import Sequence

from attrs import evolve

from toolstate.engine.guided.actions import Action
from toolstate.engine.guided.claims import passed_over
from toolstate.engine.guided.errand import (
    LONGEST_MESSAGE,
    Doubt,
    Errand,
    failure,
    reported,
    shortened,
)
from toolstate.engine.guided.questions import record
from toolstate.engine.guided.reading import Draft, acts, draft, look, plan
from toolstate.engine.guided.words import is_code, stems, unquoted, words
from toolstate.engine.guided.writing import act, write
from toolstate.states.values import brief

COMPLETES = "completes"  # This question asks if a message supplies what the one before lacked.
_MOST_DRAFTED = 5  # One question drafts calls of this many tools, if none is marked read-only.


def work(errand: Errand, required: Sequence[str]) -> None:
    """Carry out the request, call the `required` tools, and write the account of both."""
    whole, latest = errand.request, f"{errand.context}\nUser: {shortened(errand.request)}"
    if errand.unfinished and errand.agrees(COMPLETES, latest):
        whole, errand = f"{errand.unfinished} {whole}", evolve(errand, context="")
    if len(whole) > LONGEST_MESSAGE:
        errand.cut.append(f"the request is longer than {LONGEST_MESSAGE:,} characters")
    errand = evolve(errand, request=shortened(whole), text=shortened(whole))
    _carry_out(errand, required)
    _report_omissions(errand)


def _report_omissions(errand: Errand) -> None:
    """Say what was asked for and not done. Left to answer, the model would say that all was."""
    catalog, results = errand.catalog, [result for _, result in errand.made]
    for name in [name for name in errand.dropped if all(each.tool != name for each in results)]:
        reason = (
            "I am not sure that you asked for it"
            if name in catalog.tools
            else "it is no longer on offer"
        )
        errand.note(f"I did not run {name}, because {reason}.", trouble=True)
    if left := passed_over(errand, [*errand.earlier, *errand.written]):
        errand.note(f"I did nothing with {brief(', '.join(left), 300)}.", trouble=True)
    made = [(each.tool, each.arguments) for each in results if not failure(each)]
    lost = [each for each in errand.earlier if (each.tool, each.arguments) not in made]
    errand.troubles.extend(reported(each, failure(each)) for each in lost)
    if errand.troubles:
        errand.account[:0] = [reported(each, failure(each)) for each in errand.earlier]


def _carry_out(errand: Errand, required: Sequence[str]) -> None:
    catalog, intent = errand.catalog, "ask"
    if catalog.reads and catalog.writes:
        intent = _intent(errand)
        if intent != "ask":
            intent = {"none": "ask", "condition": "do"}.get(act(errand, catalog.writes), intent)
    asks = intent != "do" and catalog.tools and not (intent == "both" and errand.troubles)
    if asks and (intent == "both" or not _is_general(errand)):
        together = not catalog.reads and len(catalog.writes) <= _MOST_DRAFTED
        drafts = (draft if together else plan)(errand, catalog.reads or catalog.writes)
        reads = [each for each in drafts if not acts(errand, each[0])]
        if len(reads) < len(drafts) and _intent(errand) != "ask":
            act(errand, catalog.writes)
        _read(errand, reads)
    for tool in [catalog.tools[name] for name in required if name in catalog.tools]:
        if not errand.troubles and not acts(errand, tool):
            _read(errand, draft(errand, [tool]))
        elif not errand.troubles and not errand.agrees("forbids", f"{tool.line}\n{errand.request}"):
            write(errand, [Action(*each) for each in draft(errand, [tool])])


def _intent(errand: Errand) -> str:
    """A request that opens with a word from a write's name is an order, unless it asks."""
    opening, catalog = set(words(errand.request)[:1]), errand.catalog
    named = [tool for tool in catalog.tools.values() if opening & set(words(tool.name))]
    own = unquoted(errand.request)
    if named and "?" not in own and all(acts(errand, tool) for tool in named):
        return "do"
    intent = errand.choose("intent", own, ["do", "ask", "both"])
    _, asked, rest = own.rpartition("?")
    if intent == "ask" and asked and len(words(rest)) > 3:  # An order may follow the question.
        intent = "both" if _intent(evolve(errand, request=rest.strip())) != "ask" else intent
    return "do" if intent == "both" and not errand.agrees("curious", own) else intent


def _read(errand: Errand, drafts: list[Draft]) -> None:
    try:
        for result in look(errand, drafts) if drafts else ():
            errand.cite(result)
    except Doubt as doubt:
        errand.note(f"{doubt}.", trouble=True)


def _is_general(errand: Errand) -> bool:
    """Asked whether it needs a tool, a small model says yes. So it is asked for the answer."""
    long = {stem for stem in stems(errand.request) if len(stem) > 3}
    near = max(len(long & tool.stems) for tool in errand.catalog.tools.values())
    if near > 1 or any(is_code(word) and not word[0].isdigit() for word in errand.request.split()):
        return False
    said = errand.ask("quiz", errand.request, record(answer={"type": "string", "maxLength": 16}))
    return str(said["answer"]).casefold() != "unknown"
