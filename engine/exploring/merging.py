"""Which runs count as alike, so that only one of them need be extended.

Two runs are in one *situation* if they agree on all that the core goes by: the phase, the data, the
open calls and the time. They may still differ in *facts* of their past, which a guard or a rule can
read. A run is extended if it brings a fact that no earlier run in its situation had. To tell runs
apart by all their facts together would multiply the paths, where this only adds to them.
"""

from collections import Counter
from collections.abc import Hashable, Iterator
from itertools import combinations

from toolstate.engine.exploring.path import Path
from toolstate.states.messages import Result
from toolstate.states.nesting import entries, nested_runs, open_runs
from toolstate.states.progress import OpenCall, progress
from toolstate.states.run import OrchestrationState
from toolstate.states.waits import waits


class Seen:
    def __init__(self) -> None:
        self._known: dict[Hashable, set[int]] = {}
        self._numbers: dict[Hashable, int] = {}  # A number takes less room than what it stands for.

    def standing(self, path: Path) -> int:
        """The number of the path's phase, data and open calls, whatever led to them."""
        return self._number((path.point, _standing(path.run)))

    def is_new(self, path: Path, standing: int) -> bool:
        run, now = path.run, progress(path.run)
        situation = (
            standing,
            path.free,
            path.now,
            tuple([each.due for each in waits(run)]),
            tuple([(each.name, repr(each.data)) for each in now.signals.values()]),
            _of_the_turn(path) if path.point != "rest" or now.open else None,
        )
        known = self._known.setdefault(situation, set())
        count = len(known)
        known.update(map(self._number, self._facts(run)))
        return len(known) > count

    def _facts(self, run: OrchestrationState) -> Iterator[Hashable]:
        made = [e for _, each in open_runs(run) for e in entries(each) if _was_made(e)]
        calls = [(each.tool, self._number(_gist(each))) for each in made]
        started = [each for each in run.writes if each.outcome != "not_made"]
        writes = sorted([self._number((w.tool, repr(w.arguments), w.outcome)) for w in started])
        yield "all that was done", tuple(writes), frozenset(calls), frozenset(run.phases)
        yield "latest call", calls[-1] if calls else None
        for each in Counter(calls).items():
            yield "times made", each
        for times in Counter([tool for tool, _ in calls]).items():
            yield "times called", times
        for times in Counter(run.phases).items():
            yield "times entered", times
        for pair in combinations(dict.fromkeys(reversed(calls)), 2):
            yield "last made in this order", pair

    def _number(self, value: Hashable) -> int:
        return self._numbers.setdefault(value, len(self._numbers))


def _standing(run: OrchestrationState) -> Hashable:
    now, stay = progress(run), progress(run).stay
    is_a_routine = now.configured is None
    return (
        run.state,
        run.exhausted_reason,
        run.phase,
        repr(now.data),
        stay.fired,
        stay.failed_entry is None,
        _form(run),
        now.interruption and now.interruption.trigger,
        len(now.held),
        now.cancelled,
        _round(run) if now.open else None,
        # The variables of a routine's code follow from its steps so far, in their order.
        tuple(map(_gist, run.execution_history)) if is_a_routine else None,
        tuple([_open(run, each) for each in now.closed]) if run.exhausted_reason else None,
    )


def _round(run: OrchestrationState) -> Hashable:
    now = progress(run)
    halted = now.halted.tool if now.halted else None
    return now.moved, halted, now.has_denial, *[_open(run, each) for each in now.open]


def _form(run: OrchestrationState) -> Hashable:
    now = progress(run)
    form, workflow = now.stay.form, now.configured.workflow if now.configured else None
    if form is None or workflow is None:
        return None
    others = {each.name for each in workflow.phases if not each.form}
    way_back = next((name for name in reversed(run.phases) if name in others), None)
    return repr(form.values), form.asked, bool(form.confirming), form.bound, way_back


def _open(run: OrchestrationState, open: OpenCall) -> Hashable:
    nested = nested_runs(run).get(open.index)
    return (
        open.call.name,
        repr(open.arguments or open.call.arguments),
        open.by,
        open.phase,
        open.status,
        open.failures,
        open.in_doubt,
        open.approved,
        open.cancelled,
        open.pending.reason if open.pending else None,
        _gist(open.result) if open.result else None,
        _standing(nested) if nested else None,
    )


def _of_the_turn(path: Path) -> Hashable:
    """What the core remembers until the next message."""
    run, now, config = path.run, progress(path.run), path.config
    phases = config.workflow.phases if config.workflow else ()
    required = {*config.require, *[name for phase in phases for name in phase.require]}
    called = {each.tool for each in run.execution_history[now.turn.first_call :] if each.success}
    doubts = [now.ledger[key] for key in now.doubts]
    return (
        frozenset(required & called),
        frozenset([each.tool for each in doubts if each.turn == now.turn.number]),
        None if config.limits.max_tool_calls is None else now.budget.calls,
    )


def _was_made(entry: Result) -> bool:
    """A call that the engine refused has changed nothing. One that a person denied counts."""
    return entry.success or entry.attempts > 0 or entry.error_type == "Denied"


def _gist(entry: Result) -> Hashable:
    error = entry.error if entry.detail else None  # Our own words quote the indexes of calls.
    return entry.tool, repr(entry.arguments), repr(entry.result), entry.error_type, error
