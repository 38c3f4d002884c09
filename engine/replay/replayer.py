"""The driver that answers the core from a recorded run, and stops where the two part.

What came from outside (prompts, replies, results, decisions) and toolstate's own verdicts stand as
recorded. The user's limits, rules and routines are asked again for each event, and must lead to it.
"""

import functools
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from typing import Any, NoReturn

from attrs import define, evolve

from toolstate.engine.core.answers import review
from toolstate.engine.core.deciders import Ask
from toolstate.engine.core.endings import ended
from toolstate.engine.core.frame import Frame
from toolstate.engine.core.loop import next_due
from toolstate.engine.core.moves import move_or_ending, with_its_move
from toolstate.engine.effects import Collect, Delay, waited_for
from toolstate.engine.engine import Engine
from toolstate.engine.journal.protocol import JournalLike
from toolstate.engine.journal.reading import load
from toolstate.engine.journal.redaction import PLACEHOLDER
from toolstate.engine.replay import old_defaults, real_tools, setups
from toolstate.engine.replay.differences import diff, doing
from toolstate.engine.replay.matching import fits
from toolstate.states import events as ev
from toolstate.states.errors import ReplayMismatch, UsageError, expect
from toolstate.states.fold import apply
from toolstate.states.nesting import run_at
from toolstate.states.progress import OpenCall, open_call, progress
from toolstate.states.run import OrchestrationState
from toolstate.states.table import Trigger
from toolstate.states.values import dumps
from toolstate.tools.tool import Tool

_OUR_STOPS = ("no_progress", "context", "bad_replies")
_OUR_REFUSALS = ("BadArguments", "BadReference")
_CallEvent = ev.CallStarted | ev.CallRefused | ev.Paused
_INPUTS = (
    ev.Upgraded, ev.Forked, ev.Configured, ev.Defaulted, ev.Resumed, ev.Prompted, ev.Decided,
    ev.Signalled, ev.ResultAdded, ev.CallWithdrawn,
)  # fmt: skip
# These are the fields that say what an event does, as against what it says or how long it took.
_GIST = ("type", "within", "index", "phase", "next_phase", "unjudged", "by", "kind", "will_retry")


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


def frame_of(run: OrchestrationState, engine: Engine, deps: Any, redacted: bool) -> Frame:
    expect("a replay", engine, Engine, "an Engine")
    return Frame(run, engine._config(deps), functools.partial(fits, placeholders=redacted))


@define
class Replayer:
    top: Frame
    source: object
    to_run: Callable[[Tool], bool]
    redacted: bool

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
        top = frame_of(run, engine, deps, redacted)
        top.recorded_run = recorded
        return cls(top, source, real_tools.chosen(run_tools, top.base, recorded.events), redacted)

    def play(self, events: Sequence[ev.Event]) -> OrchestrationState:
        """Go on with the run through events that follow its own.

        The engine answers for each run's last set-up. What another set-up did stands as recorded.
        """
        last = {each.within: each for each in events if isinstance(each, ev.Configured)}
        superseded: set[ev.Within] = set()
        closing_for_a_message = False
        with closing(self.top):
            for event in events:
                if isinstance(event, ev.Resumed | ev.Prompted):
                    closing_for_a_message = self._is_old and event.get("with_message", False)
                elif isinstance(event, ev.Configured):
                    superseded.discard(event.within)
                    if setups.gist(event) != setups.gist(last[event.within]):
                        superseded.add(event.within)
                unchecked = any(event.within[: len(each)] == each for each in superseded)
                if not (unchecked or closing_for_a_message or self._is_input(event)):
                    self._compare_setup(self.top)
                    self._guarded(functools.partial(self._check, event))
                if isinstance(event, ev.CallEnded | ev.CallRefused) and not unchecked:
                    self.top.forget((*event.within, event.index))
                apply(self.top.run, event)
            self._compare_setup(self.top)
            self._guarded(lambda: waited_for(self.top.enter_all()))
        self.top.base.fill_types(self.top.run)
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

    def _is_input(self, event: ev.Event) -> bool:
        """Whether a caller or a driver made the event, and not the loop."""
        match event:
            case ev.Started(within=within):
                return not within or within[-1] < 0
            case ev.Entered(cause="start" | "renamed"):
                return True
            case ev.Transitioned(Trigger.RESUME_MODEL | Trigger.RESUME_TOOLS):
                return True
            case ev.Interrupted(cause):
                return cause.kind not in ("signal", "timeout")
            case ev.Paused(pending):  # A question may be asked again, and a crash is no choice.
                open = open_call(run_at(self.top.run, event.within), pending.index)
                return open is not None and (open.status == "paused" or open.is_lost_write)
        return isinstance(event, _INPUTS)

    def _check(self, event: ev.Event) -> None:
        due = self._due(event)
        is_old = self._is_old and not isinstance(event, ev.Started)
        if is_old and old_defaults.stands(self.top.at(event.within), event, due):
            return
        if self.redacted and self._judges_hidden(event, due):
            return
        if not isinstance(due, ev.Event):
            self._part(event, due)
        if (
            isinstance(event, _CallEvent)
            and isinstance(due, _CallEvent)
            and due.within == event.within
        ):
            if not self._stands(event, due):
                self._compare_call(event, due)
            return
        if isinstance(event, ev.CallEnded) and isinstance(due, ev.CallEnded):
            old, new = ([each.outcome.result, each.outcome.error_type] for each in (event, due))
            self.compare(f"the result of call {event.index} ({event.tool})", old, new)
        if _gist(event) != _gist(due):
            self._part(event, due, verdict=type(event) is type(due))
        if "data" in event:
            self.compare("the change to the data", event["data"], due["data"])
        match event:
            case ev.Briefed(system):
                self.compare("the system prompt of the turn", system or "", due["system"] or "")
            case ev.Said(text, by="phase"):
                self.compare("what the phase says", text, due["text"])
            case ev.Issued(calls, by="phase" | "prompt"):  # A routine checks its own steps.
                both = ([[c.name, c.arguments] for c in each] for each in (calls, due["calls"]))
                self.compare(f"the calls of the {event.by}", *both)

    def _due(self, event: ev.Event) -> object:
        """The core's next event, or the effect that the record has no answer to."""
        index = event.get("index") if isinstance(event, ev.CallEnded | ev.CallRefused) else None
        toward = () if isinstance(event, ev.Woken) else event.within
        due = waited_for(next_due(self.top, toward if index is None else (*toward, index)))
        match due:
            case ev.Configured(within=within):  # A sub-agent's differs from its record.
                self._compare_setup(self.top.at(within))
                return self._due(event)
            case Delay(then):
                return then
            case Collect() if isinstance(event, ev.CallEnded) and (open := self._running(event)):
                frame = self.top.at(event.within)
                return ev.place(ended(frame, open, self._outcome(frame, open, event)), event.within)
            case Ask() as ask if ask.frame.within == event.within:
                return self._answer(ask, event) or ask
            case ev.Transitioned(reason="max_total_tokens" | "max_seconds") as limit:
                # A request that went out beside others was sent before they had spent the limit.
                around = self.top.at(event.within).lineage() if ev.usage_of(event) else ()
                overlapped = any(each.call and not each.call.alone for each in around)
                return event if overlapped else limit
            case other:
                return other

    def _answer(self, ask: Ask, event: ev.Event) -> ev.Event | None:
        """Takes the place of the model, and of toolstate's own verdicts on the way to it."""
        frame, workflow = ask.frame, ask.config.workflow
        match event:
            case ev.Warned() | ev.Shortened() | ev.ModelFailed() | ev.Consulted() | ev.Summarised():
                return event
            case ev.Filled() | ev.Planned() | ev.Issued(by="guided" | "form") | ev.Said(by="form"):
                return event
            case ev.Entered(cause="choose" | "leave", index=None):
                return event
            case ev.Transitioned(reason="bad_rule", cause=None) if workflow and workflow._forms:
                return event  # A form's `confirm`, or the `set` of a choice that it took, raised.
            case ev.Said(by="guided"):
                return with_its_move(
                    frame, evolve(event, next_phase=None, data=None, move=None, unjudged=False)
                )
            case ev.Transitioned(reason=why) | ev.Entered(reason=why) if why in _OUR_STOPS:
                return ev.place(move_or_ending(frame, ev.exhausted(why or "")), frame.within)
            case ev.Transitioned(cause=cause) if cause:
                return ev.place(move_or_ending(frame, ev.exhausted(cause.value)), frame.within)
            case ev.Replied() if event.tools_withheld == ask.tools_withheld:
                due = review(
                    frame, event.reply, tools_withheld=ask.tools_withheld, guided=event.guided
                )
                rules = {event.broken_rule, due.broken_rule}
                if self._hidden(event.reply.text) and (len(rules) == 1 or "require" not in rules):
                    return event
                return ev.place(due, frame.within)
        return None

    def _outcome(self, frame: Frame, open: OpenCall, event: ev.CallEnded) -> ev.Outcome:
        tool = frame.target_of(open)
        repeatable = real_tools.is_repeatable(event) and not self._hidden(open.arguments)
        if isinstance(tool, Tool) and self.to_run(tool) and repeatable:
            self.compare(
                f"the result of call {event.index} ({event.tool})",
                real_tools.as_data(event.outcome),
                real_tools.as_data(real_tools.run_again(frame, open)),
            )
        return real_tools.under_present_rules(event.outcome, frame.retry_of(tool))

    def _running(self, event: ev.CallEnded) -> OpenCall | None:
        open = open_call(run_at(self.top.run, event.within), event.index)
        return open if open and open.status == "running" else None

    def _compare_setup(self, frame: Frame) -> None:
        recorded = frame.progress.configured
        if recorded is None and frame.parent:
            self.fail("a routine has become a sub-agent")
        if recorded is not None and recorded is not frame.checked_setup:
            for what, old, new in setups.compared(recorded, frame):
                self.compare(f"{what} of a sub-agent" if frame.parent else what, old, new)
            frame.checked_setup = recorded

    def _stands(self, event: _CallEvent, due: _CallEvent) -> bool:
        """Whether the recorded fate of a call holds even if the core now chooses another."""
        if "LimitReached" in (event.get("error_type"), due.get("error_type")):
            return False
        if event.get("error_type") in _OUR_REFUSALS:
            return True
        mended = isinstance(event, ev.Paused) or event.get("unmended") is not None
        if mended and due.get("error_type") == "BadArguments":
            return True
        # No check, guard or approval rule can judge a placeholder.
        return self._hidden(_call(event).arguments) or self._hidden(_call(due).arguments)

    def _compare_call(self, event: _CallEvent, due: _CallEvent) -> None:
        if _call_gist(event) != _call_gist(due):
            self._part(event, due)
        call, now = _call(event), _call(due).arguments or {}
        name = f"call {call.index} ({call.tool})"
        if isinstance(call, ev.CallRefused) and isinstance(due, ev.CallRefused):
            if due.by_guard:
                self.compare(f"the guard's reason for refusing {name}", call.error, due.error)
        elif isinstance(call, ev.Pending):
            # A routine checks its own waits, and the defaults that a person is shown are ours.
            if call.reason in ("approval", "unknown_outcome"):
                shown = {key: value for key, value in now.items() if key in call.arguments}
                self.compare(
                    f"the arguments of {name}", call.arguments, shown if self._is_old else now
                )
        elif not self.top.same(call.arguments, now):
            resolved = (each.get("unmended") or _call(each).arguments for each in (event, due))
            self.compare(f"the arguments of {name}", *resolved)

    def _judges_hidden(self, event: ev.Event, due: object) -> bool:
        """No function of the workflow can judge a placeholder."""
        run = run_at(self.top.run, event.within) if event.type != "started" else self.top.run
        now = progress(run)
        judged = [each.value for each in now.stay.unjudged] + [
            run.execution_history[each.index].result if each.index is not None else now.answer
            for each in now.stay.unjudged
        ]
        of_the_workflow = ev.Entered | ev.Stayed | ev.Interrupted | ev.Said | ev.Issued | ev.Replied
        broke = isinstance(due, ev.Transitioned) and due.reason == "bad_rule"
        return (broke or isinstance(due, of_the_workflow)) and self._hidden([judged, now.data])

    def _guarded(self, work: Callable[[], Any]) -> None:
        """A routine that has changed or gone is a mismatch like any other."""
        try:
            work()
        except (ReplayMismatch, UsageError) as error:
            if error.run:
                raise
            hint = "\nThe journal is redacted: code that looks into a hidden value cannot replay."
            self.fail(f"{error}{hint}" if self.redacted else str(error))

    def _part(self, event: ev.Event, due: object, *, verdict: bool = False) -> NoReturn:
        self.fail(
            "the engine's limits or rules now lead elsewhere\n"
            f"- recorded: {doing(event, verdict)}\n+ now: {doing(due, verdict)}"
        )

    @property
    def _is_old(self) -> bool:
        return self.top.progress.version < ev.VERSION

    def _hidden(self, data: Any) -> bool:
        return self.redacted and bool(PLACEHOLDER.search(dumps(data)))


def _gist(event: ev.Event) -> list[object]:
    more = ("trigger", "reason") if isinstance(event, ev.Transitioned) else ("broken_rule",)
    return [event.get(name) for name in (*_GIST, *more)]


def _call(event: _CallEvent) -> ev.CallStarted | ev.CallRefused | ev.Pending:
    return event.pending if isinstance(event, ev.Paused) else event


def _call_gist(event: _CallEvent) -> tuple[object, ...]:
    """The reason for a pause is left out: it is toolstate's verdict, and stands as recorded."""
    call, descends = _call(event), isinstance(event, ev.CallStarted) and event.effect == "routine"
    return event.type, call.index, call.tool, call.get("error_type"), descends
