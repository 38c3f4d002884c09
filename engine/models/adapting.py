"""A request as a server with certain quirks takes it, whichever protocol it speaks."""

import base64
import io
import re
from collections.abc import Callable, Sequence
from typing import Any

from attrs import evolve

from toolstate.engine.models.names import distinct
from toolstate.engine.models.protocol import Request
from toolstate.engine.models.refusals import Quirk
from toolstate.engine.models.schemas import simplified
from toolstate.engine.replies.interpret import read_arguments
from toolstate.engine.requests.plain_turns import plain_turns
from toolstate.states.messages import Call, Image, Message, Part, Reply, Text, ToolSpec
from toolstate.states.values import dumps
from toolstate.tools.schema.json_schema import subschemas

# These limits are Anthropic's. The lower one on a side holds past a number of images.
_LONGEST_SIDE, _LONGEST_SIDE_OF_MANY, _MANY_IMAGES = 8000, 2000, 20
_HEAVIEST = 5 * 2**20  # It counts characters of base64.
_PLAIN_NAME = re.compile(r"[A-Za-z0-9_.-]{1,64}")
_TOO_LARGE = "An image is left out here, since it is too large for you to be shown."


def adapted(request: Request, quirks: frozenset[Quirk]) -> Request:
    if quirks & {Quirk.NO_WIDE_IMAGES, Quirk.NO_HEAVY_IMAGES}:
        request = evolve(request, messages=_without_large_images(request.messages, quirks))
    if Quirk.NO_TEMPERATURE in quirks:
        request = evolve(request, temperature=None)
    if request.format is not None and quirks & {Quirk.NO_FORMAT, Quirk.NOT_THIS_FORMAT}:
        request = _with_format_in_words(request)
    if Quirk.NO_CALLS_WITHOUT_TOOLS in quirks and not request.tools:
        system = [each for each in request.messages if each.role == "system"]
        request = evolve(request, messages=system + plain_turns(list(request.messages)))
    if Quirk.PLAIN_PARAMETERS in quirks and (names := _plain_names(request.tools)):
        tools = tuple([_with_plain_names(tool)[0] for tool in request.tools])
        messages = [_with_calls(each, names) for each in request.messages]
        request = evolve(request, tools=tools, messages=messages)
    return request


def restored(reply: Reply, request: Request, quirks: frozenset[Quirk]) -> Reply:
    """The reply to an adapted `request`, with each parameter under its declared name."""
    if Quirk.PLAIN_PARAMETERS not in quirks or not reply.calls:
        return reply
    declared = {sent: name for name, sent in _plain_names(request.tools).items()}
    return evolve(reply, parts=_renamed_calls(reply.parts, declared))


def _with_format_in_words(request: Request) -> Request:
    schema, messages = dumps(request.format), list(request.messages)
    if not request.tools and not any(schema in each.text for each in messages):
        messages.append(Message("system", f"Answer in JSON alone, fitting this schema: {schema}"))
    return evolve(request, messages=messages, format=None)


def _without_large_images(messages: Sequence[Message], quirks: frozenset[Quirk]) -> list[Message]:
    """A message that the user has just sent stays whole, so that the user gets the refusal."""
    count = sum(len(_images(each)) for each in messages)
    longest = _LONGEST_SIDE_OF_MANY if count > _MANY_IMAGES else _LONGEST_SIDE

    def fits(image: Image) -> bool:
        if Quirk.NO_HEAVY_IMAGES in quirks and len(image.data) > _HEAVIEST:
            return False
        return Quirk.NO_WIDE_IMAGES not in quirks or 0 < _longer_side(image) <= longest

    *earlier, last = messages
    kept = [_keeping(each, fits) for each in earlier]
    return [*kept, last if last.role == "user" else _keeping(last, fits)]


def _images(message: Message) -> Sequence[Image]:
    if result := message.result:
        return result.images
    return [part for part in message.parts if isinstance(part, Image)]


def _longer_side(image: Image) -> int:
    """Its length in pixels, or -1 if the image cannot be read."""
    import imagesize  # type: ignore[import-untyped]

    return int(max(imagesize.get(io.BytesIO(base64.b64decode(image.data)))))


def _keeping(message: Message, fits: Callable[[Image], bool]) -> Message:
    large = [image for image in _images(message) if not fits(image)]
    if not large:
        return message
    if result := message.result:
        images = tuple([image for image in result.images if image not in large])
        note = f"{result.note or ''} {_TOO_LARGE}".strip()
        return Message("tool", [evolve(result, images=images, note=note)])
    return Message(message.role, [Text(_TOO_LARGE) if p in large else p for p in message.parts])


def _plain_names(tools: Sequence[ToolSpec]) -> dict[str, str]:
    """The name under which each forbidden name of a parameter travels."""
    return {name: sent for tool in tools for name, sent in _with_plain_names(tool)[1].items()}


def _with_plain_names(tool: ToolSpec) -> tuple[ToolSpec, dict[str, str]]:
    if _with_plain_names not in tool._memo:
        schema, names = simplified(tool.parameters), {}
        for part in list(subschemas(schema)):
            for name, inner in part.get("properties", {}).items():
                if not _PLAIN_NAME.fullmatch(name):
                    names[name] = distinct(name)
                    inner["description"] = f"{name}. {inner.get('description', '')}".strip()
            if "properties" in part:
                part["properties"] = {names.get(k, k): v for k, v in part["properties"].items()}
            if isinstance(part.get("required"), list):
                part["required"] = [names.get(name, name) for name in part["required"]]
        tool._memo[_with_plain_names] = evolve(tool, parameters=schema), names
    known: tuple[ToolSpec, dict[str, str]] = tool._memo[_with_plain_names]
    return known


def _with_calls(message: Message, names: dict[str, str]) -> Message:
    return Message(message.role, _renamed_calls(message.parts, names)) if message.calls else message


def _renamed_calls(parts: Sequence[Part], names: dict[str, str]) -> list[Part]:
    read = [read_arguments(part) if isinstance(part, Call) else part for part in parts]
    return [
        evolve(part, arguments=_renamed(part.arguments, names)) if isinstance(part, Call) else part
        for part in read
    ]


def _renamed(value: Any, names: dict[str, str]) -> Any:
    """A sent name ends in a checksum, so it can be swapped at any depth without a mix-up."""
    match value:
        case dict():
            return {names.get(key, key): _renamed(each, names) for key, each in value.items()}
        case list():
            return [_renamed(each, names) for each in value]
    return value
