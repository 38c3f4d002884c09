"""Tools' names for servers that allow only letters, digits, `_` and `-`."""

import functools
import re
import zlib
from collections import Counter
from collections.abc import Callable, Hashable, Sequence

from toolstate.engine.replies.interpret import bare_name
from toolstate.states.messages import ToolSpec

_FORBIDDEN = re.compile(r"[^A-Za-z0-9_-]")
_LONGEST = 64


class Names:
    """`math.add` travels as `math_add`, with a checksum if another tool would travel so too."""

    def __init__(self, names: tuple[str, ...]) -> None:
        self._plain = Counter(_FORBIDDEN.sub("_", name) for name in names)
        self._declared = {self.sent(name): name for name in names}
        self._writers: dict[object, Callable[..., bytes]] = {}

    def sent(self, name: str) -> str:
        plain = _FORBIDDEN.sub("_", name)
        return plain if len(plain) <= _LONGEST and self._plain[plain] < 2 else distinct(name)

    def declared(self, sent: str) -> str:
        name = bare_name(sent)
        return self._declared.get(name, name)

    def bound(self, to_wire: Callable[..., bytes], *settings: Hashable) -> Callable[..., bytes]:
        """The writer with these settings. It is one object, as it keys each item's kept bytes."""
        writer = functools.partial(to_wire, self, *settings)
        return self._writers.setdefault((to_wire, settings), writer)


_names = functools.lru_cache(maxsize=64)(Names)


def names_of(tools: Sequence[ToolSpec]) -> Names:
    return _names(tuple([tool.name for tool in tools]))


def distinct(name: str) -> str:
    """`name` if it is allowed, or else an allowed spelling that is its alone."""
    if len(name) <= _LONGEST and not _FORBIDDEN.search(name):
        return name
    checksum = zlib.crc32(name.encode(errors="replace"))
    return f"{_FORBIDDEN.sub('_', name)[: _LONGEST - 9]}_{checksum:08x}"
