"""What keeps two resumes of one state from making the same write, when there is no journal.

A journal would refuse the second, whose state has fallen behind. Without one, this process
remembers the writes that it has started, and the second resume is told of them as a fork is.
"""

import threading
from collections import OrderedDict

from attrs import define, evolve, field

from toolstate.states.errors import Conflict
from toolstate.states.events import CallStarted, Decided, Forked, Write
from toolstate.states.nesting import run_at
from toolstate.states.progress import key_of, open_call, progress
from toolstate.states.run import OrchestrationState

REMEMBERED_RUNS = 10_000  # Those that were resumed least recently are forgotten first.


@define
class _Memory:
    tries: list[Write] = field(factory=list)
    decided: dict[str, str] = field(factory=dict)  # This has the type of each first decision.


_lock = threading.Lock()
_memories: OrderedDict[str, _Memory] = OrderedDict()


def _memory_of(run: OrchestrationState) -> _Memory:
    _memories[run.id] = memory = _memories.pop(run.id, None) or _Memory()
    if len(_memories) > REMEMBERED_RUNS:
        _memories.popitem(last=False)
    return memory


class Siblings:
    """One `resume`'s view of the others that have gone on with the same run."""

    def __init__(self) -> None:
        self._seen = 0  # This resume knows of so many of the run's tries.

    def agree(self, top: OrchestrationState, event: Decided) -> None:
        """Raise rather than run a call that was denied, or deny one that was approved."""
        with _lock:
            first = _memory_of(top).decided.setdefault(event.id, event.decision.type)
        if {first, event.decision.type} == {"approve", "deny"}:
            raise Conflict(f"{event.id} was already decided otherwise: {first}")

    def claim(self, top: OrchestrationState, start: CallStarted) -> CallStarted | Forked:
        """The start of a write, or else news of writes that the run has to know of first."""
        run, turn = run_at(top, start.within), progress(top).turn.number
        open = open_call(run, start.index)
        assert open is not None
        with _lock:
            tries = _memory_of(top).tries
            news, self._seen = tries[self._seen :], len(tries)
            if unknown := [each for each in news if each.tries > _tries(top, each.key)]:
                return Forked(tuple(unknown))
            key, place = start.repeats or key_of(run, open), (*start.within, start.index)
            count = _tries(top, key) + 1
            tries.append(Write(start.tool, start.arguments, "in_doubt", key, place, count, turn))
            self._seen += 1
        return start

    def release(self, top: OrchestrationState) -> None:
        """Forget the write that has just ended, if it is known not to have been made."""
        with _lock:
            tries = _memory_of(top).tries
            if not 0 < self._seen <= len(tries):
                return
            write = progress(top).ledger.get((last := tries[self._seen - 1]).key)
            if write is None or write.outcome == "not_made":
                tries[self._seen - 1] = evolve(last, tries=0)


def _tries(run: OrchestrationState, key: str) -> int:
    write = progress(run).ledger.get(key)
    return write.tries if write else 0
