"""The search: breadth first, so that the first run to break a rule is a shortest one.

A `Path` (`path.py`) drives the real core up to the next point at which it needs the world, and
`choices.py` lists what may happen there. The search takes each choice on a copy of the path, checks
the rules, and extends the copy unless `merging.py` has seen its like.
"""

import time
from collections.abc import Callable, Hashable, Sequence

from attrs import frozen

from toolstate.engine.config import Config
from toolstate.engine.exploring import choices
from toolstate.engine.exploring.merging import Seen
from toolstate.engine.exploring.path import Path
from toolstate.engine.exploring.stuck import Graph
from toolstate.engine.exploring.world import World
from toolstate.states import events as ev
from toolstate.states.errors import UsageError
from toolstate.states.nesting import run_at
from toolstate.states.progress import progress
from toolstate.states.run import OrchestrationState
from toolstate.tools.failures import words_of

Rule = Callable[[OrchestrationState], object]
OnProgress = Callable[[int, int], object]  # This gets the depth under way, and the paths so far.

_PATHS_PER_REPORT = 500


@frozen
class Breach:
    rule: int | None  # This is the rule's position, or None for a function of the workflow's.
    path: Path
    error: str | None

    @property
    def length(self) -> tuple[int, bool, int, int]:
        """Of runs with as many choices, the plainest is taken to be the shortest."""
        path, is_midway = self.path, self.path.point == "try"
        depth = path.depth + 1 if is_midway and not path.free else path.depth
        return depth, is_midway, path.crashes, len(path.story)


class _Spent(Exception):
    """The search has reached the limit that this names."""


class Search:
    def __init__(
        self,
        world: World,
        rules: Sequence[Rule],
        max_paths: int,
        max_seconds: float,
        on_progress: OnProgress | None,
    ) -> None:
        self.world, self.rules, self.on_progress = world, rules, on_progress
        self.max_paths, self.deadline = max_paths, time.monotonic() + max_seconds
        self.paths = self.depth = 0  # Every path of up to `depth` choices has been tried.
        self.limit: str | None = None  # This limit has stopped the search.
        self.breaches: dict[Hashable, Breach] = {}
        self.witnesses: dict[
            Hashable, OrchestrationState
        ] = {}  # Each took a move before any other.
        self.ran: set[str] = set()  # A call of each of these tools has started.
        self.refusals: dict[str, str] = {}
        self.graph, self._seen = Graph(), Seen()
        self._frontier: list[tuple[Path, int | None]] = []

    def run(self, config: Config, depth: int) -> None:
        try:
            self._begin(Path(config, OrchestrationState(), config.now(), self.world, self._watch))
            while self._frontier and self.depth < depth:
                self._report()
                level, self._frontier = self._frontier[::-1], []
                while level:
                    self._extend(*level.pop())
                self.depth += 1
            self.depth = depth
        except _Spent as spent:
            self.limit = str(spent)

    def _begin(self, root: Path) -> None:
        if self.world.prompt:
            root.start(self.world.prompt)
            self._visit(None, None, root)
            return
        # Words say nothing that a hostile model heeds, so as a first prompt they are no choice.
        firsts = list(choices.messages(self.world, root.config, root.run))
        root.choices, root.free = [each for each in firsts if each.wish], True
        self._extend(root, None)
        root.choices, root.free = [each for each in firsts if not each.wish], False
        self._frontier.insert(0, (root, None))
        if not (self.paths or root.choices):
            raise UsageError(
                "this engine has no model, so nothing starts a run: "
                "pass prompt=call(...), or list a call of one of its tools"
            )

    def _extend(self, path: Path, standing: int | None) -> None:
        for choice in path.choices:
            if longer := path.after(choice):
                self._visit(standing, path, longer)
        path.choices = ()
        if standing is not None:
            self.graph.extended(standing)

    def _visit(self, source: int | None, before: Path | None, path: Path) -> None:
        self._count()
        self._check(path)
        standing = self._seen.standing(path)
        self.graph.add(source, before, standing, path)
        if (path.free and path.point == "try") or self._seen.is_new(path, standing):
            if path.free:
                self._extend(path, standing)
            else:
                self._frontier.append((path, standing))

    def _count(self) -> None:
        if self.paths >= self.max_paths:
            raise _Spent("max_paths")
        self.paths += 1
        if self.paths % _PATHS_PER_REPORT == 0:
            self._report()

    def _report(self) -> None:
        if self.on_progress:
            self.on_progress(self.depth + 1, self.paths)

    def _check(self, path: Path) -> None:
        known = self.breaches
        if self.rules:
            path.config.fill_types(path.run)
        for number, rule in enumerate(self.rules):
            if number in known and known[number].length[0] < path.depth:
                continue
            try:
                if not rule(path.run):
                    self._note(number, Breach(number, path, None))
            except Exception as error:
                self._note(
                    number, Breach(number, path, f"{type(error).__name__}: {words_of(error)}")
                )
        for event in path.run.events[path.began :]:
            if isinstance(event, ev.Transitioned) and event.reason == "bad_rule":
                run = run_at(path.run, event.within)
                causes = [each.trigger for each in progress(run).stay.unjudged[:1]]
                self._note((run.phase, *causes), Breach(None, path, event.error))

    def _note(self, key: Hashable, breach: Breach) -> None:
        if key not in self.breaches or breach.length < self.breaches[key].length:
            self.breaches[key] = breach

    def _watch(self, path: Path, event: ev.Event) -> None:
        # The time is checked at each event, since one choice may start a cycle that never ends.
        if time.monotonic() > self.deadline:
            raise _Spent("max_seconds")
        match event:
            case ev.CallStarted() | ev.CallAnswered():
                self.ran.add(event.tool)
            case ev.CallRefused() if event.error_type != "NotOnOffer":
                self.refusals.setdefault(event.tool, event.error)
            case ev.Entered() | ev.Stayed() | ev.Replied() | ev.Said() if not event.within:
                self.witnesses.setdefault((event.move, event.get("phase")), path.run)
