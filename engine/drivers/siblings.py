"""What keeps two resumes of one state from making the same write, when there is no journal.

A journal would refuse the second, whose state has fallen behind. Without one, this process
remembers the writes that it has started, and the second resume is told of them as a fork is.
"""

import threading
from collections import OrderedDict

from toolstate.states.events import CallStarted, Forked, Write
from toolstate.states.nesting import run_at
from toolstate.states.progress import key_of, open_call, progress
from toolstate.states.run import OrchestrationState

REMEMBERED_RUNS = 10_000  # Those that have written least recently are forgotten first.

_lock = threading.Lock()
_started: OrderedDict[str, list[Write]] = OrderedDict()  # This has each try, by the run's id.


class Siblings:
    """One `resume`'s view of the others that have gone on with the same run."""

    def __init__(self) -> None:
        self._seen = 0

    def claim(self, top: OrchestrationState, start: CallStarted) -> CallStarted | Forked:
        """The start of a write, or else news of writes that the run has to know of first."""
        now, run = progress(top), run_at(top, start.within)
        open = open_call(run, start.index)
        assert open is not None
        with _lock:
            tries = _started.setdefault(top.id, [])
            _started.move_to_end(top.id)
            if len(_started) > REMEMBERED_RUNS:
                _started.popitem(last=False)
            news, self._seen = tries[self._seen :], len(tries)
            if unknown := [each for each in news if each.tries > _tries(top, each.key)]:
                return Forked(tuple(unknown))
            key, place = start.repeats or key_of(run, open), (*start.within, start.index)
            count = _tries(top, key) + 1
            tries.append(
                Write(start.tool, start.arguments, "in_doubt", key, place, count, now.turn.number)
            )
        return start


def _tries(run: OrchestrationState, key: str) -> int:
    write = progress(run).ledger.get(key)
    return write.tries if write else 0
