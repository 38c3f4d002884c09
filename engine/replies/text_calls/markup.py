"""Call markup of any family of models, known by its shape though it cannot be read."""

import re
from collections.abc import Sequence
from itertools import islice

from toolstate.states.messages import ToolSpec

_REACH = 200  # characters between a token and the name
_MAX_NAMES = 1_000
_SPECIAL = r"""</?[|\uff5c] | <[^\s<>]{0,60}(?:[|\uff5c]>|\u2581)  # <|call|>, in any bars
    | <</?\w{1,30}>>
    | \[/?[A-Z_]{3,30}\](?:(?!\ \w++:?\ \w)|(?=.*\[/))             # [CALL], but not a line's label
    | ([\u25a0-\u27ff])/?[A-Za-z_]{3,30}(?!\1)[\u25a0-\u27ff]      # a word in odd brackets
"""
_TAG = r"</?(?=[a-zA-Z]{1,30}+[_:]\w|(?i:tool|func|invoke|call))"  # <start_call>, <maker:call>
_TOKEN = re.compile(f"{_SPECIAL}|{_TAG}", re.VERBOSE)
_TOKEN_NEXT = re.compile(rf"\s*+(?:{_SPECIAL})|[\r\n]*+{_TAG}", re.VERBOSE)
_ELEMENT = re.compile(r"""\s*+<(?:\w{3,}+(?:>\s*+<?|=["']?| \w++=["']))?""")
_UP_TO_WORDS = re.compile(r".*\w \w++ \w", re.DOTALL)
_WORD_NEXT = re.compile(r" \w++(?![=:])|[.,!?]")


def marks_a_tool(text: str, tools: Sequence[ToolSpec]) -> bool:
    """Whether special tokens stand around the name of one of `tools`."""
    names = {each for tool in tools for each in (tool.name, tool.name.replace(".", "_"))}
    if not (present := sorted(each for each in names if each in text)):
        return False
    name = rf"(?<![^\W\u2581])(?:{'|'.join(map(re.escape, present))})(?![\w-])"
    return any(_is_marked(text, *it.span()) for it in islice(re.finditer(name, text), _MAX_NAMES))


def _is_marked(text: str, start: int, end: int) -> bool:
    before, after = text[max(start - _REACH, 0) : start], text[end : end + _REACH]
    if before[-1:] in "\n" and _TOKEN_NEXT.match(after):
        return True
    if not _WORD_NEXT.match(after):
        # Any tag will do in a reply that is one element.
        if start < _REACH and _ELEMENT.fullmatch(before) and text.rstrip()[-1] in ">}":
            return True
    elif before[-2:-1].isalnum() and before.endswith(" "):
        return False  # it is a word of a sentence
    # Markup, keys and ids may lead from a token to the name, but no run of words.
    words = _UP_TO_WORDS.match(before)
    token = _TOKEN.search(before + text[start:end] + after, words.end() if words else 0)
    return token is not None and token.start() < len(before)
