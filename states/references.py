"""The syntax of `$[n].field`."""

import re
from collections.abc import Iterator
from typing import Any

from toolstate.states.values import loads

_STEP = r"""\.(\w+)|\[(-?[0-9]{1,18})\]|\[("(?:[^"\\]|\\.)*+")\]|\['([^']*+)'\]"""
_STEPS = re.compile(_STEP)
REFERENCE = re.compile(
    rf"(?P<escape>\$(?=\$\[[0-9]))?\$\[(?P<index>-?[0-9]{{1,99}})\](?P<path>(?:{_STEP})*)"
)


def steps(path: str) -> Iterator[str]:
    """The keys and positions in a path such as `.items[0]["Unit Price"]`."""
    for name, position, json_key, quoted_key in _STEPS.findall(path):
        try:
            yield loads(json_key) if json_key else name or position or quoted_key
        except ValueError:
            yield json_key[1:-1]


def path_to(key: str) -> str:
    return (
        f".{key}" if re.fullmatch(r"\w+", key) else '["' + re.sub(r'(["\\])', r"\\\1", key) + '"]'
    )


def references_in(value: Any) -> Iterator[tuple[int, str]]:
    """The call index and the path of each reference in JSON data."""
    return (
        (int(match["index"]), match["path"]) for match in _matches(value) if not match["escape"]
    )


def spelt_in(value: Any) -> Iterator[str]:
    """Each piece of text in JSON data that has the form of a reference."""
    return (match[0] for match in _matches(value))


def _matches(value: Any) -> Iterator[re.Match[str]]:
    if isinstance(value, str):
        if "$[" in value:
            yield from REFERENCE.finditer(value)
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _matches(item)
