"""Telling a person where a replay parted from its recording."""

import difflib
import json
from collections.abc import Sequence
from typing import Any

from toolstate.engine.core.deciders import Ask
from toolstate.engine.effects import Collect
from toolstate.states import events as ev
from toolstate.states.values import brief, dumps, written

_LINES = 20
_WIDTH = 120
_COMPARED = 400  # lines from the first difference on, since difflib is quadratic


def diff(recorded: Any, present: Any) -> str:
    """The first lines in which two texts, or two pieces of JSON data, differ."""
    old, new = _lines(recorded), _lines(present)
    same = _shared(old, new)
    old, new = (lines[max(same - 2, 0) : same + _COMPARED] for lines in (old, new))
    shown = list(difflib.unified_diff(old, new, n=2))[3:]
    # A long line is shown from just before the place where it changed.
    removed, added = (next((x[1:] for x in shown if x[0] == sign), "") for sign in "-+")
    column = _shared(removed, added) - _WIDTH // 3
    lines = ["--- recorded", "+++ now"]
    for line in shown[:_LINES]:
        sign, text = (" ", "…") if line[0] == "@" else (line[0], line[1:])
        if column > 0 and len(text) > _WIDTH and text in (removed, added):
            text = "…" + text[column:]
        lines.append(f"{sign} {_printable(brief(text, _WIDTH))}")
    return "\n".join([*lines, "  …"] if len(shown) > _LINES else lines)


def doing(what: object, verdict: bool) -> str:
    """An event or an effect in a few words. `verdict` asks how a reply or a failure is judged."""
    return _printable(brief(_doing(what, verdict), 2 * _WIDTH))


def _doing(what: object, verdict: bool) -> str:
    match what:
        case ev.Replied(next_phase=str(phase)) | ev.Said(next_phase=str(phase)) if verdict:
            return f"go on in the phase {phase}"
        case ev.Replied(rejection=rejection) if verdict:
            return f"reject the answer: {rejection}" if rejection else "accept the answer"
        case ev.Issued(calls):
            return f"call {', '.join([written(call.name, call.arguments) for call in calls])}"
        case ev.Said(text):
            return f"answer {text!r}"
        case ev.Woken(kind, name):
            return f"end the wait for the {kind} {name}"
        case ev.Interrupted():
            return f"cancel the open calls for the {what.cause.trigger}"
        case ev.CallAnswered(index, tool):
            return f"answer call {index} ({tool})"
        case ev.Entered(phase):
            return f"enter the phase {phase}"
        case ev.Stayed():
            return "stay in the phase"
        case ev.Briefed():
            return "ask the function for the system prompt"
        case ev.Started():
            return "start a nested run"
        case Ask(tools_withheld=True) | ev.Replied(tools_withheld=True):
            return "ask the model without tools, since max_tool_calls is spent"
        case Ask() | ev.Replied() | ev.Consulted() | ev.Planned() | ev.ModelFailed():
            return "ask the model"
        case ev.Warned() | ev.Shortened() | ev.Summarised():
            return "prepare a request to the model"
        case ev.CallEnded(index, tool, outcome, will_retry) if verdict:
            verb = "retry" if will_retry else "make no more attempts at"
            return f"{verb} call {index} ({tool}) after {outcome.error_type}"
        case Collect() | ev.CallEnded():
            return "wait for a running call to end (see max_parallel)"
        case ev.CallStarted(index, tool, arguments):
            return f"run call {index} ({tool}) with {dumps(arguments)}"
        case ev.CallRefused(index, tool, error, error_type):
            cause = "max_tool_calls is spent" if error_type == "LimitReached" else error
            return f"refuse call {index} ({tool}): {cause}"
        case ev.Paused(pending):
            return f"pause call {pending.index} ({pending.tool}) for {pending.reason}"
        case ev.Transitioned(reason="bad_rule", error=error):
            return f"end the turn, as {error}"
        case ev.Transitioned(trigger, reason):
            return f"{trigger} ({reason})" if reason else trigger
    return "stop"


def _shared(old: Sequence[str], new: Sequence[str]) -> int:
    """The length of the start that both have."""
    length = min(len(old), len(new))
    return next((at for at in range(length) if old[at] != new[at]), length)


def _lines(data: Any) -> list[str]:
    if not isinstance(data, str):
        data = json.dumps(data, indent=2, ensure_ascii=False, sort_keys=True)
    return list(data.split("\n"))


def _printable(text: str) -> str:
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)
