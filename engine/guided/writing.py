"""Carrying a plan out, and the account of it that the user gets."""

from collections.abc import Sequence
from contextlib import suppress

from attrs import define, field

from toolstate.engine.guided.catalog import Entry
from toolstate.engine.guided.errand import Arguments, Doubt, Errand, each, failure, shown
from toolstate.engine.guided.reading import reads_of
from toolstate.engine.guided.roles import acts
from toolstate.engine.guided.runner import calls, holds, rows
from toolstate.engine.guided.values import Value
from toolstate.engine.guided.words import alike, found, quotes, stems
from toolstate.states import plans as p
from toolstate.states.messages import Result
from toolstate.states.values import as_text, brief, dumps, written

_MOST_PAGES = 4  # A search may return one page, so it is made again after its records are written.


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
            due = dict(
                zip(range(len(steps)), each(lambda s: calls(self.errand, s), steps), strict=True)
            )
            reviews = [self._review(steps[at], due, at, goes_on=page > 0) for at in due]
            fresh = 0
            for name in dict.fromkeys(tool.name for tool, _ in due.values()):
                batch = {
                    written(name, {n: v.text for n, v in given.items()}): (tool, given, reviews[at])
                    for at, (tool, every) in due.items()
                    for given in every
                    if tool.name == name
                }
                new = [call for key, call in batch.items() if key not in done]
                done, fresh = done | batch.keys(), fresh + len(new)
                if self.has_trouble and new:
                    self.trouble(f"I did not run {name}, because a write before it failed.")
                else:
                    each(lambda call: self._make(*call), new)
            steps = [step for at, step in enumerate(steps) if due[at][1][1:]]
            if self.has_trouble or not (fresh and steps):
                return
        self.trouble(f"I stopped after {_MOST_PAGES} pages, and more may remain.")

    def _review(
        self, step: p.Node, due: dict[int, tuple[Entry, list[Arguments]]], at: int, *, goes_on: bool
    ) -> str | None:
        """What a person must read first: the plan's doubts, and how a sweep chose its records.

        A sweep writes to several records that the user described and did not name.
        """
        (tool, every), notes = due[at], list(self.plan.doubts)
        given = {each.name: each.of for each in step.get("do", step)["arguments"]}
        found = [n for n, node in given.items() if any(x.type == "field" for x in p.parts(node))]
        lists = [name for name in found if every and isinstance(every[0][name].data, list)]
        count = len(every[0][lists[0]].data) if lists else len(every)
        picked = step.get("of") or (given[lists[0]] if lists else None)
        twins = sum(len(more) for other, more in due.values() if other is tool)
        if picked and every and (count > 1 or goes_on or (twins > 1 and p.criteria(picked))):
            picks = [each for one in picked.get("items", [picked]) for each in p.criteria(one)]
            reads = [each["tool"] for each in p.parts(picked) if each.type == "call"][:1]
            where = f"where {' and '.join(picks)}" if picks else f"from {''.join(reads)}"
            own = lists or [name for name in found if given[name].get("of") is None]
            same = {name: value.data for name, value in every[0].items() if name not in own}
            records = f"{count} {'more ' if goes_on else ''}record{'s' if count > 1 else ''}"
            notes.insert(
                0, f"{records} {where}: {written(tool.name, same) if same else tool.name}."
            )
        return " ".join(notes) or None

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
            # A refusal may quote the tool's own spelling of a value.
            blamed = [name for name in given if stems(name) & stems(problem.split(".")[0])]
            spelt = {
                name: text
                for name, value in given.items()
                for text in quotes(problem)
                if alike(text, value.text) or (name in blamed and found(text, value.text))
            }
            if not (spelt := {n: text for n, text in spelt.items() if text != given[n].data}):
                break
            given = given | {name: Value(text) for name, text in spelt.items()}
            result = errand.call(tool, given, review=review)
        problem = _problem(errand, result)
        self.account.append(reported(result, problem))
        self.has_trouble, self.has_written = self.has_trouble or bool(problem), True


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
    for value in sorted(map(as_text, result.arguments.values()), key=len, reverse=True):
        masked = masked.replace(found(value, masked) or "\0", "…")
    failed = errand.choose("outcome", masked, ["done", "failed"]) == "failed"
    return f"it returned {text.rstrip('.')}" if failed else ""
