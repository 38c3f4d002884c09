"""The driver that answers the loop from a recorded run, and stops where the two part.

What came from outside (prompts, replies, results, decisions) and toolstate's own verdicts stand as
recorded. The user's limits, rules and routines are asked again for each event, and must lead to it.
"""

import functools
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from typing import Any, NoReturn

from attrs import define, field

from toolstate.engine.core.answers import review
from toolstate.engine.core.loop import Loop, advance_here, run_loop
from toolstate.engine.core.phases import after_answer, instead_of
from toolstate.engine.core.retries import exhausted
from toolstate.engine.core.scope import Scope
from toolstate.engine.core.step import Ask
from toolstate.engine.effects import Collect, Wait, waited_for
from toolstate.engine.engine import Engine
from toolstate.engine.journal.protocol import JournalLike
from toolstate.engine.journal.reading import load
from toolstate.engine.journal.redaction import PLACEHOLDER
from toolstate.engine.replay import real_tools, setups
from toolstate.engine.replay.differences import diff, doing
from toolstate.engine.replay.matching import fits
from toolstate.states import events as ev
from toolstate.states.errors import ReplayMismatch, UsageError, expect
from toolstate.states.fold import apply
from toolstate.states.nesting import run_at
from toolstate.states.progress import open_call
from toolstate.states.run import OrchestrationState
from toolstate.states.table import Trigger
from toolstate.states.values import dumps
from toolstate.tools.tool import Tool

_OUR_STOPS = ("no_progress", "context")
_OUR_REFUSALS = ("BadArguments", "BadReference")
_CallEvent = ev.CallStarted | ev.CallRefused | ev.Paused


def replay(
    path: JournalLike,
    engine: Engine,
    *,
    run_tools: bool | Iterable[str] = False,
    deps: Any = None,
) -> OrchestrationState:
    """Check that `engine` would do what a journal recorded, or raise ReplayMismatch.

    `run_tools` names tools to run for real; True means the read-only ones. They get `deps`, as
    do guards, approval rules, routines and the function for the system prompt.
    """
    recorded = load(path)
    run = OrchestrationState(id=recorded.id)
    return Replayer.of(recorded, run, engine, path, run_tools, deps).play(recorded.events)


def scope_of(run: OrchestrationState, engine: Engine, deps: Any, redacted: bool) -> Scope:
    expect("a replay", engine, Engine, "an Engine")
    return Scope(run, engine._config(deps), functools.partial(fits, placeholders=redacted))


@define
class Replayer:
    top: Scope
    source: object
    to_run: Callable[[Tool], bool]
    redacted: bool
    _loop: Loop | None = field(default=None, init=False)
    _event: ev.Event = field(init=False)  # the recorded one that the loop must come to next

    @classmethod
    def of(
        cls,
        recorded: OrchestrationState,
        run: OrchestrationState,
        engine: Engine,
        source: object,
        run_tools: bool | Iterable[str],
        deps: Any,
    ) -> "Replayer":
        redacted = recorded.events[0]["redacted"]
        top = scope_of(run, engine, deps, redacted)
        return cls(top, source, real_tools.chosen(run_tools, top.base, recorded.events), redacted)

    def play(self, events: Sequence[ev.Event]) -> OrchestrationState:
        """Go on with the run through events that follow its own.

        The engine answers for each run's last set-up. What another set-up did stands as recorded.
        """
        last = {each.within: each for each in events if isinstance(each, ev.Configured)}
        superseded: set[ev.Within] = set()
        closed_by_message = False  # it closes what is open, whatever the core would do
        with closing(self.top):
            for event in events:
                if isinstance(event, ev.Resumed | ev.Prompted):
                    closed_by_message = event.get("with_message", False)
                elif isinstance(event, ev.Configured):
                    superseded.discard(event.within)
                    if setups.gist(event) != setups.gist(last[event.within]):
                        superseded.add(event.within)
                unchecked = any(event.within[: len(each)] == each for each in superseded)
                if self.redacted and isinstance(event, ev.Stayed) and event.index is None:
                    unchecked = True  # a `when` raised, perhaps on an answer that is now hidden
                if unchecked or closed_by_message or _is_input(event):
                    self._loop = None
                else:
                    self._compare_setup(self.top)
                    self._compare_event(event, self._due(event))
                apply(self.top.run, event)
            self._compare_setup(self.top)
            self._guarded(lambda: waited_for(self.top.enter_all()))
        self.top.base.fill_output(self.top.run)
        return self.top.run

    def compare(self, what: str, recorded: Any, present: Any) -> None:
        """Raise unless two pieces of JSON data agree."""
        if not self.top.same(recorded, present):
            self.fail(f"{what} changed\n{diff(recorded, present)}")

    def fail(self, difference: str) -> NoReturn:
        run = self.top.run
        error = ReplayMismatch(
            f"{self.source}, at transition {len(run.transitions) + 1} (from {run.state}): "
            f"{difference}"
        )
        error.run = run
        raise error from None

    def _due(self, event: ev.Event) -> object:
        """The loop's next event, or the effect that the record has no answer to."""
        self._event, answer = event, None
        loop = self._loop = self._loop or run_loop(self.top, self._ask)
        while True:
            due = self._guarded(functools.partial(advance_here, loop, answer))
            answer = None
            match due, event:
                case Collect(), ev.CallEnded() as end if self._is_running(end):
                    answer = (*end.within, end.index), self._outcome(end)
                case ev.Configured() as setup, _:  # a sub-agent's, which differs from its record
                    self._compare_setup(self.top.at(setup.within))
                case Wait(), _:
                    pass
                case _:
                    return due

    def _ask(self, ask: Ask) -> Loop:
        """Takes the place of the model, and of toolstate's own verdicts on the way to it."""
        scope, event = ask.scope, self._event
        match event:
            case _ if event.within != scope.within:
                self._part(event, ask)
            case ev.Warned() | ev.Shortened() | ev.ModelFailed():
                yield event
            case ev.Consulted() | ev.Summarised():
                yield event
            case ev.Moved(reason=str(why)) | ev.Entered(reason=str(why)) if why in _OUR_STOPS:
                yield instead_of(scope, exhausted(why))
            case ev.Replied(origin="model") if event.tools_withheld == ask.tools_withheld:
                due = review(
                    scope.run,
                    scope.config,
                    event.reply,
                    tools_withheld=event.tools_withheld,
                    guided=event.guided,
                )
                rules, hidden = {event.broken_rule, due.broken_rule}, self._hidden(event.reply.text)
                hidden |= self._is_format_1 and due.broken_rule == "output"
                if len(rules) > 1 and ("require" in rules or not hidden):
                    self._part(event, due, verdict=True)
                yield from [event] if hidden else after_answer(scope, due)
            case _:
                self._part(event, ask)

    def _outcome(self, event: ev.CallEnded) -> ev.Outcome:
        scope = self.top.at(event.within)
        open = open_call(scope.run, event.index)
        assert open is not None  # or the journal would not have loaded
        tool = scope.config_of(open).tools._get(event.tool)
        if (
            tool is not None
            and self.to_run(tool)
            and real_tools.is_repeatable(event)
            and not self._hidden(open.arguments)
        ):
            self.compare(
                f"the result of call {event.index} ({event.tool})",
                real_tools.as_data(event.outcome),
                real_tools.as_data(real_tools.run_again(scope, open)),
            )
        retry = scope.config_of(open).retry_of(event.tool)
        return real_tools.under_present_rules(event.outcome, retry)

    def _is_running(self, event: ev.CallEnded) -> bool:
        open = open_call(self.top.at(event.within).run, event.index)
        return open is not None and open.status == "running"

    def _compare_setup(self, scope: Scope) -> None:
        recorded = scope.progress.configured
        if recorded is None and scope.parent:
            self.fail("a routine has become a sub-agent")
        if recorded is not None and recorded is not scope.checked_setup:
            for what, old, new in setups.compared(recorded, scope):
                self.compare(what + " of a sub-agent" * bool(scope.parent), old, new)
            scope.checked_setup = recorded

    def _compare_event(self, event: ev.Event, due: Any) -> None:
        hidden_move = isinstance(event, ev.Entered | ev.Stayed) and self._judges_hidden(event)
        match event, due:
            case _ if not isinstance(due, ev.Event) or due.within != event.within:
                self._part(event, due)
            case _ if isinstance(event, _CallEvent) and isinstance(due, _CallEvent):
                if not self._stands(event, due):
                    self._compare_call(event, due)
            case _, ev.Entered() | ev.Stayed() if hidden_move:
                pass
            case _ if _gist(event) != _gist(due):
                self._part(event, due)
            case ev.Briefed(system), _:
                self.compare("the system prompt of the turn", system or "", due.system or "")
            case ev.CallEnded() as end, _:
                self._compare_end(end, due)
            case ev.Replied(origin="model") as said, _:
                if said.next_phase != due.next_phase:
                    self._part(event, due, verdict=True)
            case ev.Replied(reply), _:
                old, new = ([[c.name, c.arguments] for c in r.calls] for r in (reply, due.reply))
                self.compare(f"the calls of the {due.origin}", old, new)

    def _compare_end(self, event: ev.CallEnded, due: ev.CallEnded) -> None:
        if not self._is_running(event):  # a nested run's end, which the present code has decided
            old, new = ([each.outcome.result, each.outcome.error_type] for each in (event, due))
            self.compare(f"the result of call {event.index} ({event.tool})", old, new)
        if due.will_retry != event.will_retry:
            self._part(event, due, verdict=True)

    def _stands(self, event: _CallEvent, due: _CallEvent) -> bool:
        """Whether the recorded fate of a call holds even if the core now chooses another."""
        if "LimitReached" in (event.get("error_type"), due.get("error_type")):
            return False
        if event.get("error_type") in _OUR_REFUSALS:
            return True
        mended = isinstance(event, ev.Paused) or event.get("unmended") is not None
        if (mended or self._is_format_1) and due.get("error_type") == "BadArguments":
            return True
        # No check, guard or approval rule can judge a placeholder.
        return self._hidden(_call(event).arguments) or self._hidden(_call(due).arguments)

    def _compare_call(self, event: _CallEvent, due: _CallEvent) -> None:
        if _call_gist(event) != _call_gist(due):
            self._part(event, due)
        call = _call(event)
        name = f"call {call.index} ({call.tool})"
        if isinstance(event, ev.CallRefused) and isinstance(due, ev.CallRefused):
            if event.error_type == "Refused" and not due.error.startswith("The guard of "):
                self.compare(f"the guard's reason for refusing {name}", event.error, due.error)
        elif not self.top.same(call.arguments, _call(due).arguments):
            resolved = (each.get("unmended") or _call(each).arguments for each in (event, due))
            self.compare(f"the arguments of {name}", *resolved)

    def _judges_hidden(self, event: ev.Entered | ev.Stayed) -> bool:
        """No `when` can judge a placeholder."""
        if not self.redacted or event.index is None:
            return False
        return self._hidden(
            run_at(self.top.run, event.within).execution_history[event.index].result
        )

    def _guarded(self, work: Callable[[], Any]) -> Any:
        """A routine that has changed or gone is a mismatch like any other."""
        try:
            return work()
        except (ReplayMismatch, UsageError) as error:
            if error.run:
                raise
            hint = "\nThe journal is redacted: code that looks into a hidden value cannot replay."
            self.fail(f"{error}{hint * self.redacted}")

    def _part(self, event: ev.Event, due: object, *, verdict: bool = False) -> NoReturn:
        self.fail(
            "the engine's limits or rules now lead elsewhere\n"
            f"- recorded: {doing(event, verdict)}\n+ now: {doing(due, verdict)}"
        )

    @property
    def _is_format_1(self) -> bool:
        """Format 1 checked arguments and answers less strictly, and what it accepted stands."""
        return bool(self.top.run.events[0]["version"] == 1)

    def _hidden(self, data: Any) -> bool:
        return self.redacted and bool(PLACEHOLDER.search(dumps(data)))


def _is_input(event: ev.Event) -> bool:
    """Whether a caller or a driver made the event, and not the loop."""
    match event:
        case ev.Started():
            return not event.within
        case ev.Entered(cause="start") | ev.Moved(Trigger.RESUME_MODEL | Trigger.RESUME_TOOLS):
            return True
    given = ev.Configured | ev.Resumed | ev.Prompted | ev.Decided | ev.ResultAdded
    return isinstance(event, given | ev.CallWithdrawn)


def _gist(event: ev.Event) -> tuple[object, ...]:
    names = ("index", "phase", "origin", *("trigger", "reason") * isinstance(event, ev.Moved))
    return event.type, *map(event.get, names)


def _call(event: _CallEvent) -> ev.CallStarted | ev.CallRefused | ev.Pending:
    return event.pending if isinstance(event, ev.Paused) else event


def _call_gist(event: _CallEvent) -> tuple[object, ...]:
    """The reason for a pause is left out: it is toolstate's verdict, and stands as recorded."""
    call = _call(event)
    return (
        event.type,
        call.index,
        call.tool,
        call.get("error_type"),
        event.get("effect") == "routine",
    )
