"""Replies that the engine makes itself. They cost no request, and their calls are ordinary."""

from collections.abc import Iterable

from toolstate.engine.core.scope import Scope
from toolstate.states.calls import free_call_id
from toolstate.states.events import Moved, Origin, Replied
from toolstate.states.messages import Call, Reply, Usage
from toolstate.states.table import Trigger
from toolstate.states.values import as_text

_FREE = Usage()


def calling(scope: Scope, calls: Iterable[Call], origin: Origin) -> Replied:
    parts, taken = [], scope.progress.call_ids
    index = len(scope.run.execution_history)
    for call in calls:
        id = str(index) if origin == "routine" else free_call_id(taken, index)
        parts.append(Call(call.name, call.arguments, id))
        index = int(id.removeprefix("call")) + 1
    return Replied(Reply(parts, "tool_use", usage=_FREE), origin=origin)


def for_the_prompt(scope: Scope, call: Call) -> Replied | Moved:
    """A call that is the prompt is made, and then its result is the answer."""
    if (index := scope.progress.turn.call_index) is None:
        return calling(scope, [call], "prompt")
    entry = scope.run.execution_history[index]
    if not entry.success:
        cause = f"{entry.tool} failed with {entry.error_type}: {entry.error}"
        if entry.note:
            cause = f"{cause.removesuffix('.')}. {entry.note}"
        return Moved(Trigger.LIMIT_REACHED, "call_failed", cause)
    return Replied(Reply(as_text(entry.result), usage=_FREE), output=entry.result, origin="prompt")
