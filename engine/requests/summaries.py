"""Asking the model to sum up the messages that have left its window."""

from toolstate.engine.requests.plain_turns import transcript
from toolstate.engine.requests.sizes import clipped, tokens
from toolstate.states.events import Summarised
from toolstate.states.messages import Message, Reply
from toolstate.states.progress import progress
from toolstate.states.run import OrchestrationState

_UNKNOWN_WINDOW = 4096  # assumed of a server that has refused a request as too long
_TASK = (
    "Write brief notes on this conversation, in its language, for someone who must go on with it. "
    "Keep all that the earlier notes say, what the user has said of themselves and wants, what "
    "has been done, and every name, id and number that may be needed. Use at most {} words."
)


def due_summary(run: OrchestrationState, window: int | None) -> tuple[Message, int] | None:
    """The prompt, and the position up to which it covers the messages."""
    now, window = progress(run), window or _UNKNOWN_WINDOW
    end = now.shortened.drop_before if now.shortened else 0
    at = now.summary.before if now.summary else 0
    if at >= end:
        return None
    # After each overflow it tries half as much.
    room, lines = window // 2 >> len(now.budget.discarded), list[str]()
    while at < end:
        line = clipped(transcript(run.messages[at : at + 1]), window // 4)
        if lines and tokens(line) > room:
            break
        lines.append(line)
        room, at = room - tokens(line) - 1, at + 1
    earlier = f"Earlier notes:\n{now.summary.text}\n\n" if now.summary else ""
    said = "\n".join(filter(None, lines))
    text = f"{earlier}Conversation:\n{said}\n\n{_TASK.format(min(window // 20, 300))}"
    return Message("user", text), at


def summary_from(reply: Reply, before: int, window: int | None) -> Summarised:
    text = clipped(reply.text.strip(), (window or _UNKNOWN_WINDOW) // 8)
    return Summarised(text, before, reply.usage)
