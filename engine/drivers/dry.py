"""The driver of a dry run, in which no tool runs, no journal is written and no listener is told.

`rehearse` and `explore` each say where the answers come from. The clock is theirs too, so a wait
of days takes no time.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import closing
from datetime import datetime

from toolstate.engine.config import Config
from toolstate.engine.core.frame import Frame
from toolstate.engine.core.inputs import Input
from toolstate.engine.core.loop import advance_here
from toolstate.engine.core.resuming import resuming
from toolstate.engine.effects import Collect, Delay, Describe, Loop, Send
from toolstate.engine.models.protocol import Delta
from toolstate.states import events as ev
from toolstate.states.fold import apply
from toolstate.states.nesting import open_calls
from toolstate.states.progress import OpenCall
from toolstate.states.run import OrchestrationState


class DryRun(ABC):
    def __init__(self, config: Config, run: OrchestrationState, now: datetime) -> None:
        self.config, self.run, self.now = config, run, now

    @abstractmethod
    def answer(self, top: Frame, effect: Describe | Send | Delay) -> object:
        """What the model comes back with. A Delay needs no answer."""

    @abstractmethod
    def outcome(self, frame: Frame, open: OpenCall) -> ev.Outcome:
        """What a try of a call comes to."""

    def record(self, event: ev.Event) -> None:
        apply(self.run, ev.stamp(event, self.run.id, self.now.timestamp()))

    def rest(self, top: Frame) -> None:  # noqa: B027 (it is optional)
        """The run has nothing more to do for now."""

    def give(self, given: Input) -> None:
        self.play(lambda top: resuming(top, given, self.now))

    def play(self, begin: Callable[[Frame], Loop]) -> None:
        """Go on with the run, in place, until the loop ends."""
        with closing(Frame(self.run, self.config, overlaps=False)) as top:
            loop = begin(top)
            answer: object = None
            while (effect := advance_here(loop, answer)) is not None:
                answer = None
                match effect:
                    case Collect():
                        running = (e for e in open_calls(self.run) if e[1].status == "running")
                        within, open = next(running)
                        answer = (*within, open.index), self.outcome(top.at(within), open)
                    case Describe() | Send() | Delay():
                        answer = self.answer(top, effect)
                    case Delta():
                        pass
                    case _:
                        self.record(effect)
            self.rest(top)
