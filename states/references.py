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
    if isinstance(value, str):
        if "$[" in value:
            for match in REFERENCE.finditer(value):
                if not match["escape"]:
                    yield int(match["index"]), match["path"]
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from references_in(item)
