"""From a request to its bytes, with no I/O."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from attrs import field, frozen

from toolstate.engine.models.reading import Draft
from toolstate.states.messages import Call, Image, Message, Text, Thinking, ToolSpec
from toolstate.states.values import encode

T = TypeVar("T", Message, ToolSpec)


@frozen
class Post:
    """A request in a wire's terms, and the draft that will read its reply."""

    path: str
    body: bytes
    draft: Draft = field(eq=False)


def encoded(items: Iterable[T], to_wire: Callable[[T], bytes]) -> list[bytes]:
    """Each item's bytes. They are made once in its life, so a long history costs only a join."""
    return [
        item._memo.get(to_wire) or item._memo.setdefault(to_wire, to_wire(item)) for item in items
    ]


def joined(fields: dict[str, Any], **arrays: list[bytes]) -> bytes:
    """A JSON object of `fields`, and of those `arrays` of encoded items that are not empty."""
    pieces = [encode(fields)[:-1]]
    for name, items in arrays.items():
        if items:
            pieces += b', "%b": [' % name.encode(), b", ".join(items), b"]"
    return b"".join([*pieces, b"}"])


def own_fields(part: Text | Thinking | Call, origin: str) -> dict[str, Any]:
    """What the server at `origin` sent with a part. Another server's fields would be refused."""
    return part.native.fields if part.native and part.native.origin == origin else {}


def data_url(image: Image) -> str:
    return f"data:{image.media_type};base64,{image.data}"
