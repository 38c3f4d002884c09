"""How two runs differ."""

import json
import zlib
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from attrs import frozen

from toolstate.engine.compare.calls import Run, own_events, same_call, state_of
from toolstate.engine.replay import differences, setups
from toolstate.engine.replay.matching import fits
from toolstate.states import events as ev
from toolstate.states.call_tree import CallNode, calls_of
from toolstate.states.forms import Fill
from toolstate.states.messages import Call, Image, Message
from toolstate.states.nesting import nested_runs
from toolstate.states.progress import progress
from toolstate.states.run import OrchestrationState
from toolstate.states.table import Trigger
from toolstate.states.values import dumps, written

_WIDTH = 100


@frozen(repr=False)
class Diff:
    """False when the runs agree. As text, `-` marks the first run and `+` the second."""

    _parts: tuple[tuple[str, Any, Any], ...]

    def __bool__(self) -> bool:
        return bool(self._parts)

    def __repr__(self) -> str:
        shown = [
            "\n".join([f"{what}:", *differences.diff(a, b).split("\n")[2:]])
            for what, a, b in self._parts
        ]
        return "\n\n".join(shown) or "The runs agree."


def diff(a: Run, b: Run) -> Diff:
    """How two runs differ in set-up, answers, messages, signals, phases, data and calls.

    Ids, times, tokens, retries and what the tools returned do not count.
    """
    first, second = state_of(a), state_of(b)
    before, after = _parts(first), _parts(second)
    # A rehearsal has no sub-agent's set-up, and a missing tool shows in the list of tools.
    parts = [
        (what, old, after[what])
        for what, old in before.items()
        if what in after and not fits(old, after[what], placeholders=False)
    ]
    calls = calls_of(first), calls_of(second)
    if not _agree(*calls):
        old, new = ("\n".join(_listed(each)) or "(none)" for each in calls)
        parts.append(("Calls", old, new))
    parts.sort(key=lambda part: {"Calls": 1, "Answer": 2, "Ending": 3}.get(part[0], 0))
    return Diff(tuple(parts))


def ending(run: OrchestrationState) -> str:
    return run._standing()


def answers(run: OrchestrationState) -> Iterator[tuple[int, str]]:
    """Each answer and its turn. A typed answer is its data, however the model laid that out."""
    turn = 0
    for event in own_events(run):
        turn += sum(message.role == "user" for message in _given(event))
        if isinstance(event, ev.Replied) and event.trigger is Trigger.END_TURN:
            text = event.reply.text
        elif isinstance(event, ev.Said) and event.next_phase is None:
            text = event.text
        else:
            continue
        yield turn, text if event.output is None else dumps(_ordered(event.output))


def _parts(run: OrchestrationState) -> dict[str, Any]:
    messages = [each for event in own_events(run) for each in _given(event)]
    signals = [event for event in run.events if isinstance(event, ev.Signalled)]
    return _setup(run, "") | {
        "Messages": "\n".join(map(_said, messages)),
        "Signals": "\n".join(f"{e.name} {dumps(_ordered(e.data))}" for e in signals) or "(none)",
        "Data": progress(run).data,
        "Phases": " → ".join(run.phases) or "(none)",
        "Answer": "\n\n".join(text for _, text in answers(run)) or "(none)",
        "Ending": ending(run),
    }


def _setup(run: OrchestrationState, of: str) -> dict[str, Any]:
    """A part that changed during the run has each of its values."""
    values: dict[str, list[Any]] = {}
    for event in own_events(run):
        for what, value in _settings(event):
            known = values.setdefault(what + of, [])
            if known[-1:] != [value]:
                known.append(value)
    parts = {}
    for what, known in values.items():
        texts = all(isinstance(each, str) for each in known)
        parts[what] = "\n".join(filter(None, known)) or "(none)" if texts else known
    for entry in run.execution_history:
        if nested := nested_runs(run).get(entry.index):
            parts = _setup(nested, f" in {entry.tool}{of}") | parts
    return parts


def _settings(event: ev.Event) -> Iterator[tuple[str, Any]]:
    if isinstance(event, ev.Configured):
        phases = event.workflow.phases if event.workflow else ()
        others = [f"{phase.model} in {phase.name}" for phase in phases if phase.model]
        *_, workflow = setups.gist(event)
        yield "Model", ", ".join([event.model, *others])
        yield "System prompt", event.system or ""
        yield "Workflow", workflow
        yield "Tools", "\n".join(spec.name for spec in event.specs)
        yield from ((f"Tool {spec.name}", spec.to_dict()) for spec in event.specs)
        yield "Output", event.output
    elif isinstance(event, ev.Briefed):
        yield "System prompt", event.system or ""


def _given(event: ev.Event) -> tuple[Message, ...]:
    if isinstance(event, ev.Prompted):
        return (event.message,)
    return event.messages if isinstance(event, ev.Started) else ()


def _said(message: Message) -> str:
    pieces = [f"{message.role}:", message.content]
    for part in message.parts:
        if isinstance(part, Call):
            pieces.append(written(part.name, _ordered(part.arguments)))
        elif isinstance(part, Fill):  # The id of a showing differs from one run to the next.
            pieces.append(dumps(_ordered([part.form, part.values, bool(part.agree)])))
        elif isinstance(part, Image):
            pieces.append(f"[{part.media_type} {zlib.crc32(part.data.encode()):08x}]")
    return " ".join(filter(None, pieces))


def _agree(a: Sequence[CallNode], b: Sequence[CallNode]) -> bool:
    return len(a) == len(b) and all(
        same_call(x, y) and x.error_type == y.error_type and _agree(x.steps, y.steps)
        for x, y in zip(a, b, strict=True)
    )


def _listed(calls: Iterable[CallNode], indent: str = "") -> Iterator[str]:
    for call in calls:
        text = written(call.tool, dict(sorted(call.arguments.items())))
        if len(text) > _WIDTH:  # A long argument must not push the others out of sight.
            values = (f"{name}={dumps(value)}" for name, value in sorted(call.arguments.items()))
            text = f"\n{indent}    ".join([f"{call.tool}(", *values]) + ")"
        yield indent + text + (f" failed with {call.error_type}" if call.error_type else "")
        yield from _listed(call.steps, indent + "  ")


def _ordered(data: Any) -> Any:
    return json.loads(json.dumps(data, sort_keys=True))
