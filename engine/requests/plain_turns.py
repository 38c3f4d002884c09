"""A conversation as plain turns, for a model that the syntax of calls and results confuses."""

from collections.abc import Container, Iterator
from typing import Any

from attrs import evolve

from toolstate.states.forms import Fill
from toolstate.states.messages import Image, Message, Result, Text
from toolstate.states.values import dumps, written


def in_words(message: Message) -> Message:
    """The message with each Fill as a sentence, since a model reads no such part."""
    if message.role != "user" or not any(isinstance(part, Fill) for part in message.parts):
        return message
    if "in_words" not in message._memo:
        parts = [_told(part) if isinstance(part, Fill) else part for part in message.parts]
        message._memo["in_words"] = Message("user", [part for part in parts if part] or "...")
    worded: Message = message._memo["in_words"]
    return worded


def _told(fill: Fill) -> str:
    sentences = [f"I choose {fill.form}."] if fill.form else []
    if fill.values:
        sentences.append(f"I enter {dumps(fill.values)}.")
    if fill.agree:
        sentences.append("I agree.")
    return " ".join(sentences)


def plain_turns(messages: list[Message]) -> list[Message]:
    """Without its system messages. Each result is a sentence of the user's."""
    told: list[Message] = []
    for message in _as_asked(messages):
        if message.result:
            told = joined(told, Message("user", [_fact(message.result), *message.result.images]))
        elif message.role != "system" and not message.calls:
            images = [part for part in message.parts if isinstance(part, Image)]
            told = joined(told, Message(message.role, [Text(message.text), *images]))
    return told


def transcript(messages: list[Message]) -> str:
    """The same as lines of one text."""
    lines = []
    for message in map(in_words, _as_asked(messages)):
        if message.result:
            lines.append(_fact(message.result))
        elif message.role != "system" and message.text and not message.calls:
            lines.append(f"{message.role.title()}: {message.text}")
    return "\n".join(lines)


def _as_asked(messages: list[Message]) -> Iterator[Message]:
    """The messages, with no bound argument in any result."""
    named: dict[str, Any] = {}
    for message in messages:
        named |= {call.id: call.arguments for call in message.calls}
        if result := message.result:
            message = Message("tool", [without_bound(result, named.get(result.call_id, ()))])
        yield message


def without_bound(result: Result, asked: Container[str]) -> Result:
    """The result with only the arguments that its call named, since the others are bound."""
    return evolve(result, arguments={n: v for n, v in result.arguments.items() if n in asked})


def _fact(result: Result) -> str:
    outcome = f"returned {dumps(result.result)}" if result.success else f"failed: {result.error}"
    return f"{written(result.tool, result.arguments)} {outcome}"


def joined(messages: list[Message], new: Message) -> list[Message]:
    if not messages or messages[-1].role != new.role:
        return [*messages, new]
    return [*messages[:-1], Message(new.role, [*messages[-1].parts, Text("\n\n"), *new.parts])]
