"""Driving the core with a recorded run, and stopping where the two part.

What came from outside (prompts, replies, results, decisions) and toolstate's own verdicts stand as
recorded. The user's limits and rules are asked again before each event, and must lead to it.
"""

from collections.abc import Iterable, Sequence
from typing import Any, NoReturn

from attrs import define, field

from toolstate.engine.config import Config
from toolstate.engine.core.answers import review
from toolstate.engine.core.step import Ask, ended, step
from toolstate.engine.drivers.session import fill_output
from toolstate.engine.effects import Collect, Wait
from toolstate.engine.engine import Engine
from toolstate.engine.journal.protocol import JournalLike
from toolstate.engine.journal.reading import load
from toolstate.engine.journal.redaction import PLACEHOLDER
from toolstate.engine.replay import real_tools
from toolstate.engine.replay.differences import diff, doing
from toolstate.engine.replay.format_1 import as_recorded, declared
from toolstate.engine.replay.matching import fits
from toolstate.states import events as ev
from toolstate.states.errors import ReplayMismatch, UsageError
from toolstate.states.fold import apply
from toolstate.states.run import OrchestrationState
from toolstate.states.table import Trigger
from toolstate.states.values import brief, dumps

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

    `run_tools` names tools to run for real, with `deps`; True means the read-only ones.
    """
    recorded = load(path)
    run = OrchestrationState(id=recorded.id)
    return Replayer.of(recorded, run, engine, path, run_tools, deps).play(recorded.events)


@define
class Replayer:
    run: OrchestrationState
    config: Config
    source: object
    to_run: set[str]
    deps: Any
    redacted: bool
    _compared: ev.Configured | None = field(default=None, init=False)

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
        if not isinstance(engine, Engine):
            raise UsageError(f"a replay takes an Engine, not {brief(repr(engine))}")
        config = engine._config()
        to_run = real_tools.chosen(run_tools, config.tools)
        return cls(run, config, source, to_run, deps, recorded.events[0]["redacted"])

    def play(self, events: Sequence[ev.Event]) -> OrchestrationState:
        """Go on with `run` through events that follow its own.

        The engine answers for the last setup. What another setup did stands as recorded.
        """
        setups = [event for event in events if isinstance(event, ev.Configured)]
        superseded = False
        closing = False  # a new message closes what is open, whatever the core would do
        for event in events:
            match event:
                case ev.Resumed():
                    closing = event.with_message
                case ev.Prompted():
                    closing = False
                case ev.Configured():
                    superseded = _setup(event) != _setup(setups[-1])
                case ev.Started() | ev.Decided() | ev.ResultAdded():
                    pass
                case ev.Moved(Trigger.RESUME_MODEL | Trigger.RESUME_TOOLS):
                    pass
                case _ if not closing and not superseded:
                    self._compare_setup()
                    self._compare_step(event)
            apply(self.run, event)
        self._compare_setup()
        fill_output(self.run, self.config)
        return self.run

    def compare(self, what: str, recorded: Any, present: Any) -> None:
        """Raise unless two pieces of JSON data agree."""
        if not self._same(recorded, present):
            self.fail(f"{what} changed\n{diff(recorded, present)}")

    def fail(self, difference: str) -> NoReturn:
        run = self.run
        error = ReplayMismatch(
            f"{self.source}, at transition {len(run.transitions) + 1} (from {run.state}): "
            f"{difference}"
        )
        error.run = run
        raise error

    def _compare_setup(self) -> None:
        recorded = self.run._configured
        if recorded is None or recorded is self._compared:
            return
        self._compared = recorded
        if self.run.events[0]["version"] == 1:
            self.config = as_recorded(self.config, recorded, self._same)
        present = self.config.as_event()
        self.compare("the system prompt", recorded.system or "", present.system or "")
        names = ([spec.name for spec in setup.tools] for setup in (recorded, present))
        self.compare("the list of tools", *names)
        for pair in zip(recorded.tools, present.tools, strict=True):
            self.compare(f"the schema of the tool {pair[0].name}", *map(declared, pair))
        self.compare("the schema of the output", recorded.output, present.output)

    def _compare_step(self, event: ev.Event) -> None:
        due = step(self.run, self.config)
        due = due.then if isinstance(due, Wait) else due
        match event, due:
            case ev.Warned() | ev.Shortened() | ev.ModelFailed(), Ask():
                pass
            case ev.Moved(reason=reason), Ask() if reason in _OUR_STOPS:
                pass
            case ev.Moved(trigger, reason), ev.Moved(then, why) if (trigger, reason) == (then, why):
                pass
            case ev.Replied() as replied, Ask(withheld) if replied.tools_withheld == withheld:
                self._compare_reply(replied)
            case ev.CallEnded() as end, Collect():
                self._compare_end(end)
            case _ if isinstance(event, _CallEvent) and isinstance(due, _CallEvent):
                if not self._stands(event, due):
                    self._compare_call(event, due)
            case _:
                self._part(event, due)

    def _compare_reply(self, event: ev.Replied) -> None:
        due = review(
            self.run,
            self.config,
            event.reply,
            tools_withheld=event.tools_withheld,
            guided=event.guided,
        )
        rules = {event.broken_rule, due.broken_rule}
        if len(rules) > 1 and ("require" in rules or not self._hidden(event.reply.text)):
            self._part(event, due, verdict=True)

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
        if _gist(event) != _gist(due):
            self._part(event, due)
        call = _call(event)
        name = f"call {call.index} ({call.tool})"
        if isinstance(event, ev.CallRefused) and isinstance(due, ev.CallRefused):
            if event.error_type == "Refused" and not due.error.startswith("The guard of "):
                self.compare(f"the guard's reason for refusing {name}", event.error, due.error)
        elif not self._same(call.arguments, _call(due).arguments):
            resolved = (each.get("unmended") or _call(each).arguments for each in (event, due))
            self.compare(f"the arguments of {name}", *resolved)

    def _compare_end(self, event: ev.CallEnded) -> None:
        run, config = self.run, self.config
        open = run._open_call(event.index)
        assert open is not None  # or the journal would not have loaded
        outcome = real_tools.under_present_rules(event.outcome, config.retry_of(event.tool))
        if (due := ended(run, config, event.index, outcome)).will_retry != event.will_retry:
            self._part(event, due, verdict=True)
        if (
            event.tool in self.to_run
            and real_tools.is_repeatable(event)
            and not self._hidden(open.arguments)
        ):
            present = real_tools.run_again(run.id, open, config, self.deps)
            self.compare(
                f"the result of call {event.index} ({event.tool})",
                real_tools.as_data(event.outcome),
                real_tools.as_data(present),
            )

    def _part(self, event: ev.Event, due: object, *, verdict: bool = False) -> NoReturn:
        self.fail(
            "the engine's limits or rules now lead elsewhere\n"
            f"- recorded: {doing(event, verdict)}\n+ now: {doing(due, verdict)}"
        )

    def _same(self, recorded: Any, present: Any) -> bool:
        return fits(recorded, present, placeholders=self.redacted)

    def _hidden(self, data: Any) -> bool:
        return self.redacted and bool(PLACEHOLDER.search(dumps(data)))


def _setup(event: ev.Configured) -> tuple[object, ...]:
    return event.system, event.tools, event.output


def _call(event: _CallEvent) -> ev.CallStarted | ev.CallRefused | ev.Pending:
    return event.pending if isinstance(event, ev.Paused) else event


def _gist(event: _CallEvent) -> tuple[object, ...]:
    """The reason for a pause is left out: it is toolstate's verdict, and stands as recorded."""
    call = _call(event)
    return event.type, call.index, call.tool, call.get("error_type")
