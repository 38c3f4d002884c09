"""What becomes of a call that a model wrote as text. Its place decides, never the words around it.

Where its place leaves a doubt the model is asked again: that costs a round, and a wrong guess could
cost a payment.
"""

import re
from collections.abc import Sequence

from attrs import evolve

from toolstate.engine.replies.output import OutputType
from toolstate.engine.replies.text_calls.markup import marks_a_tool
from toolstate.engine.replies.text_calls.syntax import ARGUMENT_KEYS, GLUE, Block, find_blocks
from toolstate.states.errors import BadArguments
from toolstate.states.messages import Reply, Text, Thinking, ToolSpec
from toolstate.states.values import dumps

MAX_SEARCHED = 1_000_000  # characters
AMID_TEXT = "it holds a tool call among other text, so nothing was run"
_AS_TEXT = "its tool call was written as text, so nothing was run"
_BROKEN = "its tool call was cut off or could not be read. Write the whole call, as valid JSON"
_OPENS_AS_DATA = re.compile(r'\s*+(?:```|[{"]|\[\s*+[{"])')


def recover(
    reply: Reply,
    tools: Sequence[ToolSpec],
    *,
    may_run: bool = True,
    may_ask: bool = False,
    output: OutputType | None = None,
) -> Reply:
    """`reply`, which has no calls, with those of its text; as it is; or marked `malformed`.

    With `may_ask`, a call amid text is `malformed` even where the text could be an answer.
    """
    spoken = bool(reply.text.strip())
    whole = reply.text if spoken else reply.thinking
    text = whole[:MAX_SEARCHED]
    blocks = [block for block in find_blocks(text, tools) if _is_a_call(text, block)]
    if not spoken:
        blocks = blocks[-1:]  # what comes earlier in a model's thoughts is a draft
    tagged = any(block.tagged for block in blocks) or marks_a_tool(text, tools)
    if not (blocks or tagged):
        return reply
    if output and spoken and _is_typed_answer(whole, output, tools, blocks, tagged):
        return reply
    if not blocks or len(whole) > MAX_SEARCHED:
        return evolve(reply, stop_reason="malformed", problem=_BROKEN)

    last = blocks[-1]
    before, after = text[: last.start], text[last.end :]
    # A result that the model went on to invent is no text, unless it ends in words.
    if last.answered and (_only_reads(blocks, tools) or after.rstrip()[-1] in ">]}`"):
        after = ""
    alone = bool(GLUE.fullmatch(before + after))
    closing = GLUE.fullmatch(after) and "." not in after and not last.in_code
    sound = all(each.calls and not (each.broken or each.expecting) for each in blocks)
    if sound and may_run and (alone or (closing and _only_reads(blocks, tools))):
        thoughts = [part for part in reply.parts if isinstance(part, Thinking)]
        lead = reworded(reply, before.strip() if spoken and not alone else "")
        return evolve(reply, parts=[*thoughts, *lead, *last.calls], stop_reason="tool_use")

    could_be_the_answer = spoken and not (alone or tagged or last.cut_off)
    if could_be_the_answer and not may_ask:
        return reply
    problem = _BROKEN
    if sound or could_be_the_answer:
        how = "send it with no other text" if may_run else "make a real tool call, not text"
        problem = (
            f"{_AS_TEXT if alone else AMID_TEXT}. If you meant to make the call, {how}. "
            "If not, answer again"
        )
    return evolve(reply, stop_reason="malformed", problem=problem)


def reworded(reply: Reply, text: str) -> list[Text]:
    """What takes the place of the reply's text, with whatever its server attached to that."""
    parts = [part for part in reply.parts if isinstance(part, Text)]
    return [evolve(max(parts, key=lambda it: bool(it.native)), text=text)] if text else []


def _is_a_call(text: str, block: Block) -> bool:
    """False for a fence or a token with no call in it, and for a tag that a sentence speaks of."""
    if block.calls or block.broken:
        return True
    opens_a_line = block.start == 0 or text[block.start - 1] == "\n"
    ends_the_text = bool(GLUE.fullmatch(text, block.end))
    if block.expecting:
        return opens_a_line or ends_the_text
    return block.tagged and ends_the_text and not text[: block.start].strip()


def _only_reads(blocks: list[Block], tools: Sequence[ToolSpec]) -> bool:
    """Whether the last block only reads, and the others do no more than mention its calls."""
    *earlier, last = blocks
    reads = {tool.name for tool in tools if tool.read_only}
    return all(call.name in reads for call in last.calls) and all(
        call in last.calls for block in earlier for call in block.calls
    )


def _is_typed_answer(
    text: str, output: OutputType, tools: Sequence[ToolSpec], blocks: list[Block], tagged: bool
) -> bool:
    if any(block.tagged for block in blocks):
        return False
    if tagged and (output.schema.get("type") == "string" or not _OPENS_AS_DATA.match(text)):
        return False
    schema = dumps(output.schema)
    shaped_like_a_call = any(f'"{key}":' in schema for key in ARGUMENT_KEYS)
    called = {call.name for block in blocks for call in block.calls}
    if any(block.broken for block in blocks) or called & {tool.name for tool in tools}:
        if '"properties":' not in schema:
            return False  # a type with no fields of its own, such as dict or str, fits any call
    elif shaped_like_a_call:
        return True  # if it does not fit, the model is told that, and not of an unknown tool
    try:
        output.read(text)
    except BadArguments:
        return False
    return True
