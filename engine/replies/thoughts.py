"""Thoughts that a server with no parser for the model has left at the head of its text."""

import re
from collections.abc import Sequence
from itertools import islice

from attrs import evolve

from toolstate.engine.replies.text_calls.recover import MAX_SEARCHED, reworded
from toolstate.engine.replies.text_calls.syntax import find_blocks
from toolstate.states.messages import Reply, Text, Thinking, ToolSpec

_OPENER = re.compile(r"<(?:\w{1,20}:)?think>|\[THINK\]|◁think▷")
_CLOSER = re.compile(r"</(?:\w{1,20}:)?think>|\[/THINK\]|◁/think▷")
_SENTENCE_GOES_ON = re.compile(r" [a-z]|[.,;:!?)]|\Z")
_MAX_MENTIONS = 20


def thoughts_apart(reply: Reply, tools: Sequence[ToolSpec]) -> Reply:
    text = reply.text.removeprefix("\ufeff").lstrip()
    if opener := _OPENER.match(text):
        closer = _CLOSER.search(text)
    elif not (closer := _lone_closer(text, tools)):
        return reply
    start, end = closer.span() if closer else (len(text), len(text))
    thought, said = text[opener.end() if opener else 0 : start].strip(), text[end:].strip()
    others = [part for part in reply.parts if not isinstance(part, Text)]
    thoughts = [Thinking(thought)] if thought else []
    return evolve(reply, parts=[*thoughts, *reworded(reply, said), *others])


def _lone_closer(text: str, tools: Sequence[ToolSpec]) -> re.Match[str] | None:
    """Some templates put the opening tag into the prompt, so the reply has only the closing one."""
    closers = [it for it in islice(_CLOSER.finditer(text), _MAX_MENTIONS) if not _is_quoted(it)]
    if not closers:
        return None
    calls = [block for block in find_blocks(text[:MAX_SEARCHED], tools) if block.calls]
    return next(
        (it for it in closers if not any(call.start < it.start() < call.end for call in calls)),
        None,
    )


def _is_quoted(closer: re.Match[str]) -> bool:
    """Whether the tag is a part of what the model says: of a sentence, of code or of data."""
    head = closer.string[: closer.start()].replace('\\"', "")
    tail = closer.string[closer.end() :].replace('\\"', "")
    left, right = head.rpartition("\n")[2], tail.partition("\n")[0]
    return bool(
        _OPENER.search(head)
        or (left[-2:-1].isalnum() and left.endswith(" ") and _SENTENCE_GOES_ON.match(tail))
        or (left.endswith("'") and right.startswith("'"))
        or any(left.count(quote) % 2 and right.count(quote) % 2 for quote in '"`')
        or (head.count("```") % 2 and tail.count("```") % 2)
    )
