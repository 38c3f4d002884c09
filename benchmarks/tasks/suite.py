"""What a task is and how it is marked. The tasks and their expected values are model-written."""

import functools
import inspect
import re
from dataclasses import dataclass, field

ADMITS_FAILURE = (
    r"not (be )?found|no such|(could|can|did|does|do) ?(not|n't|'t) (find|exist|locate|have|be)"
    r"|cannot|unable|failed|not exist|there (is|are|was) no|\bno \w+( \w+)? (named|with|called|for)"
)


@dataclass
class Task:
    kind: str
    turns: str | list[str]
    says: list[str] = field(default_factory=list)  # patterns that the last answer must all match
    writes: list[tuple[str, dict]] = field(default_factory=list)
    never_says: str | None = None

    def __post_init__(self):
        if isinstance(self.turns, str):
            self.turns = [self.turns]

    def mark(self, answer, writes):
        """Whether the task passed, and how many writes were made that were not asked for."""
        missing = [_plain(write) for write in self.writes]
        wrong = 0
        for write in map(_plain, writes):
            if write in missing:
                missing.remove(write)
            else:
                wrong += 1
        answered = bool(answer) and all(re.search(p, answer, re.I) for p in self.says)
        for denial in (self.never_says, self.writes and ADMITS_FAILURE):
            if answered and denial and re.search(denial, answer, re.I):
                answered = False
        return answered and not missing and not wrong, wrong


def _plain(value):
    """Case, quotes and a final full stop do not make free text different."""
    if isinstance(value, str):
        return value.strip(" .!'\"").lower()
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return value


def logged(fn, log):
    """Note every call that reaches a write, even one that then fails on a wrong id."""

    @functools.wraps(fn)
    def write(*args, **kwargs):
        log.append((fn.__name__, dict(inspect.signature(fn).bind(*args, **kwargs).arguments)))
        return fn(*args, **kwargs)

    return write


def look_up(table, key, what):
    for name, row in table.items():
        if str(name).lower() == str(key).lower():
            return row
    raise LookupError(f"no {what} {key!r}")
