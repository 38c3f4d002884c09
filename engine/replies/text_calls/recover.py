"""Calls that a model wrote as text, and whether it meant them to run.

A call runs if it stands alone or the words around it announce it. If they explain it, the reply is
an answer. If they leave it open, the model is asked again: that costs a round, and a wrong guess
could cost a payment.
"""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import Literal

from toolstate.engine.replies.text_calls import cues
from toolstate.engine.replies.text_calls.syntax import Block, find_blocks
from toolstate.states.messages import Part, Reply, Text, Thinking, ToolSpec

MAX_SEARCHED = 1_000_000  # characters
_BROKEN = "its tool call was cut off or could not be read. Write the whole call, as valid JSON"
_UNCLEAR = (
    "it holds a tool call among other text. To make the call, write it with no other text. "
    'To show it without making it, put "For example:" before it'
)

Intent = Literal["meant", "shown", "unclear"]

_SENTENCE_END = re.compile(r"(?<=[.!?])\s|[\n。]")
_QUOTED = re.compile(r"(?:^>[> ]*+\s*+|(?:<!--|//|#) *+)\Z", re.MULTILINE)
_LETTER = re.compile(r"[^\W\d_]")
_WORD = re.compile(r"[a-z]+")
_LABEL = re.compile(r"\n\W*+\w++(?: \w++){0,2}\W*(?::|\*\*)\W*+\Z")  # "Paris:" on a line of its own
_NEARBY = 2_000  # characters of prose that count on each side of a call


def recover(reply: Reply, tools: Sequence[ToolSpec]) -> Reply:
    """`reply`, which has no calls, with those of its text; as it is; or marked `malformed`."""
    text, thinking = reply.text, reply.thinking
    thoughts: list[Part] = [part for part in reply.parts if isinstance(part, Thinking)]
    head, closed, tail = text.partition("</think>")
    if closed and "<think>" not in head and tail[:1] in "\r\n<":  # the template held the opener
        text, thinking, thoughts = tail, head, [*thoughts, Thinking(head.strip())]

    too_long = max(len(text), 0 if text.strip() else len(thinking)) > MAX_SEARCHED
    said = text = text[:MAX_SEARCHED]
    thinking = thinking[:MAX_SEARCHED]
    if blocks := _candidates(text, tools):
        intent, said = _intent(text, blocks, thinking=False), text[: blocks[0].start]
    elif thinking and (not _LETTER.search(text) or _announces(_last_sentence(text))):
        # What comes earlier in a model's thoughts is a draft.
        blocks = _candidates(thinking, tools)[-1:]
        if not blocks or (text.strip() and not (blocks[0].tagged and _announces(text[-_NEARBY:]))):
            return reply
        intent = _intent(thinking, blocks, thinking=True)
    else:
        return reply

    if intent == "shown":
        return reply
    broken = too_long or any(each.broken or each.expecting for each in blocks)
    calls = [call for block in blocks for call in block.calls]
    if broken or not calls or intent == "unclear":
        problem = _BROKEN if broken or not calls else _UNCLEAR
        return Reply(reply.parts, "malformed", usage=reply.usage, problem=problem)
    # What follows a call was written without its result, so it is left out.
    lead: list[Part] = [Text(said.strip())] if _LETTER.search(said) else []
    return Reply([*thoughts, *lead, *calls], "tool_use", usage=reply.usage)


def _candidates(text: str, tools: Sequence[ToolSpec]) -> list[Block]:
    """The blocks that look most like calls. A model may mention a call and then make it."""
    ranked: dict[int, list[Block]] = {}
    for block in find_blocks(text, tools):
        inline = _in_a_sentence(text, block)
        if not block.calls and not block.broken:
            before, after = _around(text, block)
            opens = block.expecting and (not after.strip() or not before.rpartition("\n")[2])
            if not opens and not (block.tagged and not (before + after).strip()):
                continue  # a tag that is only spoken of
        if not block.in_code or block.tagged:
            ranked.setdefault(0 if inline else 1 + block.tagged, []).append(block)
    return ranked[max(ranked)] if ranked else []


def _intent(text: str, blocks: list[Block], *, thinking: bool) -> Intent:
    """Each test below outranks the ones after it."""
    first, last = blocks[0], blocks[-1]
    before, after = _around(text, first)[0], _around(text, last)[1]
    if last.answered and not cues.EXAMPLE.search(after):
        after = ""
    between = "\n".join(text[a.end : b.start][:_NEARBY] for a, b in pairwise(blocks))
    before, rest = _without_subject(before, blocks), f"{between}\n{after}"
    lead, ending = _lead(before), _last_sentence(after)
    if not lead and not _LETTER.search(rest):
        return "shown" if _QUOTED.search(before) else "meant"

    inline, introduced = _in_a_sentence(text, first), lead.endswith(":")
    trained = first.tagged and not (first.fenced or first.in_code or inline)
    announced = _announces(lead or ending) or (trained and bool(cues.RESOLVE.search(lead)))
    refused = cues.REFUSAL.search(lead.rpartition(", so ")[2]) or cues.REFUSAL.search(rest)
    if cues.EXAMPLE.search(f"{lead if thinking else before}\n{rest}"):
        return "unclear" if trained and not ending and (announced or not introduced) else "shown"
    if last.broken and not after.strip() and text.rstrip()[-1] not in ")]}>`.":
        return "unclear"  # the reply itself is cut off
    described = bool(cues.DESCRIPTION.search(lead))
    if refused or cues.CONDITION.search(lead) or cues.CONDITION.search(rest) or lead.endswith("?"):
        return "unclear" if trained and (announced or not described) else "shown"
    if cues.TEACHING.search(lead) or cues.TEACHING.search(rest):
        return "unclear" if trained and announced and not ending else "shown"
    if cues.DESCRIPTION.search(rest) and not _awaits(_last_sentence(rest)):
        return "unclear" if announced or (trained and not lead) else "shown"
    if cues.RETRACTION.search(after):
        return "unclear" if announced or trained or not lead else "shown"
    if announced and (not inline or introduced or cues.OBJECT.search(lead)):
        awaits = trained or inline or not ending or _awaits(ending)
        return "meant" if awaits and not first.in_code else "unclear"
    if inline:
        return "unclear" if (last.broken or announced) and not ending else "shown"
    if thinking and trained and not ending:
        return "meant"
    if described:
        return "unclear" if trained and not ending and lead[-1] in ".!" else "shown"
    if lead and ending:
        return "unclear" if trained and not introduced else "shown"
    if cues.HANDOVER.search(lead) or (thinking and not ending):
        return "meant"
    in_passing = not introduced and not cues.TALK_OF_CALLS.search(lead or ending)
    return "meant" if trained and in_passing else "unclear"


def _announces(sentence: str) -> bool:
    return bool(cues.ANNOUNCEMENT.search(sentence))


def _awaits(sentence: str) -> bool:
    return _announces(sentence) or bool(cues.OUTLOOK.search(sentence))


def _without_subject(prose: str, blocks: list[Block]) -> str:
    """In "I'll fill in the template", before a call of `fill_template`, the last word is no cue."""
    prose = cues.SUBJECT.sub("check it", prose)
    names = {call.name.lower() for block in blocks for call in block.calls}
    own = names | {word for name in names for word in _WORD.findall(name)}
    return cues.NAMING.sub(lambda it: f"{it[1]}do" if it[2].lower() in own else it[0], prose)


def _lead(before: str) -> str:
    """The sentence that brings in a call. A mere label counts with the announcement above it."""
    lead = _last_sentence(before)
    label = _LABEL.search(before[-80:])
    if label and _announces(above := _last_sentence(before[: -len(label[0])])):
        return f"{above} {lead}"
    return lead


def _around(text: str, block: Block) -> tuple[str, str]:
    return text[max(block.start - _NEARBY, 0) : block.start], text[block.end : block.end + _NEARBY]


def _last_sentence(prose: str) -> str:
    sentences = reversed(_SENTENCE_END.split(prose[-_NEARBY:]))
    return next((each.strip(" \t\r*#`[") for each in sentences if _LETTER.search(each)), "")


def _in_a_sentence(text: str, block: Block) -> bool:
    before = text[max(block.start - 80, 0) : block.start].rpartition("\n")[2].strip(" \t\ufeff")
    after = text[block.end : block.end + 80].partition("\n")[0]
    if block.tagged:  # a model may start its call anywhere, but it does not put one in quotes
        return (
            before.endswith(("`", '"', "'"))
            or before.startswith(">")
            or bool(before[-1:].isalpha() and _LETTER.search(after))
        )
    if _LETTER.search(after) or before.count("(") > before.count(")"):
        return True
    return before.removesuffix("`").rstrip()[-1:] not in ".:!"
