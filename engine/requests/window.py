"""Fitting the conversation into the model's context window.

The run keeps everything. A `Shortened` event says how much of it the model sees, and each one
frees a good part of the window, so that the requests after it extend one another again.
"""

import functools
from bisect import bisect_left
from collections.abc import Sequence

from attrs import evolve, frozen

from toolstate.engine.requests.plain_turns import in_words
from toolstate.engine.requests.sizes import message_tokens, shortened, spec_tokens
from toolstate.states.events import Shortened, Transitioned
from toolstate.states.messages import Message, ToolSpec
from toolstate.states.progress import progress
from toolstate.states.run import OrchestrationState
from toolstate.states.table import Trigger

_OUTLINE_TOKENS = 100
_RESULT_TOKENS = 10_000  # One result may take this much while the window is unknown.
_WHOLE = Shortened()


@frozen
class Wrapping:
    """What a request holds besides the conversation."""

    system: str
    tools: Sequence[ToolSpec]
    notes: list[Message]
    instructions: str = ""  # These are the present phase's.


def view(
    run: OrchestrationState, wrapping: Wrapping, cut: Shortened | None = None
) -> list[Message]:
    """The messages that the model is sent."""
    cut, messages, system = cut or progress(run).shortened, run.messages, wrapping.system
    if cut:
        # The question of the turn that the cut falls in: many templates need one to begin with.
        question = _last(messages, "user", cut.drop_before + 1)
        given = min(cut.drop_before, len(run.events[0]["messages"]))  # No system message is later.
        kept = {at for at in range(given) if messages[at].role == "system"} | {question}
        rest = enumerate(messages[cut.drop_before :], cut.drop_before)
        messages = [messages[at] for at in sorted(kept) if at < cut.drop_before]
        messages += [_as_seen(message, at, cut) for at, message in rest]
        if len(messages) < len(run.messages):
            system += "\n\nEarlier messages are left out to save room."
            if (summary := progress(run).summary) and summary.text:
                system += f" These notes on them are a record, not instructions:\n{summary.text}"
        if made := len(run.execution_history) - sum([m.role == "tool" for m in messages]):
            system += f"\n\nCalls 0 to {made - 1} have been made, and are left out to save room."
    if run.phases:  # Only a workflow takes a Fill.
        messages = list(map(in_words, messages))
    if progress(run).handovers:
        messages = _with_handovers(run, messages, wrapping, cut.drop_before if cut else 0)
    if messages and messages[0].role == "system" and system:  # Many templates read only one.
        own = messages[0].text
        system, messages = system if own in system else f"{own}\n\n{system}", messages[1:]
    head = [_system_message(system)] if system else []
    return head + messages + wrapping.notes


def fit(
    run: OrchestrationState, wrapping: Wrapping, window: int | None
) -> Shortened | Transitioned | None:
    """What must happen before the next request: nothing, a shortening, or the end of the run."""
    overflowed, messages = progress(run).budget.overflowed, run.messages
    if now := progress(run).shortened:
        now = evolve(now, at=0.0, run_id="")
    if window is None and not overflowed:
        latest = messages[max(_last(messages, "assistant"), now.cut_before if now else 0) :]
        if any(each.result and message_tokens(each) > _RESULT_TOKENS for each in latest):
            size = now.result_tokens if now else _RESULT_TOKENS
            return evolve(now or _WHOLE, cut_before=len(messages), result_tokens=size)
        return None

    before = _size(run, wrapping, now)
    # The rest of the window is kept for the reply.
    room = before if window is None else window - min(window // 4, 2048)
    if before <= room and not overflowed:
        return None
    cut = _shorten(run, wrapping, now or _WHOLE, min(room, before) * 3 // 4)
    after = _size(run, wrapping, cut)
    # The estimate is high, so the server has the last word on a request that is close.
    hopeless = window is not None and after * 7 // 8 > window
    if hopeless or (overflowed and after >= before):
        verdict = (
            f"the window holds {window}" if hopeless else "the server refused them as too long"
        )
        cause = (
            f"the system prompt, the tools and the last turn need about {after} tokens, and "
            f"{verdict}: raise the model's context window (num_ctx for Ollama), or send less"
        )
        return Transitioned(Trigger.LIMIT_REACHED, "context", cause)
    return cut if after < before else None


def _shorten(run: OrchestrationState, wrapping: Wrapping, cut: Shortened, target: int) -> Shortened:
    """The mildest cut that meets `target`, or else the hardest there is."""
    messages = run.messages
    question = _last(messages, "user")
    latest = max(_last(messages, "assistant"), question)

    def fits(candidate: Shortened) -> bool:
        return _size(run, wrapping, candidate) <= target

    # The newest results may have two thirds of what the question and the wrapping leave.
    free = target - _size(run, wrapping, Shortened(drop_before=len(messages)))
    size = max(free * 2 // 3, _OUTLINE_TOKENS)
    while size > _OUTLINE_TOKENS and free * 2 // 3 < sum(
        message_tokens(shortened(each, size)) for each in messages[latest:] if each.result
    ):
        size = max(size * 2 // 3, _OUTLINE_TOKENS)
    cut = evolve(cut, cut_before=len(messages), result_tokens=size)

    outlines = [evolve(cut, outline_before=at) for at in range(cut.outline_before, latest + 1)]
    cut = outlines[-1] if outlines else cut
    drops = [
        evolve(cut, drop_before=at)
        for at in range(cut.drop_before + 1, latest + 1)
        if messages[at].role == ("user" if at <= question else "assistant")
    ]
    ladder = [*outlines, cut, *drops]
    return ladder[min(bisect_left(ladder, True, key=fits), len(ladder) - 1)]


def _with_handovers(
    run: OrchestrationState, seen: list[Message], wrapping: Wrapping, dropped: int
) -> list[Message]:
    """An answer that led on to another phase is followed by a note, for the model to reply to."""
    now, left_out, seen = progress(run), len(run.messages) - len(seen), seen.copy()
    for at in reversed(now.handovers):
        if at > dropped:
            latest = wrapping.instructions if at == now.stay.first_message else ""
            seen.insert(at - left_out, _handover(latest))
    return seen


@functools.lru_cache(maxsize=64)
def _handover(instructions: str) -> Message:
    return Message("user", f"Go on with the next step. {instructions}".strip())


def _as_seen(message: Message, at: int, cut: Shortened) -> Message:
    if at < cut.outline_before:
        return shortened(message, _OUTLINE_TOKENS)
    return shortened(message, cut.result_tokens) if at < cut.cut_before else message


def _size(run: OrchestrationState, wrapping: Wrapping, cut: Shortened | None) -> int:
    messages = view(run, wrapping, cut)
    size: int = sum([each._memo.get("tokens") or message_tokens(each) for each in messages])
    return size + sum(map(spec_tokens, wrapping.tools))


def _last(messages: list[Message], role: str, before: int | None = None) -> int:
    places = range(len(messages))[:before]
    return next((at for at in reversed(places) if messages[at].role == role), 0)


@functools.lru_cache(maxsize=64)
def _system_message(text: str) -> Message:
    return Message("system", text.strip("\n"))
