"""Any conversation in the order of roles that the strictest chat templates demand.

One system message leads. Then the user and the assistant take turns, the user first. Calls and
their results belong to the assistant's turn, which only an answer in words can end.
"""

from collections.abc import Iterator, Sequence
from typing import Literal

from attrs import evolve

from toolstate.engine.requests.plain_turns import joined
from toolstate.states.messages import Image, Message, Part, Text

Images = Literal["in results", "after results", "nowhere"]  # This is where a tool's images go.

# A message's kind is a letter: system, user, answer, calls, tool, tool with images, or empty.
# Where the first kind of a pair is followed by the second, this message goes between them.
_GO_ON = Message("user", "Go on.")
_BRIDGES = {
    "tu": Message("assistant", "I have the results."),
    **dict.fromkeys(["sa", "sc", "aa", "ac"], _GO_ON),
}
_OUT_OF_ORDER = (*_BRIDGES, "uu", "e", "i")
_UNSEEN = "It also returned an image, which you cannot be shown."


def alternating(messages: Sequence[Message], images: Images) -> Sequence[Message]:
    """Each message is treated by what precedes it, so a longer request extends a shorter one."""
    kinds = "".join([each._memo.get("kind") or _kind(each) for each in messages])
    if "s" not in kinds[1:] and not any(map(f"s{kinds}".__contains__, _OUT_OF_ORDER)):
        return messages
    system: list[Message] = []
    turns: list[Message] = []
    last = "s"
    for message in _with_images_placed(messages, images):
        kind = _kind(message).replace("i", "t")
        if kind == "s":
            system = joined(system, message)
        elif last + kind == "uu":
            turns[-1:] = joined(turns[-1:], message)
        elif kind != "e":
            if bridge := _BRIDGES.get(last + kind):
                turns.append(bridge)
            turns.append(message)
            last = kind
    return system + turns


def _with_images_placed(messages: Sequence[Message], images: Images) -> Iterator[Message]:
    held: list[Part] = []  # Nothing may come between the results of one reply.
    for message in messages:
        if held and message.role != "tool":
            yield Message("user", held)
            held = []
        if images != "in results" and (result := message.result) and result.images:
            if images == "after results":
                held += [Text(f"Call {result.index} returned this:"), *result.images]
            else:
                note = f"{result.note or ''} {_UNSEEN}".strip()
                message = Message("tool", [evolve(result, images=(), note=note)])
        yield message
    if held:
        yield Message("user", held)


def _kind(message: Message) -> str:
    kind: str | None = message._memo.get("kind")
    if kind is None:
        if result := message.result:
            kind = "i" if result.images else "t"
        elif message.calls:
            kind = "c"
        elif message.text.strip() or (
            message.role == "user" and any(isinstance(part, Image) for part in message.parts)
        ):
            kind = message.role[0]
        else:
            kind = "e"
        message._memo["kind"] = kind
    return kind
