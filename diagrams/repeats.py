"""Finding the stretches of a long list that repeat."""

from collections.abc import Hashable, Sequence

from attrs import frozen

_LONGEST_BLOCK = 16
_FEWEST_TIMES = 3


@frozen
class Stretch:
    """A block of `size` items from `start`, which occurs `times` times in a row."""

    start: int
    size: int = 1
    times: int = 1

    @property
    def end(self) -> int:
        return self.start + self.size * self.times


def stretches(keys: Sequence[Hashable]) -> list[Stretch]:
    """Cover `keys` in order. An item that is part of no repeat is a stretch of its own."""
    found, start = [], 0
    while start < len(keys):
        repeats = (_repeat(keys, start, size) for size in range(1, _LONGEST_BLOCK + 1))
        worthwhile = (repeat for repeat in repeats if repeat.times >= _FEWEST_TIMES)
        found.append(max(worthwhile, key=lambda repeat: repeat.end, default=Stretch(start)))
        start = found[-1].end
    return found


def _repeat(keys: Sequence[Hashable], start: int, size: int) -> Stretch:
    end = start + size
    while end < len(keys) and keys[end] == keys[end - size]:
        end += 1
    return Stretch(start, size, (end - start) // size)
