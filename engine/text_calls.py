"""Calls that a model wrote as text, and whether it meant them to run.

A call runs if it stands alone or the words around it announce it. If they explain it, the reply is
an answer. If they leave it open, the model is asked again: that costs a round, and a wrong guess
could cost a payment.
"""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import Literal

from toolstate.engine.text_calls_syntax import Block, find_blocks
from toolstate.states.messages import Part, Reply, Text, Thinking, ToolSpec

MAX_SEARCHED = 1_000_000  # characters
_BROKEN = "its tool call was cut off or could not be read. Write the whole call, as valid JSON"
_UNCLEAR = (
    "it holds a tool call among other text. To make the call, write it with no other text. "
    'To show it without making it, put "For example:" before it'
)

Intent = Literal["meant", "shown", "unclear"]


def _any_of(words: str) -> re.Pattern[str]:
    return re.compile(rf"(?<![a-z])(?:{words})(?![a-z])", re.VERBOSE | re.IGNORECASE)


_EXAMPLE = _any_of(
    r"""(?<![@.])(examples?|samples?)(?!\.\w) | e\.g | for\ instance | like\ (this|so) | syntax
    | (illustrat|demonstrat|hypothetical)\w* | suppose | imagine | let.s\ say
    | (for|as\ a)\ reference
    | (do\ not|don.t|never|won.t|will\ not|not\ going\ to)\ (actually\ )?(run|execute|call|send)
    | ejemplo | exemple | exemplo | esempio | beispiel | пример
    | 例如 | 示例 | 比如 | 例えば"""
)
_CONDITION = _any_of(
    r"""^(if|when|whenever|once) | (if|once|when|after|unless|until)\ you(?!\ need) | before\ I
    | next\ time | later
    | (shall|should|may|can)\ I | (want|like)\ me\ to | (please|you)\ (confirm|approve)
    | your\ (approval|confirmation|permission|go-ahead)"""
)
_DESCRIPTION = _any_of(
    r"""would(?!\ like) | could | might | (you|one)(\ (can|may|should|need|must|will|just)|.d|.ll)
    | I.d(?!\ like) | how | looks?\ like | such\ as | (?<!JSON\ )format(ted)? | writ(e|es|ten)
    | show[ns]? | explain\w* | means | usage | typical(ly)? | usually | tags? | schema | signature
    | structure
    | says? | said | reads | contain(s|ed) | quot(e|es|ed) | called | used | ran | made | sent
    | returned | earlier | previous(ly)? | available | (client|server|parser|model)s?
    | emits? | sends | wraps? | ^to\ \w+ | you\ asked"""
)
_I_WILL = r"""(let\ me | let.s | (I|we)(.ll|\ will|\ shall|\ should|\ must|\ (need|have|want)\ to
    |(.m|.re|\ am|\ are)\ (now\ )?(going|about)\ to))
    (\ (now|just|first|then|also|\w+ly|go\ ahead\ and|need\ to|have\ to|try\ to))*+"""
_ANNOUNCEMENT = _any_of(
    rf"""{_I_WILL}\ (add|book|calculate|call|cancel|check|compute|convert|create|delete|do|execute
        |fetch|find|get|grab|help|invoke|issue|list|look(?!\ at\ an?\b)|make|open|perform|place
        |proceed|process|pull|query|read|refund|remove|request|retrieve|run|save|search|send|set
        |start|try|update|use|verify)
    | (^|(I.m|I\ am|now|ok|okay|sure),?\ )
      (calling|checking|fetching|looking|getting|searching|running|invoking|querying|using)
      (?!.*\b(is|are|takes|needs|requires|works|gives|returns|involves)\b)
    | one\ (moment|second) | just\ a\ (moment|second) | please\ (wait|hold) | hold\ on"""
)
# Any other verb will do before a call in the model's own tags, unless it is one of talking.
_RESOLVE = _any_of(
    rf"""{_I_WILL}\ (?!(not|never|know|explain|describe|walk|quote|repeat|decline|refuse|say|break
        |mention|look\ at
        |(show|write|give)(\ you|\ out)?\ (how|what|(a|the)\ (\w+\ )?call))\b)\w+"""
)
_HANDOVER = _any_of(
    r"""^(sure|ok|okay|certainly|of\ course|alright|got\ it|assistant|action|json)\W*$
    | ^((tool|function)[\ _])?calls?\W*$ | here(.s|\ is|\ are)\ the\ .{0,30}(calls?|request)
    | here\ you\ go | ^(thought:\ )?I\ (need|can)(?!\Wt\b|\ not)"""
)
_OBJECT = _any_of(r"(call|calling|use|using|run|invoke|with|via)\W*$")
_OUTLOOK = _any_of(r"^(this|that|it)(\ call)?(\ will|.ll|\ should) | let\ me\ know")
_SENTENCE_END = re.compile(r"(?<=[.!?])\s|[\n。]")
_QUOTED = re.compile(r"^>[> ]*+\s*+\Z", re.MULTILINE)
_LETTER = re.compile(r"[^\W\d_]")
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
    between = "\n".join(text[a.end : b.start][:_NEARBY] for a, b in pairwise(blocks))
    lead, rest, ending = _last_sentence(before), f"{between}\n{after}", _last_sentence(after)
    if not lead and not _LETTER.search(rest):
        return "shown" if _QUOTED.search(before) else "meant"

    inline, introduced = _in_a_sentence(text, first), lead.endswith(":")
    trained = first.tagged and not (first.fenced or first.in_code or inline)
    announced = _announces(lead or ending) or (trained and bool(_RESOLVE.search(lead)))
    if _EXAMPLE.search(f"{lead if thinking else before}\n{rest}"):
        return "unclear" if trained and not ending and (announced or not introduced) else "shown"
    if _CONDITION.search(lead) or _CONDITION.search(rest) or lead.endswith("?"):
        return "unclear" if trained else "shown"
    if _DESCRIPTION.search(rest) and not _announces(_last_sentence(rest)):
        return "unclear" if announced or (trained and not lead) else "shown"
    if announced and (not inline or introduced or _OBJECT.search(lead)):
        awaits = trained or inline or not ending or _announces(ending) or _OUTLOOK.search(ending)
        return "meant" if awaits and not first.in_code else "unclear"
    if inline:
        return "unclear" if (last.broken or announced) and not ending else "shown"
    if _DESCRIPTION.search(lead) and (ending or lead[-1] not in ".!" or not (trained or thinking)):
        return "shown"
    if lead and ending:
        return "unclear" if trained and not introduced else "shown"
    if _HANDOVER.search(lead) or (trained and not introduced) or (thinking and not ending):
        return "meant"
    return "unclear"


def _announces(sentence: str) -> bool:
    return bool(_ANNOUNCEMENT.search(sentence))


def _around(text: str, block: Block) -> tuple[str, str]:
    return text[max(block.start - _NEARBY, 0) : block.start], text[block.end : block.end + _NEARBY]


def _last_sentence(prose: str) -> str:
    sentences = reversed(_SENTENCE_END.split(prose[-_NEARBY:]))
    return next((each.strip(" \t\r*#`") for each in sentences if _LETTER.search(each)), "")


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
