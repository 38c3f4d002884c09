"""Finding the recorded call that answers a call of a rehearsal."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Hashable
from typing import Any

from attrs import define, field

from toolstate.engine.core.arguments import with_defaults
from toolstate.states import events as ev
from toolstate.states.call_tree import CallNode, calls_of, place_of, with_steps
from toolstate.states.run import OrchestrationState
from toolstate.tools.tool import Tool


@define(eq=False)
class RecordedCall:
    node: CallNode
    turn: int
    writes_before: int
    writes_after: int  # This also counts its own write, and those of its steps.
    pauses: list[tuple[ev.Paused, ev.Decided | None]] = field(factory=list)
    last_try: ev.CallEnded | None = None


class Record:
    """Of equal calls it gives one from the same turn, and from between the same writes."""

    def __init__(self, recorded: OrchestrationState) -> None:
        self._by_tool: dict[str, list[RecordedCall]] = defaultdict(list)
        self._equal: dict[str, dict[Hashable, list[RecordedCall]]] = {}
        self._writes = 0  # The rehearsal has got past so many of the record's writes.
        written = {each.place for each in recorded.writes if each.outcome != "not_made"}
        calls, writes = dict[ev.Within | None, RecordedCall](), 0
        for top in calls_of(recorded):
            for node in with_steps([top]):
                own = sum(each.place in written for each in with_steps([node]))
                calls[node.place] = RecordedCall(node, top.turn, writes, writes + own)
                if node.place in written:
                    writes += 1
                # Whether the engine refuses a call is for the present one to say.
                if node.effect or (node.entry and node.entry.success):
                    self._by_tool[node.tool].append(calls[node.place])
        for event in recorded.events:
            match calls.get(place_of(event)), event:
                case RecordedCall() as call, ev.Paused() as paused:
                    call.pauses.append((paused, None))
                case RecordedCall() as call, ev.Decided() as decided:
                    call.pauses[-1] = call.pauses[-1][0], decided
                case RecordedCall() as call, ev.CallEnded() as ended:
                    call.last_try = ended

    def take(self, tool: Tool, arguments: dict[str, Any], turn: int) -> RecordedCall | None:
        """Equal calls are given in order, and the last of them is given again and again."""
        equal, key = self._index(tool), gist(tool, arguments)
        if not (calls := equal.get((key, turn)) or equal.get((key, None))):
            return None
        at = self._nearest(calls)
        found = calls[at]
        has_twin = at + 1 < len(calls) and calls[at + 1].writes_before == found.writes_before
        if has_twin or (len(calls) > 1 and found.node.effect != "read"):
            del calls[at]
        if found.writes_after > found.writes_before:
            self._writes = found.writes_after
        return found

    def _nearest(self, calls: list[RecordedCall]) -> int:
        def first_after(writes: int) -> int:
            return bisect_left(calls, writes, key=lambda call: call.writes_before)

        at = first_after(self._writes)
        around = [call.writes_before for call in calls[max(at - 1, 0) : at + 1]]
        return first_after(min(around, key=lambda writes: abs(writes - self._writes)))

    def _index(self, tool: Tool) -> dict[Hashable, list[RecordedCall]]:
        """A call that a person edited is found both as it was asked for and as it ran."""
        if tool.name not in self._equal:
            equal = self._equal[tool.name] = defaultdict(list)
            for call in self._by_tool[tool.name]:
                versions = [
                    call.node.arguments,
                    *[each.pending.arguments for each, _ in call.pauses],
                ]
                for key in {gist(tool, each) for each in versions}:
                    equal[key, call.turn].append(call)
                    equal[key, None].append(call)
        return self._equal[tool.name]


def gist(tool: Tool, arguments: dict[str, Any]) -> Hashable:
    """An argument that is left out is the same as its default spelt out."""
    return _hashable(with_defaults(tool, arguments))


def _hashable(data: Any) -> Hashable:
    match data:
        case dict():
            return frozenset([(key, _hashable(item)) for key, item in data.items()])
        case list():
            return tuple(map(_hashable, data))
    return isinstance(data, bool), data  # Python holds True and 1 to be equal.
