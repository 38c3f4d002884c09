"""A case is a run as the pages show it to whoever must decide: what waits, and what led to it."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, suppress
from typing import Any

from toolstate._server.responses import log
from toolstate._server.service import Service
from toolstate._server.turns import Speech, askers
from toolstate.engine.core.frame import Frame
from toolstate.engine.core.offers import bound
from toolstate.states import events as ev
from toolstate.states.forms import Fill
from toolstate.states.messages import Image, Message
from toolstate.states.nesting import open_calls, run_at
from toolstate.states.progress import OpenCall, key_of, progress
from toolstate.states.record import plain
from toolstate.states.run import OrchestrationState
from toolstate.states.values import as_text, brief, dumps, written
from toolstate.tools.tool import Tool

_LINES = 100  # A case shows this much of the conversation, and the report has the rest.
_LONGEST_RESULT = 2_000


def case_of(service: Service, run: OrchestrationState) -> dict[str, Any]:
    lines = list(_conversation(run, Speech(askers(service.engine))))
    decided = {
        each.id: {"decision": each.decision.type, "by": each.decision.by}
        for each in run.events
        if isinstance(each, ev.Decided)
    }
    names = "id state phase exhausted_reason error metadata waits"
    return {name: plain(getattr(run, name)) for name in names.split()} | {
        "length": len(run.events),
        "is_ours": service.owns(run),
        "data": progress(run).data,
        "form": _form(run),
        "items": _items(service, run),
        "decided": decided,
        "conversation": lines[-_LINES:],
        "earlier": len(lines[:-_LINES]),
    }


def _items(service: Service, run: OrchestrationState) -> list[dict[str, Any]]:
    calls = [(at, open) for at, open in open_calls(run) if open.pending in run.pending]
    items = [_item(run, within, open, askers(service.engine)) for within, open in calls]
    if not items or not service.owns(run):
        return items
    with ExitStack() as exits:
        try:
            config = service.engine._config(service.deps_of(run.metadata))
            _play(top := exits.enter_context(closing(Frame(run, config))))
            frames = [top.at(within) for within, _ in calls]
        except Exception as error:  # The page then draws its fields from the values alone.
            log.warning("the engine does not fit the run %r: %s", run.id, error)
            return items
        for item, frame, (_, open) in zip(items, frames, calls, strict=True):
            if isinstance(tool := frame.target_of(open), Tool):
                item |= {
                    name: tool._spec[name] for name in ("description", "parameters", "returns")
                }
                item["bound"] = [*bound(frame, open, tool)]
    return items


def _play(top: Frame) -> None:
    """Only a routine's code knows which tool a step calls, so it is played up to that step."""
    entering, answer = top.enter_all(), None
    with suppress(StopIteration):
        while True:
            answer = entering.send(answer).here()


def _item(
    run: OrchestrationState, within: ev.Within, open: OpenCall, askers: set[str]
) -> dict[str, Any]:
    assert open.pending is not None
    around = [call.call.name for at, call in open_calls(run) if _holds((*at, call.index), within)]
    return open.pending.to_dict() | {
        "since": open.asked_at,
        "key": key_of(run_at(run, within), open),
        "in_doubt": open.in_doubt,
        "by_a_model": open.by_a_model,
        "part_of": around[::-1],
        "asks_the_user": bool(around) and around[0] in askers,
    }


def _holds(call: ev.Within, within: ev.Within) -> bool:
    return within[: len(call)] == call


def _form(run: OrchestrationState) -> dict[str, Any] | None:
    form, configured = run.form, progress(run).configured
    if not (form and configured and configured.workflow):
        return None
    phase = configured.workflow.phase(run.phase)
    specs = [spec for spec in configured.specs if spec.name == form.tool]
    parameters = specs[0].parameters if specs else {}
    return form.to_dict() | {"parameters": parameters, "bound": [*phase.bind] if phase else []}


def _conversation(run: OrchestrationState, speech: Speech) -> Iterator[dict[str, Any]]:
    calls: dict[ev.Within, str] = {}
    for event in run.events:
        if text := speech.text_of(event):
            yield {"by": "assistant", "text": text}
        match event:
            case ev.Started(messages) if not event.within:
                spoken = [each for each in messages if each.role in ("user", "assistant")]
                yield from ({"by": each.role, "text": _words(each)} for each in spoken)
            case ev.Started([*_, message]) if event.receipt:
                yield {"by": "user", "text": _words(message)}
            case ev.Prompted(message) if not event.within:
                yield {"by": "user", "text": _words(message)}
            case ev.Decided(decision=ev.Resolve(result)) if event.receipt:
                yield {"by": "user", "text": as_text(result)}
            case ev.CallStarted() if event.effect != "routine":
                calls[*event.within, event.index] = written(event.tool, event.arguments)
            case ev.CallEnded(index, _, outcome) if (*event.within, index) in calls:
                result = outcome.error or dumps(outcome.result)
                call = brief(calls[*event.within, index], _LONGEST_RESULT)
                yield {"by": "tool", "text": call, "result": brief(result, _LONGEST_RESULT)}
            case ev.Signalled(name, data):
                result = brief(dumps(data), _LONGEST_RESULT)
                yield {"by": "tool", "text": f"signal {name}", "result": result}


def _words(message: Message) -> str:
    words = [message.text, *(written(call.name, call.arguments) for call in message.calls)]
    for part in message.parts:
        if isinstance(part, Image):
            words.append("[an image, which the run's report shows]")
        elif isinstance(part, Fill):
            words += [f"[opens {part.form}]"] if part.form else []
            words += [f"{name}: {as_text(value)}" for name, value in part.values.items()]
            words += ["[agrees]"] if part.agree else []
    return "\n".join(filter(None, words))
