"""One path of a search: a dry run that stops wherever the core needs the world.

The core reads nothing but the record, so a copy of the run can go on from there with any choice.
"""

from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import datetime
from typing import Literal

from attrs import frozen

from toolstate.engine.config import Config
from toolstate.engine.core.answers import review
from toolstate.engine.core.asking import ask_model
from toolstate.engine.core.deciders import Ask
from toolstate.engine.core.frame import Frame
from toolstate.engine.core.inputs import Input
from toolstate.engine.core.loop import run_loop
from toolstate.engine.core.resuming import starting, zone_of
from toolstate.engine.drivers.dry import DryRun
from toolstate.engine.effects import Delay, Describe, Loop, Send
from toolstate.engine.exploring import choices
from toolstate.engine.exploring.choices import Choice
from toolstate.engine.exploring.world import World
from toolstate.engine.replies.interpret import interpret
from toolstate.states import events as ev
from toolstate.states.errors import Conflict, ModelError, UsageError
from toolstate.states.messages import Message, Reply
from toolstate.states.nesting import open_runs
from toolstate.states.progress import OpenCall, copy_of, progress
from toolstate.states.run import OrchestrationState


@frozen
class Told:
    """A choice that a path has taken."""

    words: str
    depth: int
    first_event: int


class _Stop(Exception):
    """The path has come to a choice."""


class Path(DryRun):
    """`choices` may come next. They are `free` if they only complete the choice before them."""

    def __init__(
        self,
        config: Config,
        run: OrchestrationState,
        now: datetime,
        world: World,
        watch: Callable[["Path", ev.Event], None],
    ) -> None:
        super().__init__(config, run, now)
        self.world, self.watch = world, watch
        self.began = len(run.events)  # The events from here on are this path's own.
        self.choices: Iterable[Choice] = ()
        self.point: Literal["model", "try", "rest"] = "rest"
        self.free, self.depth, self.crashes = False, 0, 0
        self.story: tuple[Told, ...] = ()
        self._taking: Reply | ev.Outcome | None = None  # The core has yet to be given this.
        self._wish: tuple[str, ...] = ()
        self._replied = False  # The latest choice that counted was the model's.
        self._tried: tuple[ev.Within, ...] = ()  # These calls have had a try since that choice.

    def start(self, messages: tuple[Message, ...]) -> None:
        started = ev.Started(messages, data=self.world.data, zone=zone_of(self.now))
        self.play(lambda top: starting(top, started))

    def after(self, choice: Choice) -> "Path | None":
        """A copy that has taken the choice, or None if the engine does not accept it."""
        path = Path(self.config, copy_of(self.run), choice.at or self.now, self.world, self.watch)
        path.depth, path.crashes = self.depth if self.free else self.depth + 1, self.crashes
        path.story = (*self.story, Told(choice.words, path.depth, len(self.run.events)))
        if self.point == "try":
            path._replied, path._tried = self._replied, self._tried
            if isinstance(choice.what, Input):
                path.crashes += 1
        path._replied, path._wish = path._replied or self.point == "model", choice.wish
        try:
            return path if path._takes(choice.what) else None
        except ModelError:
            # The engine has no model, so it refuses words. Any other path ends where it needs one.
            path.point = "model"
            return None if choice.wish else path

    def play(self, begin: Callable[[Frame], Loop]) -> None:
        with suppress(_Stop):
            super().play(begin)

    def record(self, event: ev.Event) -> None:
        super().record(event)
        self.watch(self, event)

    def answer(self, top: Frame, effect: Describe | Send | Delay) -> object:
        if isinstance(effect, Delay):
            return None
        if isinstance(effect, Send):  # Only a form sends a request with no Describe before it.
            return choices.reading(effect.request.format or {}, self._wish)
        frames = (top.at(within) for within, _ in open_runs(self.run))
        # If none of these asks, then an aside does, which can change nothing.
        frame = next((each for each in frames if each.asking), None)
        self.point, self.choices = "model", choices.of_the_model(self.world, frame) if frame else ()
        raise _Stop

    def outcome(self, frame: Frame, open: OpenCall) -> ev.Outcome:
        if isinstance(taking := self._taking, ev.Outcome):
            self._taking = None
            return taking
        tries, place = list(choices.of_a_try(self.world, frame, open)), (*frame.within, open.index)
        is_first, self._tried = place not in self._tried, (*self._tried, place)
        if open.by_a_model and len(tries) == 1 and isinstance(only := tries[0].what, ev.Outcome):
            self.story += (Told(tries[0].words, self.depth, len(self.run.events)),)
            return only
        self.point, self.choices, self.free = "try", tries, open.by_a_model and is_first
        raise _Stop

    def rest(self, top: Frame) -> None:
        run = self.run
        if run.exhausted_reason not in ("bad_rule", "cancelled"):
            self.choices = list(choices.at_rest(self.world, top, self.now))
        # A turn that the model has ended and the input that follows it are one choice.
        answered = run.final_result is not None and progress(run).decider == "model"
        gave_up = run.exhausted_reason in ("max_iterations", "no_progress")
        self.free = self._replied and (answered or gave_up)

    def _ask(self, ask: Ask) -> Loop:
        if not isinstance(reply := self._taking, Reply):
            yield from ask_model(ask)
            return
        reply = interpret(reply, ask.frame.run, ())
        yield review(ask.frame, reply, tools_withheld=ask.tools_withheld, guided=False)
        # An unusable reply is given again and again, until the engine gives up on the model.
        attempts = len(ask.frame.progress.budget.discarded)
        if reply.stop_reason != "malformed" or attempts >= ask.frame.base.retry.attempts:
            self._taking = None

    def _takes(self, given: Reply | ev.Outcome | Input) -> bool:
        if not isinstance(given, Input):
            self._taking = given
            self.play(lambda top: run_loop(top, self._ask))
            return True
        before = len(self.run.events)
        try:
            if given.message and not before:
                self.start((given.message,))
            else:
                self.give(given)
        except Conflict:
            return False
        except UsageError:
            if all(isinstance(each, ev.Resumed) for each in self.run.events[before:]):
                return False
            raise
        return True
