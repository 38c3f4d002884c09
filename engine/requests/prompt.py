"""What a caller passes as a prompt, as messages."""

import base64
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from attrs import evolve

from toolstate.engine.replies.interpret import is_sayable, read_arguments
from toolstate.states.calls import free_call_id
from toolstate.states.errors import BadValue, UsageError
from toolstate.states.forms import Fill
from toolstate.states.messages import Call, Image, Message, Part, Result, Text, Thinking
from toolstate.states.values import MAX_SIZE, brief, loads, to_data

Prompt = str | Call | Fill | Message | Sequence[Message | Mapping[str, Any] | str | Image]

_SIGNATURES = {
    "png": rb"\x89PNG",
    "jpeg": rb"\xff\xd8\xff",
    "gif": rb"GIF8[79]a",
    "webp": rb"RIFF....WEBP",  # Sound and video files begin with RIFF too.
}
_TOO_LARGE = f"larger than the limit of {MAX_SIZE // 1_000_000} MB"


def image(source: str | os.PathLike[str] | bytes) -> Image:
    """A PNG, JPEG, GIF or WebP file for a prompt: `["What is this?", image("cat.png")]`."""
    if not isinstance(source, str | os.PathLike | bytes):
        raise UsageError(f"an image is a path or bytes, not {brief(repr(source))}")
    name = "the image" if isinstance(source, bytes) else brief(os.fspath(source), 200)
    if not isinstance(source, bytes):
        try:
            with Path(source).open("rb") as file:
                source = file.read(MAX_SIZE + 1)
        except OSError as error:
            raise UsageError(f"cannot read {name}: {error.strerror}") from None
    if len(source) > MAX_SIZE:
        raise UsageError(f"{name} is {_TOO_LARGE}")
    for kind, signature in _SIGNATURES.items():
        if re.match(signature, source, re.DOTALL):
            return Image(base64.b64encode(source).decode(), f"image/{kind}")
    raise UsageError(f"{name} is not a PNG, JPEG, GIF or WebP image")


def to_message(said: Prompt) -> Message:
    """The user's next message."""
    messages = to_messages([said] if isinstance(said, Mapping) else said)
    if len(messages) != 1:
        raise UsageError("a run goes on with one message of the user's, not with a conversation")
    return messages[0]


def to_messages(prompt: Prompt) -> tuple[Message, ...]:
    """A conversation in which every call is followed by its result, numbered from 0."""
    if isinstance(prompt, Call):
        call = read_arguments(prompt)
        if call.problem or not isinstance(call.name, str):
            raise UsageError(f"the call cannot be a prompt: {call.problem or 'it names no tool'}")
        return (Message("user", (call,)),)
    if isinstance(prompt, Fill):
        return (Message("user", (evolve(prompt),)),)  # The copy does not change with the original.
    items = [prompt] if isinstance(prompt, str | Message | Image) else prompt
    if not isinstance(items, Sequence) or isinstance(items, bytes):
        raise UsageError(f"a prompt is a string or a list of messages, not {brief(repr(prompt))}")
    if all(isinstance(item, str | Image) for item in items):
        items = [Message("user", items)]  # type: ignore[arg-type]
    history = _Importer()
    for position, item in enumerate(items):
        try:
            history.add(item)
        except (ValueError, TypeError, KeyError, AttributeError) as error:
            cause = f"it has no {error}" if isinstance(error, KeyError) else error
            raise UsageError(f"message {position} of the prompt cannot be read: {cause}") from None
    history.close_calls()
    asked = [message for message in history.messages if message.role == "user"]
    last = asked[-1].parts if asked else ()
    if not any(isinstance(part, Image | Fill) or part["text"].strip() for part in last):
        raise UsageError("the prompt is empty: say what the model is to do")
    if any(len(message.text) > MAX_SIZE for message in history.messages):
        raise UsageError(f"a message of the prompt is {_TOO_LARGE}")
    return tuple(history.messages)


class _Importer:
    def __init__(self) -> None:
        self.messages: list[Message] = []
        self._ids: dict[str, int] = {}
        # The last reply's calls by index, each with the id that it came with.
        self._open: dict[int, tuple[str, Call]] = {}
        self._results: dict[int, Result] = {}

    def add(self, item: Any) -> None:
        # The clients of Ollama and OpenAI have message classes with this method.
        if hasattr(item, "model_dump"):
            item = item.model_dump()
        if not isinstance(item, Message | Mapping):
            raise TypeError(f"{brief(repr(item))} is not a dict with a role and content")
        role: Any = "system" if item["role"] == "developer" else item["role"]
        if role == "tool":
            return self._add_result(item)
        if role not in ("system", "user", "assistant"):
            raise ValueError(f"there is no role {brief(repr(role))}")
        self.close_calls()
        parts = item.parts if isinstance(item, Message) else _parts(item)
        said = [part for part in parts if not (role == "user" and isinstance(part, Fill))]
        if role != "assistant" and not all(isinstance(part, Text | Image) for part in said):
            raise ValueError(f"a {role} message holds only text and images")
        if not all(map(is_sayable, said)):
            raise ValueError("a message holds only text, thinking, images and calls")
        parts = tuple([self._add_call(p) if isinstance(p, Call) else p for p in parts])
        return self.messages.append(Message(role, parts))

    def close_calls(self) -> None:
        for index, (_, call) in self._open.items():
            missing = {"error": "No result was recorded for this call.", "error_type": "NoResult"}
            result = self._results.get(index) or _result(index, call, {"success": False, **missing})
            self.messages.append(Message("tool", (result,)))
        self._open, self._results = {}, {}

    def _add_call(self, given: Call) -> Call:
        index, call = len(self._ids), read_arguments(given)
        if not call.id or call.id in self._ids:
            call = evolve(call, id=free_call_id(self._ids, index))
        self._ids[call.id], self._open[index] = index, (given.id, call)
        return call

    def _add_result(self, item: Any) -> None:
        known = item.result if isinstance(item, Message) else None
        id = known.call_id if known else item.get("tool_call_id")
        name = known.tool if known else item.get("tool_name") or item.get("name")
        waiting = {i: pair for i, pair in self._open.items() if i not in self._results}
        by_id = [i for i, (given, _) in waiting.items() if id and given == id]
        by_name = [
            i
            for i, (given, call) in waiting.items()
            if name in (None, call.name) and not (id and given)
        ]
        if not by_id and not by_name:
            raise ValueError("it is a tool's result, and no call before it waits for one")
        index = (by_id or by_name)[0]
        call = waiting[index][1]
        self._results[index] = (
            evolve(known, index=index, call_id=call.id, imported=False, steps=())
            if known
            else _result(index, call, _envelope(item.get("content")))
        )


def _result(index: int, call: Call, fields: dict[str, Any]) -> Result:
    return Result(index=index, call_id=call.id, tool=call.name, arguments=call.arguments, **fields)


def _envelope(content: Any) -> dict[str, Any]:
    """The fields of a Result, from what toolstate sends a model or from a tool's bare output."""
    if isinstance(content, list) and all(isinstance(p, dict) and "text" in p for p in content):
        content = "".join(part["text"] for part in content) if content else content
    try:
        value = to_data(loads(content) if isinstance(content, str) else content)
    except BadValue:
        raise
    except ValueError:
        value = content
    match value:
        case {"success": True, "result": result, **rest} if rest.keys() <= {"index", "note"}:
            return {"success": True, "result": result}
        case {"success": False, "error": str(error)}:
            kind, again = str(value.get("error_type", "Error")), value.get("recoverable") is True
            return {"success": False, "error": error, "error_type": kind, "recoverable": again}
    return {"success": True, "result": value}


def _parts(message: Mapping[str, Any]) -> tuple[Part, ...]:
    parts: list[Part] = [Thinking(str(message["thinking"]))] if message.get("thinking") else []
    content = message.get("content") or []
    for piece in content if isinstance(content, list | tuple) else [content]:
        match piece:
            case str(text) | {"type": "text", "text": str(text)}:
                parts.append(Text(text))
            case Image():
                parts.append(piece)
            case {"type": "image_url", "image_url": {"url": str(url)} | str(url)}:
                if not url.startswith("data:"):
                    raise ValueError("an image must be a data: URL, since nothing is fetched")
                parts.append(_image(url))
            case _:
                raise TypeError(f"{brief(repr(piece))} is neither text nor an image")
    parts += map(_image, message.get("images") or ())
    for call in message.get("tool_calls") or ():
        function = call["function"]
        if not isinstance(function["name"], str):
            raise TypeError("a call's name must be text")
        parts.append(Call(function["name"], function.get("arguments"), str(call.get("id") or "")))
    return tuple(parts)


def _image(source: Any) -> Image:
    if isinstance(source, Image):
        return source
    # A string is base64 and never a path: messages may come from a stranger.
    if isinstance(source, str):
        try:
            source = base64.b64decode("".join(source.rpartition(",")[2].split()), validate=True)
        except ValueError:
            raise ValueError("an image as text must be base64; for a file, use image()") from None
    return image(source)
