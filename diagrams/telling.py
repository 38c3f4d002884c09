"""Putting one event into words."""

from collections.abc import Iterable
from copy import copy
from typing import Any, assert_never

from attrs import evolve

from toolstate.diagrams.advice import exhausted
from toolstate.diagrams.moment import (
    Actor,
    CallView,
    Moment,
    pictured,
    values_line,
)
from toolstate.diagrams.phases import trigger
from toolstate.diagrams.text import call_number, count, date, line, seconds, value_line
from toolstate.states import events as ev
from toolstate.states.call_tree import CallNode, CallTree, place_of
from toolstate.states.forms import Fill, FormState
from toolstate.states.messages import Image, Message
from toolstate.states.nesting import run_at
from toolstate.states.plans import drawn
from toolstate.states.progress import progress
from toolstate.states.table import Trigger

_DISCARDS = {
    Trigger.MAX_TOKENS: "Reply cut off",
    Trigger.MALFORMED: "Reply unusable",
    Trigger.ERROR: "Request failed",
}
_TRANSITIONS = {
    Trigger.TOOLS_FINISHED: "The results go to the model",
    Trigger.TOOL_FAILED: "A failed call will be tried again",
    Trigger.RETRY_MODEL: "Asking the model again",
    Trigger.RETRY_TOOLS: "Trying the call again",
    Trigger.RESUME_MODEL: "Back to the model with a fresh budget",
    Trigger.RESUME_TOOLS: "Back to the calls with a fresh budget",
}
_ISSUERS = {
    "guided": "Guided mode asks for",
    "phase": "The phase begins with",
    "prompt": "The prompt calls",
    "form": "The form calls",
}
_SPEAKERS = {"guided": "Guided mode answers", "phase": "The phase says", "form": "The form says"}


def tell(tree: CallTree, event: ev.Event, took: float) -> list[Moment]:
    """The tree and its run have just taken the event in, `took` seconds after the one before."""
    branch, now = tree.branches[event.within], progress(run_at(tree.run, event.within))
    match event:
        case ev.Started(messages, data=data):
            told = _history(tree, event.within, messages)
            return [*told, _changed("The data begins as", data, data)] if data else told
        case ev.Prompted(message):
            return _history(tree, event.within, [message])
        case ev.Replied(reply):
            moment = _replied(event, branch.calls)
            return [evolve(moment, duration=took, usage=reply.usage), *_data(event.data, now.data)]
        case ev.Issued(calls, by):
            if by == "routine":  # Each step is told when it runs.
                return []
            asks = _views(branch.calls[-len(calls) :])
            actor: Actor = "model" if by == "guided" else "engine"
            return [Moment(actor=actor, title=f"{_ISSUERS[by]} {_named(asks)}", asks=asks)]
        case ev.Said(text, by):
            if by not in _SPEAKERS:
                return [] if by == "routine" else [_note("Its result is the answer")]
            moment = _note(f"{_SPEAKERS[by]}: {line(text, 120)}", text)
            moment = evolve(moment, actor="model" if by == "guided" else "engine", answers=True)
            return [moment, *_data(event.data, now.data)]
        case ev.ResultAdded():
            return [evolve(_call(branch.calls[-1]), message="It was obtained elsewhere and added.")]
        case ev.Woken(kind, name, None):
            if kind == "timer":
                return [Moment(actor="world", title="A timer of the phase is due")]
            return [_note(f"The phase takes the signal {line(name, 60)}")]
        case (
            ev.CallStarted() | ev.CallEnded() | ev.CallAnswered() | ev.CallWithdrawn()
            | ev.CallRefused() | ev.Paused() | ev.Decided() | ev.Woken()
        ):  # fmt: skip
            return [_about_call(tree, event)]
        case ev.Entered():
            return [_entered(tree, event), *_data(event.data, now.data)]
        case ev.Stayed(data=data, error=error):
            if event.move is not None:
                return _data(data, now.data) or [_note("A move leaves the data as it is")]
            if event.cause == "cancel":  # Most workflows have no move for this, and need none.
                return []
            stays = f"The phase stays {line(branch.phase or '', 60)}"
            if error:
                return [_trouble("engine", f"{stays}, as the move's condition raised", error)]
            return [_note(f"{stays}, as no move's condition holds")]
        case ev.Defaulted(data):
            return [_changed("New fields of the data take their defaults", data, now.data)]
        case ev.Filled(form):
            return [_filled(form)]
        case ev.Signalled(name, data):
            title = f"The signal {line(name, 60)} arrives"
            if data is None:
                return [Moment(actor="world", title=title)]
            title += f": {value_line(data)}"
            return [Moment(actor="world", title=title, values=(("Signal", data),))]
        case ev.Interrupted():
            return _interrupted(event, bool(now.open))
        case ev.Transitioned():
            return _transitioned(event, now.decider in ("model", "guided") and not now.interruption)
        case ev.ModelFailed(error):
            return [evolve(_trouble("model", "The server refused", error), duration=took)]
        case ev.Configured(model, system):
            using = f"Using {line(model or 'no model')} with {count(len(event.specs), 'tool')}"
            return [_note(using, system)]
        case ev.Planned(plan):
            title = f"Guided mode plans {count(len(plan.steps), 'step')}"
            return [Moment(actor="model", title=title, plan=drawn(plan))]
        case ev.Consulted():
            moment = _note("The model answers a short question about the request")
            return [evolve(moment, consulted=(event,), usage=event.usage, duration=took)]
        case ev.Summarised(text, _, usage):
            moment = _note(f"Earlier messages are summed up: {line(text)}", text)
            return [evolve(moment, usage=usage, duration=took)]
        case ev.Briefed(system):
            return [_note("The system prompt is set for this turn", system)]
        case ev.Warned(text):
            return [_note("The model is told that it is going in circles", text)]
        case ev.Shortened():
            return [_note("The request is shortened to fit the context")]
        case ev.Forked(writes):
            title = f"Another copy of this run has made {count(len(writes), 'write')}, or may have"
            values = tuple((line(write.tool), write.arguments) for write in writes[:20])
            return [Moment(actor="engine", title=title, values=values)]
        case ev.Resumed() | ev.Upgraded():
            return []
        case _:
            assert_never(event)


def _history(tree: CallTree, within: ev.Within, messages: Iterable[Message]) -> list[Moment]:
    """The prompt, with whatever earlier conversation came in it."""
    moments, calls, asked = [], tree.branches[within].calls, 0
    for message in messages:
        if result := message.result:
            asked = max(asked, result.index + 1)
            moments.append(_call(calls[result.index]))
        elif message.role == "assistant":
            asks = _views(calls[asked : asked + len(message.calls)])
            asked += len(asks)
            moments.append(_spoken("Model (imported)", message, asks))
        else:
            moments.append(_heard(message, within))
    return moments


def _heard(message: Message, within: ev.Within) -> Moment:
    images = tuple(part for part in message.parts if isinstance(part, Image))
    said = [message.text, *(f"{c.name}({values_line(c.arguments, 200)})" for c in message.calls)]
    fills = [part for part in message.parts if isinstance(part, Fill)]
    for fill in fills:
        said += [f"opens {fill.form}"] if fill.form else []
        said += [f"fills in {values_line(fill.values, 200)}"] if fill.values else []
        said += ["agrees"] if fill.agree else []
    text = ", ".join(filter(None, said))
    who = "User" if not within else "User, aside" if within[-1] < 0 else "Task"
    if message.role == "system":
        return _note(f"System: {line(text, 120)}", text)
    title = f"{who}: {pictured(images)}{line(text, 120)}"
    values = tuple(("Values", fill.values) for fill in fills if fill.values)
    return Moment(actor="user", title=title, message=text, images=images, values=values)


def _replied(event: ev.Replied, calls: list[CallNode]) -> Moment:
    reply = event.reply
    if event.discarded:
        what = "Answer rejected" if event.rejection else _DISCARDS[event.trigger]
        moment = _trouble("model", what, event.problem)
        return evolve(moment, message=reply.text, thinking=reply.thinking)
    asks = _views(calls[len(calls) - len(reply.calls) :])
    # In guided mode the engine puts the calls together, and may word the answer.
    ours = event.guided and (asks or not reply.usage.requests)
    return _spoken("Guided mode" if ours else "Model", Message("assistant", reply.parts), asks)


def _spoken(who: str, message: Message, asks: tuple[CallView, ...]) -> Moment:
    title = (
        f"{who} asks for {_named(asks)}" if asks else f"{who} answers: {line(message.text, 120)}"
    )
    if any(view.node.asked.recovered for view in asks):
        title += " (recovered from text)"
    moment = Moment(actor="model", title=title, message=message.text, thinking=message.thinking)
    return evolve(moment, asks=asks, answers=not asks)


def _about_call(tree: CallTree, event: ev.Event) -> Moment:
    node = tree.at(place_of(event) or ())
    moment = _call(node, event.outcome if isinstance(event, ev.CallEnded) else None)
    name = CallView(node).name
    match event:
        case ev.CallStarted(effect=effect):
            return evolve(moment, opens=effect == "routine")
        case ev.CallEnded():
            took = max(0.0, event.at - tree.run.events[node.began].at)
            return evolve(moment, duration=took)
        case ev.CallWithdrawn():
            return evolve(moment, title=f"{name} is put back to wait")
        case ev.Paused(ev.Pending(due=float(due))):
            return evolve(
                moment, title=f"{moment.title} until {date(progress(tree.run).local(due))}"
            )
        case ev.Woken("timer") if node.status == "ok":
            return evolve(moment, actor="world", title=f"{name} is over")
        case ev.Woken("signal", signal):
            title = f"{name} takes the signal {line(signal, 60)}: {value_line(event.data)}"
            return evolve(moment, title=title)
        case ev.Decided(decision=decision):
            return _decided(moment, node, decision)
    return moment


def _call(node: CallNode, outcome: ev.Outcome | None = None) -> Moment:
    in_doubt = outcome is not None and outcome.in_doubt and node.effect in ("write", "idempotent")
    view = CallView(copy(node), node.entry or outcome, in_doubt)
    title = f"{view.signature()} {view.standing()}"
    error = view.outcome.error if view.outcome else None
    return Moment(actor="tool", title=title, status=node.status, call=view, error=error)


def _decided(moment: Moment, node: CallNode, decision: ev.Decision) -> Moment:
    view = CallView(node)
    match decision:
        case ev.Approve() if node.pending and node.pending.arguments != node.arguments:
            before = node.pending.arguments
            edit = {k: v for k, v in node.arguments.items() if k not in before or before[k] != v}
            did = f"approves {view.name}, changed to {values_line(edit)}"
            moment = evolve(moment, values=(("Changed to", edit),))
        case ev.Approve():
            did = f"approves {view.name}"
        case ev.Deny(reason):
            did = f"denies {view.name}: {line(reason)}" if reason else f"denies {view.name}"
            moment = evolve(moment, message=reason)
        case ev.Resolve(result) if view.question is not None:
            did = f"answers {call_number(view.place)}: {value_line(result)}"
        case _:
            did = f"gives the result of {view.name}"
    return evolve(moment, actor="user", title=f"{line(decision.by or 'A person', 40)} {did}")


def _entered(tree: CallTree, event: ev.Entered) -> Moment:
    branch, title = tree.branches[event.within], f"Phase {line(event.phase, 60)}"
    if event.cause == "operator":
        title += f" (moved by {line(event.by or 'an operator', 40)})"
    elif event.cause == "exhausted" and event.reason:
        title += f" (on exhausted: {line(event.reason)})"
    elif event.cause == "choose" and event.index is None:  # A message has chosen a form.
        title += " (chosen)"
    elif event.cause != "start":
        name = event.reason if event.index is None else branch.calls[event.index].tool
        title += f" ({trigger(event.cause, name)})"
    workflow = branch.setup.workflow if branch.setup else None
    phase = workflow.phase(event.phase) if workflow else None
    return evolve(_note(title, phase.instructions if phase else None), entered=event.phase)


def _data(changes: dict[str, Any] | None, data: dict[str, Any] | None) -> list[Moment]:
    return [_changed("The data changes", changes, data)] if changes else []


def _changed(what: str, changes: dict[str, Any], data: dict[str, Any] | None) -> Moment:
    title = f"{what}: {values_line(changes, 100)}"
    return Moment(actor="engine", title=title, values=(("Data", data),))


def _filled(form: FormState) -> Moment:
    title = f"The form holds {values_line(form.values, 100) or 'nothing'}"
    if form.says is None:
        title += ", and is ready to call"
    elif form.missing:
        title += f", and lacks {line(', '.join(form.missing))}"
    return Moment(actor="engine", title=title, values=(("Form", form.values),))


def _interrupted(event: ev.Interrupted, calls_are_open: bool) -> list[Moment]:
    cause = event.cause
    if cause.kind == "cancel":
        reason = str(cause.value or "")
        title = f"The run is cancelled: {line(reason)}" if reason else "The run is cancelled"
        return [Moment(actor="world", title=title, message=reason)]
    why = "A message comes" if event.message else "The run must leave its phase"
    return [_note(f"{why}, so the open calls are cancelled")] if calls_are_open else []


def _transitioned(event: ev.Transitioned, for_the_model: bool) -> list[Moment]:
    if event.trigger is Trigger.TOOLS_FINISHED and not for_the_model:
        return [] if event.within else [_note("The calls have ended")]
    if event.trigger is Trigger.LIMIT_REACHED:
        return [_trouble("engine", exhausted(event.reason), event.error)]
    title = _TRANSITIONS[event.trigger]
    if event.waited:
        title += f" after {seconds(event.waited)}"
    return [Moment(actor="engine", title=title, duration=event.waited or None)]


def _views(calls: Iterable[CallNode]) -> tuple[CallView, ...]:
    return tuple(CallView(copy(call)) for call in calls)


def _named(asks: tuple[CallView, ...]) -> str:
    names = line(", ".join(dict.fromkeys(view.node.tool for view in asks)))
    return f"{len(asks):,} calls: {names}" if len(asks) > 1 else names


def _note(title: str, message: str | None = None) -> Moment:
    return Moment(actor="engine", title=title, message=message or "")


def _trouble(actor: Actor, what: str, error: str | None) -> Moment:
    title = f"{what}: {line(error, 120)}" if error else what
    return Moment(actor=actor, title=title, status="failed", error=error)
