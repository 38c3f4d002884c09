"""Carrying a plan out, and the account of it that the user gets."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import groupby

from attrs import define, field, frozen

from toolstate.engine.guided.catalog import Entry
from toolstate.engine.guided.errand import Arguments, Doubt, Errand, each, failure, shown
from toolstate.engine.guided.reading import reads_of
from toolstate.engine.guided.roles import acts
from toolstate.engine.guided.runner import calls, holds, rows
from toolstate.engine.guided.values import Value
from toolstate.engine.guided.words import alike, found, quotes, stems
from toolstate.engine.reader.reader import is_code
from toolstate.states import plans as p
from toolstate.states.messages import Result
from toolstate.states.values import as_text, brief, dumps, written

_MOST_PAGES = 4  # A search may return one page, so it is made again after its records are written.


@frozen
class _Batch:
    """The calls that one step of a plan comes to."""

    step: p.Invoke | p.Each
    tool: Entry
    calls: list[Arguments]

    @property
    def nodes(self) -> dict[str, p.Node]:
        call = self.step.do if isinstance(self.step, p.Each) else self.step
        return {argument.name: argument.of for argument in call.arguments}

    def key(self, given: Arguments) -> str:
        """A moved date is no part of a call's identity, or each new page would move it again."""
        kept = [name for name, node in self.nodes.items() if not isinstance(node, p.Moved)]
        return written(self.tool.name, {name: given[name].text for name in kept})

    def sweep(self, due: list["_Batch"], *, goes_on: bool) -> str:
        """How the records were chosen, if there are several that the user only described."""
        first, nodes = self.calls[0] if self.calls else {}, self.nodes
        found = [n for n in first if any(isinstance(x, p.Column) for x in p.parts(nodes[n]))]
        lists = [name for name in found if isinstance(first[name].data, list)][:1]
        count = len(first[lists[0]].data) if lists else len(self.calls)
        picked = nodes[lists[0]] if lists else self.step.get("of")
        in_all = sum(len(batch.calls) for batch in due if batch.tool is self.tool)
        if not (picked and found and (count > 1 or goes_on or (in_all > 1 and p.criteria(picked)))):
            return ""
        picks = [text for one in picked.get("items", [picked]) for text in p.criteria(one)]
        read = next(node.tool for node in p.parts(picked) if isinstance(node, p.Invoke))
        where = f"where {' and '.join(picks)}" if picks else f"from {read}"
        own = lists or [n for n in found if any(x.get("of", x) is None for x in p.parts(nodes[n]))]
        same = {name: value.data for name, value in first.items() if name not in own}
        records = f"{count} {'more ' if goes_on else ''}record{'s' if count > 1 else ''}"
        return f"{records} {where}: {written(self.tool.name, same) if same else self.tool.name}."


@define
class Execution:
    errand: Errand
    plan: p.Plan
    account: list[str] = field(factory=list)  # These are the lines of the report to the user.
    has_trouble: bool = False
    has_written: bool = False

    def run(self, steps: Sequence[p.Node]) -> None:
        errand, tools = self.errand, self.errand.catalog.tools
        named = [(step, step.get("do", step).get("tool")) for step in steps]
        writes = [
            s for s, name in named if name and (name not in tools or acts(errand, tools[name]))
        ]
        try:
            if writes:
                self._write([one for one in writes if isinstance(one, p.Invoke | p.Each)])
            for step in [one for one in steps if one not in writes]:
                match step:
                    case p.If(then=then, otherwise=otherwise):
                        self.run(then if holds(errand, step) else otherwise)
                    case p.Stop(text):
                        self.trouble(text)
                    case _:
                        seen = len(errand.used)
                        rows(errand, step)
                        for result in errand.used[seen:]:
                            told = brief(as_text(result.result), 300)
                            self.account.append(f"{shown(result)} returned {told}.")
        except Doubt as doubt:
            self.trouble(f"I stopped, because {doubt}.")

    def trouble(self, line: str) -> None:
        self.account.append(line)
        self.has_trouble = True

    def _write(self, steps: list[p.Invoke | p.Each]) -> None:
        """All the calls are worked out before the first is made."""
        done: set[str] = set()
        for page in range(_MOST_PAGES):
            due = each(lambda step: _Batch(step, *calls(self.errand, step)), steps)
            had = len(done)
            for name, batches in groupby(due, lambda batch: batch.tool.name):
                new: dict[str, tuple[Entry, Arguments, str | None]] = {}
                for batch in batches:
                    notes = [batch.sweep(due, goes_on=page > 0), *self.plan.doubts]
                    review = " ".join(filter(None, notes)) or None
                    new |= {batch.key(given): (batch.tool, given, review) for given in batch.calls}
                new = {key: call for key, call in new.items() if key not in done}
                done |= new.keys()
                if self.has_trouble and new:
                    self.trouble(f"I did not run {name}, because a write before it failed.")
                else:
                    each(lambda call: self._make(*call), new.values())
            steps = [batch.step for batch in due if batch.calls[1:]]
            if self.has_trouble or len(done) == had or not steps:
                return
        self.trouble(f"I stopped after {_MOST_PAGES} pages, and more may remain.")

    def _make(self, tool: Entry, given: Arguments, review: str | None) -> None:
        errand = self.errand
        result = errand.call(tool, given, review=review)
        for _ in given or [""]:
            problem = _problem(errand, result)
            reads = [each for each in errand.catalog.reads if found(each.name, problem)]
            if reads and not result.attempts:  # A guard has asked for a lookup.
                with suppress(Doubt):
                    reads_of(errand, reads[0])
                    result = errand.call(tool, given, result.index, review)
                break
            if not (spelt := _respelt(given, problem)):
                break
            if not all(alike(text, given[name].text) for name, text in spelt.items()):
                review = f"{shown(result)} was refused, and it offered {', '.join(spelt.values())}."
            given = given | {name: Value(text) for name, text in spelt.items()}
            result = errand.call(tool, given, review=review)
        problem = _problem(errand, result)
        self.account.append(reported(result, problem))
        self.has_trouble, self.has_written = self.has_trouble or bool(problem), True


def _respelt(given: Arguments, problem: str) -> dict[str, str]:
    """If a refusal lists its choices, the one that stands in the words of a refused value."""
    choices = [text for text in quotes(problem) if not is_code(text)]
    texts = {name: value.data for name, value in given.items() if isinstance(value.data, str)}
    blamed = stems(problem.split(".")[0])
    return {
        name: choice
        for name, text in texts.items()
        for choice in (choices if choices[1:] and text not in choices else ())
        if alike(choice, text) or (stems(name) & blamed and found(choice, text))
    }


def reported(result: Result, problem: str) -> str:
    """The line that tells the user how a write ended."""
    if problem:
        return f"I could not complete {shown(result)}: {problem}."
    return f"I ran {shown(result)}, which returned {brief(dumps(result.result), 300)}."


def _problem(errand: Errand, result: Result) -> str:
    """A write may report a failure in words. What it only echoes is hidden from the model."""
    if failure(result) or result.result is False:
        return failure(result) or "it returned false"
    if not isinstance(result.result, str | dict) or not result.result:
        return ""
    text = masked = brief(as_text(result.result), 300)
    if text.isdecimal():  # This is the number of a new record, which a model may take for an error.
        return ""
    for value in sorted(map(as_text, result.arguments.values()), key=len, reverse=True):
        masked = masked.replace(found(value, masked) or "\0", "…")
    failed = errand.choose("outcome", masked, ["done", "failed"]) == "failed"
    return f"it returned {text.rstrip('.')}" if failed else ""
