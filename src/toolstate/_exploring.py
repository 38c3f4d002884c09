"""`explore`, and what it has found in words."""

from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise
from typing import Any, Literal

from attrs import frozen

from toolstate._coverage import coverage
from toolstate.diagrams.text import count, line, value_line
from toolstate.engine.engine import Engine
from toolstate.engine.exploring.path import Path
from toolstate.engine.exploring.search import Breach, OnProgress, Rule, Search
from toolstate.engine.exploring.world import World, as_list
from toolstate.engine.phases import Move
from toolstate.engine.requests.prompt import Prompt
from toolstate.states import events as ev
from toolstate.states.errors import UsageError, expect
from toolstate.states.messages import Call
from toolstate.states.run import OrchestrationState
from toolstate.tools.retry import check_number
from toolstate.tools.rules import check_takes
from toolstate.tools.tool import is_async


@frozen(repr=False)
class Failure:
    """`run` is a shortest run that breaks `rule`. Its `story` has a line for each choice."""

    rule: Rule | Literal["bad_rule", "stuck"]
    run: OrchestrationState
    story: list[str]
    _heading: str

    def __repr__(self) -> str:
        lines = [f"{number}. {text}" for number, text in enumerate(self.story, 1)]
        return "\n  ".join([self._heading, *(lines or ["It is so from the start."])])


@frozen(repr=False)
class Exploration:
    """Every path of up to `depth` choices was tried. `limit` says what cut the search short."""

    failures: list[Failure]
    stuck: list[Failure]
    unreached: list[str | Move]
    paths: int
    depth: int
    limit: str | None
    _notes: list[str]

    @property
    def ok(self) -> bool:
        return not self.failures and self.limit is None

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        verdict = count(len(self.failures), "failure") if self.failures else "No failure"
        heading = f"{verdict} in {count(self.paths, 'path')}, to depth {self.depth}."
        if self.limit:
            heading += (
                f" The search is not complete: it reached its limit, {self.limit}, on the way to "
                f"depth {self.depth + 1}. Raise that, or list fewer calls."
            )
        return "\n\n".join([heading, *map(repr, [*self.failures, *self.stuck]), *self._notes])


def explore(
    engine: Engine,
    *,
    calls: Iterable[tuple[Call, Any]],
    always: Iterable[Rule] = (),
    signals: Iterable[tuple[str, Any]] = (),
    answers: Iterable[Any] = (),
    prompt: Prompt = "",
    depth: int = 6,
    deps: Any = None,
    data: Any = None,
    cancel: bool = False,
    max_paths: int = 500_000,
    max_seconds: float = 120,
    progress: OnProgress | None = None,
) -> Exploration:
    """Try all that a model and the world could do in `depth` choices, with no model and no tool.

    `calls` pairs each call with a result or an exception. Each rule in `always` takes a run, and
    must be true of it after every choice. With `cancel`, a run at rest may also be cancelled.
    `data` is the workflow's first data. `progress(depth, paths)` is called now and then.
    """
    expect("explore", engine, Engine, "an Engine")
    rules = as_list("always", always, "functions of a run")
    for number, rule in enumerate(rules):
        if not callable(rule) or is_async(rule):  # A coroutine would count as true.
            raise UsageError(f"always[{number}] must be a plain function of a run")
        check_takes(f"always[{number}]", rule, "run")
    check_number("depth", depth, least=0, whole=True)
    check_number("max_paths", max_paths, least=1, whole=True)
    check_number("max_seconds", max_seconds, least=0)
    expect("progress", progress, Callable | None, "a function")
    check_takes("progress", progress, "depth", "paths")
    world = World.of(engine, calls, signals, answers, prompt, data, cancel)
    search = Search(world, rules, max_paths, max_seconds, progress)
    search.run(engine._config(deps), depth)

    unreached, notes = [], list(_notes(search))
    if engine.workflow and (reach := coverage(engine.workflow, search.witnesses)).unreached:
        unreached = reach.unreached
        notes.insert(0, "\n  ".join(["Not reached:", *reach._lines]))
    breaches = sorted(search.breaches.values(), key=lambda breach: breach.length)
    failures = [_failure(breach, rules) for breach in breaches]
    stuck = [_stuck(path) for path in search.graph.stuck()]
    return Exploration(failures, stuck, unreached, search.paths, search.depth, search.limit, notes)


def _failure(breach: Breach, rules: list[Rule]) -> Failure:
    error = line(breach.error or "", 500)
    if breach.rule is None:
        return _told("bad_rule", breach.path, f"The turn ends as bad_rule, since {error}:")
    rule, name = rules[breach.rule], f"always[{breach.rule}]"
    if (own := getattr(rule, "__name__", "")).isidentifier():
        name = line(own)
    verdict = f"raises {error}" if breach.error else "is broken"
    return _told(rule, breach.path, f"The rule {name} {verdict}:")


def _stuck(path: Path) -> Failure:
    heading = "A run can get stuck, with nothing listed that could finish it:"
    if phase := path.run.phase:
        heading = f"A run can get stuck in {line(phase)}, which is not final:"
    return _told("stuck", path, heading)


def _told(rule: Rule | Literal["bad_rule", "stuck"], path: Path, heading: str) -> Failure:
    lines: dict[int, list[str]] = {}
    firsts = [*[each.first_event for each in path.story], len(path.run.events)]
    for told, (first, end) in zip(path.story, pairwise(firsts), strict=True):
        sentences = [told.words, *filter(None, map(_consequence, path.run.events[first:end]))]
        lines.setdefault(told.depth, []).extend(sentences)
    # The first prompt is no choice, so it leads the line of the first one.
    opening, story = lines.pop(0, []), [*lines.values()]
    story[:1] = [opening + each for each in story[:1]] or [opening]
    path.config.fill_types(path.run)
    return Failure(rule, path.run, [line(" ".join(s), 2000) for s in story if s], heading)


def _consequence(event: ev.Event) -> str:
    """What the engine has made of a choice."""
    sentences = []
    match event:
        case ev.Entered(phase, cause) if cause != "start":
            sentences.append(f"The run enters {phase}.")
        case ev.CallRefused(tool=tool, error_type=error_type):
            sentences.append(f"{tool} does not run ({error_type}).")
    if isinstance(event, ev.Entered | ev.Stayed | ev.Replied | ev.Said) and event.data:
        sentences += [f"Now {name} is {value_line(value)}." for name, value in event.data.items()]
    return " ".join(sentences)


def _notes(search: Search) -> Iterator[str]:
    """What may make the search prove less than its user thinks."""
    world = search.world
    if idle := dict.fromkeys([call.name for call in world.calls if call.name not in search.ran]):
        reasons = [
            line(f"{name}: {search.refusals.get(name, 'never on offer')}", 500) for name in idle
        ]
        yield "\n  ".join(["Listed, and never run:", *reasons])
    for name, results in world.made_up.items():
        if results != [None]:
            values = " or ".join(map(value_line, results))
            yield line(f"No result is listed for {name}, so it returned {values}.", 500)
