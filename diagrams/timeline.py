"""A run's events, retold as steps for a person to read."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, assert_never

from attrs import evolve

from toolstate.diagrams.advice import exhausted, question_of
from toolstate.diagrams.moment import Actor, CallView, Moment, Status, consulted_line, pictured
from toolstate.diagrams.phases import trigger
from toolstate.diagrams.text import call_number, count, line, seconds, value_line
from toolstate.states import events as ev
from toolstate.states.fold import apply
from toolstate.states.messages import Call, Image, Message, Result, Usage
from toolstate.states.nesting import run_at
from toolstate.states.progress import entry_of, open_call, progress
from toolstate.states.run import OrchestrationState
from toolstate.states.table import Trigger

Branch = list["Moment | Branch"]


def timeline(run: OrchestrationState) -> list[Moment]:
    """The steps of a run. Those of a routine or sub-agent stay together under its call, even if
    others ran beside it. The start of any other try is a step only if the try never ended."""
    teller, top = Timeline(), Branch()
    branches: dict[ev.Within, Branch] = {(): top}
    starts: dict[ev.Within, Branch] = {}
    questions: dict[ev.Within, list[tuple[Branch, Moment]]] = defaultdict(list)

    def branch(within: ev.Within, first: Moment) -> Branch:
        if within not in branches:
            branches[within] = [_going_on(teller.call_at(within), first)]
            branch(within[:-1], first).append(branches[within])
        return branches[within]

    for event in run.events:
        if isinstance(event, ev.CallEnded | ev.CallWithdrawn):
            starts.pop((*event.within, event.index), []).clear()
        elif isinstance(event, ev.Resumed | ev.Transitioned) and not event.within:
            branches = {(): top}  # what comes next must not be told ahead of this
        for moment in teller.add(event):
            place = moment.call.place if moment.call else None
            if place and moment.status == "running":
                started = (branches if moment.opens else starts)[place] = Branch([moment])
                branch(moment.within, moment).append(started)
            elif moment.consulted:
                questions[moment.within].append((alone := Branch([moment]), moment))
                branch(moment.within, moment).append(alone)
            elif moment.actor == "model" and moment.within in questions:
                branch(moment.within, moment).append(_led_to(moment, questions.pop(moment.within)))
            elif place and place in branches:
                branches.pop(place).append(moment)
            else:
                branch(moment.within, moment).append(moment)
    return list(_flat(top))


def _flat(branch: Branch) -> Iterator[Moment]:
    for each in branch:
        yield from _flat(each) if isinstance(each, list) else [each]


def _led_to(reply: Moment, questions: list[tuple[Branch, Moment]]) -> Moment:
    """A reply with guided mode's questions, which are then no steps of their own."""
    for alone, _ in questions:
        alone.clear()
    moments = [*(moment for _, moment in questions), reply]
    return evolve(
        reply,
        title=f"{reply.title} (after {count(len(questions), 'question')})",
        consulted=tuple(each for moment in moments for each in moment.consulted),
        usage=sum((moment.usage or Usage() for moment in moments), Usage()),
        duration=sum(moment.duration or 0.0 for moment in moments),
    )


def _going_on(view: CallView, first: Moment) -> Moment:
    """The heading of the steps that a call takes after a break."""
    heading = Moment(actor="tool", title=f"{view.name} goes on", call=view, opens=True)
    when = {name: getattr(first, name) for name in ("state", "phase", "at", "elapsed")}
    return evolve(heading, within=view.place[:-1], **when)


class Timeline:
    """Turns a run's events into steps as they happen. `earlier` events are taken in silently."""

    def __init__(self, earlier: Iterable[ev.Event] = ()) -> None:
        self._run = OrchestrationState()
        self._tellers: dict[ev.Within, _Teller] = {}
        self._elapsed = self._resumed = 0.0
        for event in earlier:
            self.add(event)

    def call_at(self, place: ev.Within) -> CallView:
        return self._tellers[place[:-1]].calls[place[-1]]

    def add(self, event: ev.Event) -> list[Moment]:
        run, moves, within = self._run, len(self._run.transitions), event.within
        if run.events and not isinstance(event, ev.Resumed):
            self._elapsed += max(0.0, event.at - run.events[-1].at)
        else:
            self._resumed = event.at
        apply(run, event)
        if within not in self._tellers:
            caller = self.call_at(within) if within else None
            self._tellers[within] = _Teller(caller)
        own = run_at(run, within)
        took = max(0.0, event.at - max([self._resumed, *(e.at for e in own.events[-2:-1])]))
        return [
            evolve(
                moment,
                within=within,
                state=run.state,
                transition=run.transitions[-1] if len(run.transitions) > moves else None,
                phase=run.phase,
                at=event.at,
                elapsed=self._elapsed,
            )
            for moment in self._tellers[within].tell(own, event, took)
        ]


class _Teller:
    """Tells the events of one run: the top one, or else that of the call `caller`."""

    def __init__(self, caller: CallView | None) -> None:
        self.calls: dict[int, CallView] = {}
        self._within = caller.place if caller else ()
        self._callers = (*caller.callers, caller.tool) if caller else ()
        self._began: dict[int, float] = {}

    def tell(self, run: OrchestrationState, event: ev.Event, took: float) -> list[Moment]:
        """`run` has just taken the event in."""
        match event:
            case ev.Started():
                return self._history(run.messages)
            case ev.Prompted():
                return self._history(run.messages[-1:])
            case ev.Replied() if event.origin != "model":
                return self._own_reply(event, len(run.execution_history))
            case ev.Replied():
                moment = self._replied(event, len(run.execution_history))
                return [evolve(moment, duration=took, usage=event.reply.usage)]
            case ev.ModelFailed():
                return [evolve(_trouble("model", "The server refused", event.error), duration=took)]
            case ev.CallStarted():
                self._began[event.index] = event.at
                tries = self.calls[event.index].attempts + 1
                moment = self._call(event.index, "running", event.arguments, attempts=tries)
                return [evolve(moment, opens=event.effect == "routine")]
            case ev.CallEnded():
                status: Status = "retried" if event.will_retry else _status(event.outcome)
                moment = self._call(event.index, status, outcome=event.outcome)
                return [evolve(moment, duration=max(0.0, event.at - self._began[event.index]))]
            case ev.CallWithdrawn():
                tries = self.calls[event.index].attempts - 1
                moment = self._call(event.index, "waiting", attempts=tries)
                return [evolve(moment, title=f"{self.calls[event.index].name} is put back to wait")]
            case ev.CallRefused():
                outcome = ev.Outcome(error=event.error, error_type=event.error_type)
                return [self._call(event.index, _status(outcome), event.arguments, outcome=outcome)]
            case ev.Paused():
                open = open_call(run, event.pending.index)
                return [self._paused((open and open.pending) or event.pending)]
            case ev.Decided():
                return [self._decided(event, entry_of(run, event.index))]
            case ev.ResultAdded():
                index = len(run.execution_history) - 1
                self._ask([Call(event.tool, event.arguments)], index)
                outcome = ev.Outcome(event.result, note="Obtained elsewhere and added to the run.")
                return [self._call(index, "ok", event.arguments, outcome=outcome)]
            case ev.Transitioned():
                return _moved(event, progress(run).origin)
            case ev.Configured():
                using = f"{line(event.model or 'no model')} with {count(len(event.specs), 'tool')}"
                return [Moment(actor="engine", title=f"Using {using}", message=event.system or "")]
            case ev.Resumed():
                return [] if event.with_message else [Moment(actor="engine", title="Resumed")]
            case ev.Warned():
                title = "The model is told that it is going in circles"
                return [Moment(actor="engine", title=title, message=event.text)]
            case ev.Shortened():
                return [Moment(actor="engine", title="The request is shortened to fit the context")]
            case ev.Summarised(text, _, usage):
                title = f"Earlier messages are summed up: {line(text)}"
                return [
                    Moment(actor="engine", title=title, message=text, usage=usage, duration=took)
                ]
            case ev.Consulted():
                moment = Moment(actor="engine", title=f"Guided mode asks: {consulted_line(event)}")
                return [evolve(moment, consulted=(event,), usage=event.usage, duration=took)]
            case ev.Briefed(system):
                title = "The system prompt is set for this turn"
                return [Moment(actor="engine", title=title, message=system or "")]
            case ev.Entered():
                return [self._entered(run, event)]
            case ev.Stayed(_, error):
                stays = f"The phase stays {line(run.phase or '', 60)}, as the move's condition"
                if error:
                    return [_trouble("engine", f"{stays} raised an error", error)]
                return [Moment(actor="engine", title=f"{stays} does not hold")]
            case _:
                assert_never(event)

    def _history(self, messages: Iterable[Message]) -> list[Moment]:
        """The prompt, with whatever earlier conversation came in it."""
        moments = []
        for message in messages:
            if result := message.result:
                if result.index not in self.calls:
                    self._ask([Call(result.tool, result.arguments)], result.index)
                outcome = _outcome(result)
                changes = {"outcome": outcome, "imported": True}
                moments.append(
                    self._call(result.index, _status(outcome), result.arguments, **changes)
                )
            else:
                asks = self._ask(message.calls, len(self.calls))
                who = "Task" if self._within else "User"
                moments.append(_said(message, asks, "Model (imported)", who))
        return moments

    def _replied(self, event: ev.Replied, first: int) -> Moment:
        reply = event.reply
        if not event.discarded:
            asks = self._ask(reply.calls, first)
            # In guided mode the engine puts the calls together, and may word the answer.
            ours = event.guided and (asks or not reply.usage.requests)
            return _said(
                Message("assistant", reply.parts), asks, "Guided mode" if ours else "Model"
            )
        what = "Answer rejected" if event.rejection else _DISCARDS[event.trigger]
        moment = _trouble("model", what, event.problem)
        return evolve(moment, message=reply.text, thinking=reply.thinking)

    def _own_reply(self, event: ev.Replied, first: int) -> list[Moment]:
        asks = self._ask(event.reply.calls, first, event.origin)
        if event.origin == "routine":  # each step shows when it runs
            return []
        if not asks:
            return [Moment(actor="engine", title="Its result is the answer")]
        who = "The phase begins with" if event.origin == "enter" else "The prompt calls"
        return [Moment(actor="engine", title=f"{who} {_named(asks)}", asks=asks)]

    def _entered(self, run: OrchestrationState, event: ev.Entered) -> Moment:
        title = f"Phase {line(event.phase, 60)}"
        if event.cause != "start":
            tool = None if event.index is None else self.calls[event.index].tool
            reason = f": {line(event.reason)}" if event.reason else ""
            title += f" ({trigger(event.cause, tool)}{reason})"
        configured = progress(run).configured
        phases = configured.workflow.phases if configured and configured.workflow else ()
        told = next((phase.instructions for phase in phases if phase.name == event.phase), "")
        return Moment(actor="engine", title=title, message=told, entered=event.phase)

    def _ask(
        self, asked: list[Call], first: int, origin: ev.Origin = "model"
    ) -> tuple[CallView, ...]:
        for index, call in enumerate(asked, first):
            self.calls[index] = CallView(
                place=(*self._within, index),
                tool=call.name,
                asked=call.arguments,
                origin=origin,
                callers=self._callers,
                recovered=call.recovered,
            )
        return tuple(self.calls[index] for index in range(first, first + len(asked)))

    def _call(
        self, index: int, status: Status, arguments: dict[str, Any] | None = None, **changes: Any
    ) -> Moment:
        if arguments is not None:
            changes["arguments"] = arguments
        changes = {"outcome": None, "pending": None, **changes}
        view = self.calls[index] = evolve(self.calls[index], status=status, **changes)
        title = f"{view.signature()} {view.standing()}"
        error = view.outcome.error if view.outcome else None
        return Moment(actor="tool", title=title, status=status, call=view, error=error)

    def _paused(self, pending: ev.Pending) -> Moment:
        changes = {"pending": pending, "question": question_of(pending)}
        return self._call(pending.index, "paused", pending.arguments, **changes)

    def _decided(self, event: ev.Decided, result: Result | None) -> Moment:
        decision, outcome = event.decision, _outcome(result) if result else None
        verb, status = _DECISIONS[type(decision)]
        moment, view = self._call(event.index, status, outcome=outcome), self.calls[event.index]
        did = f"{verb} {view.name}"
        if view.question is not None and isinstance(decision, ev.Resolve):
            did = f"answers {call_number(view.place)}: {value_line(decision.result)}"
        reason = decision.reason if isinstance(decision, ev.Deny) else ""
        title = f"{line(decision.by or 'A person', 40)} {did}"
        title += f": {line(reason)}" if reason else ""
        return evolve(moment, actor="user", title=title, message=reason)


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


def _said(message: Message, asks: tuple[CallView, ...], who: str, user: str = "User") -> Moment:
    images = tuple(part for part in message.parts if isinstance(part, Image))
    text = pictured(images) + line(message.text, 120)
    moment = Moment(actor="user", title=f"{user}: {text}", message=message.text, images=images)
    if message.role == "system":
        return evolve(moment, actor="engine", title=f"System: {text}")
    if message.role == "user":
        return moment
    title = f"{who} answers: {text}"
    if asks:
        title = f"{who} asks for {_named(asks)}"
        title += " (recovered from text)" * any(view.recovered for view in asks)
    return evolve(moment, actor="model", title=title, thinking=message.thinking, asks=asks)


def _named(asks: tuple[CallView, ...]) -> str:
    names = line(", ".join(dict.fromkeys(view.tool for view in asks)))
    return f"{len(asks):,} calls: " * (len(asks) > 1) + names


def _moved(event: ev.Transitioned, origin: ev.Origin) -> list[Moment]:
    """`origin` is that of the last reply."""
    if event.trigger is Trigger.TOOLS_FINISHED and origin in ("routine", "prompt"):
        return [] if event.within else [Moment(actor="engine", title="The call has ended")]
    if event.trigger is Trigger.LIMIT_REACHED:
        return [_trouble("engine", exhausted(event.reason), event.error)]
    title = _MOVES[event.trigger] + (f" after {seconds(event.waited)}" if event.waited else "")
    return [Moment(actor="engine", title=title, duration=event.waited or None)]


def _trouble(actor: Actor, what: str, error: str | None) -> Moment:
    title = f"{what}: {line(error, 120)}" if error else what
    return Moment(actor=actor, title=title, status="failed", error=error)


def _status(outcome: ev.Outcome) -> Status:
    if outcome.error is None:
        return "ok"
    return "denied" if outcome.error_type == "Denied" else "failed"


def _outcome(result: Result) -> ev.Outcome:
    error = None if result.success else result.error or ""
    return ev.Outcome(
        result.result, error, result.error_type, note=result.note, images=result.images
    )
