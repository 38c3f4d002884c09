"""A run's events, retold as steps for a person to read."""

from collections.abc import Iterable
from typing import Any, Literal, assert_never

from attrs import evolve, frozen

from toolstate.diagrams.advice import why_pending
from toolstate.diagrams.text import count, line, seconds, value_line
from toolstate.states import events as ev
from toolstate.states.fold import apply
from toolstate.states.messages import Call, Image, Message, Result, Usage
from toolstate.states.progress import open_call
from toolstate.states.references import references_in
from toolstate.states.run import OrchestrationState
from toolstate.states.table import State, Transition, Trigger
from toolstate.states.values import brief

Actor = Literal["user", "model", "tool", "engine"]
# retried: this try failed and another follows. paused: the call waits for a person.
Status = Literal["waiting", "running", "ok", "failed", "retried", "paused", "approved", "denied"]
_SHORTEST_ARGUMENT = 16  # characters, with its name


@frozen(kw_only=True)
class CallView:
    """What is known of one call at one step."""

    index: int
    tool: str
    asked: Any  # the arguments as the model wrote them
    arguments: dict[str, Any] | None = None  # as resolved and mended, once they are
    references: tuple[tuple[int, str], ...] = ()  # the call and path of each `$[n].field`
    recovered: bool = False  # found in the reply's text
    imported: bool = False  # it came with the prompt, and this run did not make it
    status: Status = "waiting"
    attempts: int = 0
    outcome: ev.Outcome | None = None  # the result or the error of the latest try
    pending: ev.Pending | None = None

    @property
    def name(self) -> str:
        return f"$[{self.index}] {line(self.tool, 40)}"

    @property
    def kind(self) -> tuple[object, ...]:
        """Only calls of one kind may be folded together."""
        outcome = self.outcome or ev.Outcome()
        return self.tool, self.imported, outcome.error_type, outcome.error

    def listed(self, length: int = 60) -> str:
        """The arguments on one line: as resolved once they are, and as asked until then."""
        shown = self.asked if self.arguments is None else self.arguments
        if not isinstance(shown, dict):
            return value_line(shown, length)
        pairs = zip(shown.items(), range(length), strict=False)
        listed = [f"{key[:length]}={value_line(item, length)}" for (key, item), _ in pairs]
        # The longest arguments give way, so that one of them does not push out the rest.
        each = length
        while each > _SHORTEST_ARGUMENT and sum(min(each, len(a)) + 2 for a in listed) > length + 2:
            each -= 1
        return line(", ".join(brief(argument, each) for argument in listed), length)

    def signature(self, length: int = 60) -> str:
        return f"{self.name}({self.listed(length)})"

    def standing(self, length: int = 80) -> str:
        """The result, or else the status in words."""
        return "(imported) " * self.imported + self._standing(length)

    def _standing(self, length: int) -> str:
        outcome = self.outcome or ev.Outcome()
        match self.status:
            case "ok":
                return f"→ {_pictured(outcome.images)}{value_line(outcome.result, length)}"
            case "failed":
                return f"failed: {line(outcome.error or '', length)}"
            case "retried":
                return f"failed on try {self.attempts}: {line(outcome.error or '', length)}"
            case "paused" if self.pending and self.pending.reason == "approval":
                return why_pending(self.pending)
            case "paused":
                return "waits for a person: outcome unknown"
            case "waiting":
                return "not started"
            case "running":
                return "started"
            case "approved" | "denied":
                return self.status


@frozen(kw_only=True)
class Step:
    """One thing that happened. `title` is safe to print; all other text is as it was recorded."""

    actor: Actor
    title: str
    status: Status | None = None
    state: State = State.AWAITING_MODEL  # after the step
    transition: Transition | None = None
    at: float = 0.0  # seconds since the epoch
    elapsed: float = 0.0  # seconds since the start, less those spent paused or crashed
    duration: float | None = None
    message: str = ""
    thinking: str = ""
    images: tuple[Image, ...] = ()  # those of the message
    error: str | None = None
    usage: Usage | None = None
    asks: tuple[CallView, ...] = ()  # the calls that a reply asks for
    call: CallView | None = None  # the call that the step is about


def timeline(run: OrchestrationState) -> list[Step]:
    """The steps of a run. The start of a try is a step only if the try never ended."""
    teller = Timeline()
    steps: list[Step | None] = []
    starts: dict[int, int] = {}
    for event in run.events:
        if isinstance(event, ev.CallStarted):
            starts[event.index] = len(steps)
        elif isinstance(event, ev.CallEnded):
            steps[starts[event.index]] = None
        steps += teller.add(event)
    return [step for step in steps if step]


def calls(steps: Iterable[Step]) -> list[CallView]:
    """Every call as it last stood, in the order asked."""
    views = (view for step in steps for view in (*step.asks, step.call) if view)
    return list({view.index: view for view in views}.values())


class Timeline:
    """Turns a run's events into steps as they happen. `earlier` events are taken in silently."""

    def __init__(self, earlier: Iterable[ev.Event] = ()) -> None:
        self._run = OrchestrationState()
        self._calls: dict[int, CallView] = {}
        self._began: dict[int, float] = {}
        self._literal_tools: set[str] = set()
        self._elapsed = 0.0
        for event in earlier:
            self.add(event)

    def add(self, event: ev.Event) -> list[Step]:
        run, moves = self._run, len(self._run.transitions)
        counts = run.events and not isinstance(event, ev.Resumed)
        gap = max(0.0, event.at - run.events[-1].at) if counts else 0.0
        self._elapsed += gap
        if event.within:
            apply(run, event)
            return []
        open = open_call(run, event.index) if isinstance(event, ev.Decided) else None
        apply(run, event)
        moved = run.transitions[-1] if len(run.transitions) > moves else None
        return [
            evolve(step, state=run.state, transition=moved, at=event.at, elapsed=self._elapsed)
            for step in self._tell(event, gap, open.result if open else None)
        ]

    def _tell(self, event: ev.Event, gap: float, decided: Result | None) -> list[Step]:
        match event:
            case ev.Started():
                return self._history(event.messages)
            case ev.Prompted():
                return [_said(event.message)]
            case ev.Replied():
                return [evolve(self._replied(event), duration=gap, usage=event.reply.usage)]
            case ev.ModelFailed():
                return [evolve(_trouble("model", "The server refused", event.error), duration=gap)]
            case ev.CallStarted():
                self._began[event.index] = event.at
                tries = self._calls[event.index].attempts + 1
                return [self._call(event.index, "running", event.arguments, attempts=tries)]
            case ev.CallEnded():
                status: Status = "retried" if event.will_retry else _status(event.outcome)
                step = self._call(event.index, status, outcome=event.outcome)
                return [evolve(step, duration=max(0.0, event.at - self._began[event.index]))]
            case ev.CallRefused():
                outcome = ev.Outcome(error=event.error, error_type=event.error_type)
                return [self._call(event.index, _status(outcome), event.arguments, outcome=outcome)]
            case ev.Paused(pending):
                return [self._call(pending.index, "paused", pending.arguments, pending=pending)]
            case ev.Decided():
                return [self._decided(event, decided)]
            case ev.ResultAdded():
                index = len(self._run.execution_history) - 1
                self._calls[index] = CallView(index=index, tool=event.tool, asked=event.arguments)
                outcome = ev.Outcome(event.result, note="Obtained elsewhere and added to the run.")
                return [self._call(index, "ok", event.arguments, outcome=outcome)]
            case ev.Moved():
                return [_moved(event)]
            case ev.Configured():
                self._literal_tools = {tool.name for tool in event.tools if not tool.references}
                title = f"Using {line(event.model)} with {count(len(event.tools), 'tool')}"
                return [Step(actor="engine", title=title, message=event.system or "")]
            case ev.Resumed():
                return [] if event.with_message else [Step(actor="engine", title="Resumed")]
            case ev.Warned():
                title = "The model is told that it is going in circles"
                return [Step(actor="engine", title=title, message=event.text)]
            case ev.Shortened():
                return [Step(actor="engine", title="The request is shortened to fit the context")]
            case ev.Summarised(text):
                return [Step(actor="model", title="Earlier messages are summed up", message=text)]
            case ev.Consulted(_, question, answer):
                return [Step(actor="model", title=line(question), message=str(answer))]
            case ev.Briefed(system):
                return [
                    Step(actor="engine", title="This turn's system prompt", message=system or "")
                ]
            case ev.Entered(phase):
                return [Step(actor="engine", title=f"Entered the phase {line(phase)}")]
            case ev.Stayed(_, error):
                return [Step(actor="engine", title="Stayed in the phase", message=error or "")]
            case ev.CallWithdrawn():
                return [Step(actor="engine", title=f"Call {event.index} is put back to wait")]
            case _:
                assert_never(event)

    def _history(self, messages: Iterable[Message]) -> list[Step]:
        """The prompt, with whatever earlier conversation came in it."""
        steps = []
        for message in messages:
            if result := message.result:
                if result.index not in self._calls:
                    self._ask([Call(result.tool, result.arguments)], result.index)
                outcome = _outcome(result)
                changes = {"outcome": outcome, "imported": True}
                steps.append(
                    self._call(result.index, _status(outcome), result.arguments, **changes)
                )
            else:
                asks = self._ask(message.calls, len(self._calls))
                steps.append(_said(message, asks, "Model (imported)"))
        return steps

    def _replied(self, event: ev.Replied) -> Step:
        reply = event.reply
        if not event.discarded:
            asks = self._ask(reply.calls, len(self._run.execution_history))
            # In guided mode the engine adds lookups, and words the answer after a failure.
            ours = event.guided and (asks or not reply.usage.requests)
            return _said(
                Message("assistant", reply.parts), asks, "Guided mode" if ours else "Model"
            )
        what = "Answer rejected" if event.rejection else _DISCARDS[event.trigger]
        step = _trouble("model", what, event.problem)
        return evolve(step, message=reply.text, thinking=reply.thinking)

    def _ask(self, asked: list[Call], first: int) -> tuple[CallView, ...]:
        for index, call in enumerate(asked, first):
            found = () if call.name in self._literal_tools else references_in(call.arguments)
            self._calls[index] = CallView(
                index=index,
                tool=call.name,
                asked=call.arguments,
                references=tuple(dict.fromkeys(found)),
                recovered=call.recovered,
            )
        return tuple(self._calls[index] for index in range(first, first + len(asked)))

    def _call(
        self, index: int, status: Status, arguments: dict[str, Any] | None = None, **changes: Any
    ) -> Step:
        view = evolve(self._calls[index], status=status, outcome=None, pending=None)
        if arguments is not None:
            changes["arguments"] = arguments
        view = self._calls[index] = evolve(view, **changes)
        title = f"{view.signature()} {view.standing()}"
        error = view.outcome.error if view.outcome else None
        return Step(actor="tool", title=title, status=status, call=view, error=error)

    def _decided(self, event: ev.Decided, result: Result | None) -> Step:
        decision, outcome = event.decision, _outcome(result) if result else None
        verb, status = _DECISIONS[type(decision)]
        step = self._call(event.index, status, outcome=outcome)
        title = f"{line(decision.by or 'A person', 40)} {verb} {self._calls[event.index].name}"
        reason = decision.reason if isinstance(decision, ev.Deny) else ""
        title += f": {line(reason)}" if reason else ""
        return evolve(step, actor="user", title=title, message=reason)


_DECISIONS: dict[type, tuple[str, Status]] = {
    ev.Approve: ("approves", "approved"),
    ev.Deny: ("denies", "denied"),
    ev.Resolve: ("gives the result of", "ok"),
}
_DISCARDS = {
    Trigger.MAX_TOKENS: "Reply cut off",
    Trigger.MALFORMED: "Reply unusable",
    Trigger.ERROR: "Request failed",
}
_MOVES = {
    Trigger.TOOLS_FINISHED: "The results go to the model",
    Trigger.TOOL_FAILED: "A failed call will be tried again",
    Trigger.RETRY_MODEL: "Asking the model again",
    Trigger.RETRY_TOOLS: "Trying the call again",
    Trigger.RESUME_MODEL: "Back to the model with a fresh budget",
    Trigger.RESUME_TOOLS: "Back to the calls with a fresh budget",
}


def _said(message: Message, asks: tuple[CallView, ...] = (), who: str = "Model") -> Step:
    images = tuple(part for part in message.parts if isinstance(part, Image))
    text = _pictured(images) + line(message.text, 120)
    step = Step(actor="user", title=f"User: {text}", message=message.text, images=images)
    if message.role == "system":
        return evolve(step, actor="engine", title=f"System: {text}")
    if message.role == "user":
        return step
    title = f"{who} answers: {text}"
    if asks:
        names = line(", ".join(dict.fromkeys(view.tool for view in asks)))
        title = f"{who} asks for {f'{len(asks):,} calls: ' * (len(asks) > 1)}{names}"
        title += " (recovered from text)" * any(view.recovered for view in asks)
    return evolve(step, actor="model", title=title, thinking=message.thinking, asks=asks)


def _pictured(images: tuple[Image, ...]) -> str:
    return f"[{count(len(images), 'image')}] " if images else ""


def _moved(event: ev.Moved) -> Step:
    if event.trigger is Trigger.LIMIT_REACHED:
        return _trouble("engine", f"Exhausted ({line(event.reason or 'a limit')})", event.error)
    title = _MOVES[event.trigger] + (f" after {seconds(event.waited)}" if event.waited else "")
    return Step(actor="engine", title=title, duration=event.waited or None)


def _trouble(actor: Actor, what: str, error: str | None) -> Step:
    title = f"{what}: {line(error, 120)}" if error else what
    return Step(actor=actor, title=title, status="failed", error=error)


def _status(outcome: ev.Outcome) -> Status:
    if outcome.error is None:
        return "ok"
    return "denied" if outcome.error_type == "Denied" else "failed"


def _outcome(result: Result) -> ev.Outcome:
    error = None if result.success else result.error or ""
    return ev.Outcome(
        result.result, error, result.error_type, note=result.note, images=result.images
    )
