"""How many tokens things take, and making a result take fewer."""

import string
from itertools import islice
from typing import Any

from attrs import evolve

from toolstate.states.messages import Call, Image, Message, Part, Result, ToolSpec
from toolstate.states.values import brief, dumps

_LETTERS = (string.ascii_letters + " ").encode() + bytes(range(128, 256))
_IMAGE_TOKENS = 800
_FRAMING_TOKENS = 8  # what a chat template puts around a message


def tokens(text: str) -> int:
    """An estimate on the high side. Digits and punctuation take nearly a token each."""
    data = text.encode("utf-8", "replace")
    signs = len(data.translate(None, _LETTERS))
    return (len(data) - signs) * 2 // 7 + signs * 5 // 6


def clipped(text: str, size: int) -> str:
    """The start of `text`, in at most about `size` tokens."""
    while (found := tokens(text)) > size and len(text) > 1:
        text = brief(text, max(1, len(text) * size // found))
    return text


def message_tokens(message: Message) -> int:
    size: int | None = message._memo.get("tokens")
    if size is None:
        size = message._memo["tokens"] = _FRAMING_TOKENS + sum(map(_part_tokens, message.parts))
    return size


def spec_tokens(spec: ToolSpec) -> int:
    size: int | None = spec._memo.get("tokens")
    if size is None:
        text = spec.name + spec.description + dumps(spec.parameters)
        size = spec._memo["tokens"] = 2 * _FRAMING_TOKENS + tokens(text)
    return size


def shortened(message: Message, size: int) -> Message:
    """A tool message in about `size` tokens, with the keys and shape of its result still there."""
    result = message.result
    if result is None or message_tokens(message) <= size:
        return message
    if (short := message._memo.get(size)) is None:
        short = Message("tool", (_shortened_result(result, size),))
        short = message._memo[size] = min(message, short, key=message_tokens)
    assert isinstance(short, Message)
    return short


def _part_tokens(part: Part) -> int:
    match part:
        case Result():
            return tokens(part.content) + _IMAGE_TOKENS * len(part.images)
        case Call():
            return _FRAMING_TOKENS + tokens(part.name + dumps(part.arguments))
        case Image():
            return _IMAGE_TOKENS
    return tokens(part.get("text", ""))


def _shortened_result(result: Result, size: int) -> Result:
    images = result.images[: size // 2 // _IMAGE_TOKENS]
    lost = " Images are left out." if len(images) < len(result.images) else ""
    result, size = evolve(result, images=images), size - _IMAGE_TOKENS * len(images)
    if result.error is not None:
        return evolve(result, error=brief(result.error, 3 * size))
    note = f"Shortened. $[{result.index}] is the whole value.{lost}"
    length, depth = 4 * size, 8
    while True:
        short = evolve(result, result=_sketch(result.result, length, depth), note=note)
        if tokens(short.content) + _FRAMING_TOKENS <= size or (length <= 24 and depth == 1):
            return short
        length, depth = (length * 2 // 3, depth) if length > 24 else (length, depth - 1)


def _sketch(value: Any, length: int, depth: int) -> Any:
    """Strings cut to `length`, and lists and objects cut in proportion."""
    if isinstance(value, str) and len(value) > length + 24:
        return f"{value[:length]}… ({len(value) - length} more characters)"
    if isinstance(value, list) and value:
        kept = 1 + length // 40 if depth else 0
        items = [_sketch(item, length, depth - 1) for item in value[:kept]]
        return [*items, f"… {len(value) - kept} more items"] if len(value) > kept else items
    if isinstance(value, dict) and value:
        kept = 30 + length // 40 if depth else 0
        fields = {
            brief(key, 100): _sketch(item, length, depth - 1)
            for key, item in islice(value.items(), kept)
        }
        return fields | ({"…": f"{len(value) - kept} more fields"} if len(value) > kept else {})
    return value
