"""A test's runs: recorded once against the live model, and replayed from then on."""

import tempfile
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from attrs import define, field, frozen

from toolstate.engine.core.decisions import decided_events
from toolstate.engine.core.inputs import resume_input
from toolstate.engine.core.loop import advance_here
from toolstate.engine.core.messages import answer_to
from toolstate.engine.core.resuming import resuming
from toolstate.engine.engine import Engine
from toolstate.engine.journal.codec import to_fields
from toolstate.engine.journal.copying import save
from toolstate.engine.journal.reading import failure, load
from toolstate.engine.journal.redaction import Secrets, patterns_of
from toolstate.engine.replay.replayer import Replayer, frame_of
from toolstate.engine.requests.prompt import Prompt, to_messages
from toolstate.states import events as ev
from toolstate.states.errors import JournalError, ReplayMismatch, UsageError
from toolstate.states.fold import apply
from toolstate.states.messages import Message
from toolstate.states.progress import copy_of, progress
from toolstate.states.run import OrchestrationState

_FLAG = "--toolstate-record"


@frozen
class _Recording:
    path: Path
    redact: Secrets
    run_tools: bool | Iterable[str]


@define
class Recorder:
    """Even when live, it returns a replay of the journal, so a test sees the same either way."""

    _folder: Path
    _name: str
    _live: bool
    _recordings: dict[str, _Recording] = field(factory=dict, init=False)  # by run id
    _live_runs: dict[Path, OrchestrationState] = field(factory=dict, init=False)
    _count: int = field(default=0, init=False)

    def run(
        self,
        engine: Engine,
        prompt: Prompt,
        *,
        deps: Any = None,
        redact: Secrets = (),
        run_tools: bool | Iterable[str] = False,
    ) -> OrchestrationState:
        """`engine.run`. `redact` is that of `save`, and `run_tools` that of `replay`."""
        __tracebackhide__ = True
        self._count += 1
        name = self._name if self._count == 1 else f"{self._name}.{self._count}"
        recording = _Recording(self._folder / f"{name}.jsonl", patterns_of(redact), run_tools)
        if self._live:
            self._keep(engine.run(prompt, deps=deps), recording)
        given = [ev.Started(to_messages(prompt))]
        run = self._replay(OrchestrationState(), engine, recording, "the prompt", given, deps)
        self._recordings[run.id] = recording
        return run

    def resume(
        self,
        engine: Engine,
        run: OrchestrationState,
        message: Prompt | None = None,
        *,
        decisions: Mapping[str, ev.Decision] | None = None,
        deps: Any = None,
    ) -> OrchestrationState:
        """`engine.resume`, for the last state that this fixture returned for the run."""
        __tracebackhide__ = True
        if not isinstance(run, OrchestrationState) or run.id not in self._recordings:
            raise UsageError("recorded.resume takes a state that recorded.run gave this test")
        recording = self._recordings[run.id]
        given = resume_input(message, decisions)
        with closing(frame_of(run, engine, deps, run.events[0]["redacted"])) as top:
            # The recorded time decides whether a timer is due, and today's does not.
            now = (
                engine._config().now()
                if self._live
                else progress(run).local(_next_time(recording, run))
            )
            if advance_here(resuming(top, given, now), None) is None:
                return run
            answer = given.message and answer_to(top, given.message)
        if self._live:
            live = copy_of(self._live_runs[recording.path])
            if len(run.events) < len(live.events):
                raise UsageError("a recording cannot branch: resume the run's latest state")
            for added in run.events[len(live.events) :]:
                apply(live, added)
            self._keep(engine.resume(live, message, decisions=decisions, deps=deps), recording)
        inputs: list[ev.Event] = [*decided_events(run, given.decisions)]
        if given.message:
            inputs.append(answer or ev.Prompted(given.message))
        return self._replay(copy_of(run), engine, recording, "the input to resume", inputs, deps)

    def _keep(self, run: OrchestrationState, recording: _Recording) -> None:
        path = recording.path
        if run.exhausted_reason == "model_unavailable" and path.exists():
            raise JournalError(
                f"the model was unavailable ({run.error}), so {path} is left as it was: "
                "delete it if the outage is what you mean to record"
            )
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=path.parent) as folder:
                save(run, Path(folder, path.name), redact=recording.redact)
                Path(folder, path.name).replace(path)
        except OSError as error:
            raise failure(path, "write to", error) from None
        self._live_runs[path] = run

    def _replay(
        self,
        run: OrchestrationState,
        engine: Engine,
        recording: _Recording,
        what: str,
        given: Sequence[ev.Event],
        deps: Any,
    ) -> OrchestrationState:
        """Replay as much as one `run` or `resume` recorded, if it was `given` the same."""
        __tracebackhide__ = True
        path = recording.path
        if not path.exists():
            raise JournalError(f"there is no recording at {path}: run pytest {_FLAG} to make it")
        whole, done = load(path), len(run.events)
        run.id = whole.id
        ends = (
            at
            for at, event in enumerate(whole.events)
            if at > done and isinstance(event, ev.Resumed | ev.ResultAdded)
        )
        events = whole.events[done : next(ends, None)]
        # While recording, the tools have just run.
        run_tools = not self._live and recording.run_tools
        replayer = Replayer.of(whole, run, engine, path, run_tools, deps)
        try:
            if not events:
                replayer.fail("the recording ends here, and the test resumes the run")
            added = (
                [to_fields(e) for e in each.events[:done] if isinstance(e, ev.ResultAdded)]
                for each in (whole, run)
            )
            replayer.compare("what add_tool_result was given", *added)
            if isinstance(events[0], ev.ResultAdded):
                replayer.fail("the recording has a result from add_tool_result here")
            replayer.compare(what, _inputs(events), _inputs(given))
            return replayer.play(events)
        except ReplayMismatch as error:
            error.add_note(f"If the change is intended, record again with pytest {_FLAG}")
            raise error.with_traceback(None) from None


def _next_time(recording: _Recording, run: OrchestrationState) -> float:
    events = load(recording.path).events
    return events[min(len(run.events), len(events) - 1)].at


def _inputs(events: Iterable[ev.Event]) -> list[Any]:
    """What the caller gave, whether a message began a turn, was held or was answered aside."""
    decisions, messages = list[Any](), list[Any]()
    for event in events:
        match event:
            case ev.Decided():
                decisions.append(to_fields(event))
            case ev.Started(given, within=()):
                messages.append([each.to_dict() for each in given])
            case ev.Started([*_, said], within=(index,)) if index < 0:
                messages.append(said.to_dict())
            case ev.Prompted(said) | ev.Interrupted(message=Message() as said):
                messages.append(said.to_dict())
    return decisions + messages[:1]
