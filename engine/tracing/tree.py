"""Which spans are open, and within which: a fold of the run's events, so any process can tell."""

from __future__ import annotations

from typing import Any

from attrs import define, field

from toolstate.states import events as ev


@define(eq=False)
class Node:
    """What a span stands for."""

    seq: int  # the number of the event that began it
    parent: Node | None = None
    stay: ev.Entered | None = None  # if it is one
    span: Any = None  # once this process has needed it


@define
class Tree:
    """The root is one `run` or `resume`, whose first event has the number `first`."""

    first: int
    root: Node = field(factory=lambda: Node(-1))
    calls: dict[ev.Within, Node] = field(factory=dict)
    stays: dict[ev.Within, Node] = field(factory=dict)  # by the run that is in the phase
    seen: int = 0

    def inside(self, within: ev.Within) -> Node:
        """The parent of what happens in that run now."""
        return self.stays.get(within) or self.calls.get(within, self.root)

    def take(self, events: list[ev.Event], seq: int) -> list[Node]:
        """Take the events up to number `seq`. Returns what that one ends, from the inside out."""
        ended: list[Node | None] = []
        while self.seen <= seq:
            if self.seen == self.first:  # the stay in which a call began may be over
                for key, call in self.calls.items():
                    call.parent = self.inside(key[:-1])
            ended = self._take(events, events[self.seen])
            self.seen += 1
        return [] if seq == self.first else [node for node in ended if node]

    def _take(self, events: list[ev.Event], event: ev.Event) -> list[Node | None]:
        within = event.within
        match event:
            case ev.Entered():
                left = self.stays.pop(within, None)
                self.stays[within] = Node(self.seen, self.inside(within), event)
                return [left]
            case ev.CallStarted(index):
                call = self.calls[*within, index] = Node(self.seen, self.inside(within))
                if stay := self.stays.get((*within, index)):  # a sub-agent's new try
                    self.stays[*within, index] = Node(self.seen, call, stay.stay)
            case ev.CallEnded(index) | ev.CallWithdrawn(index) | ev.CallRefused(index):
                if ended := self.calls.pop((*within, index), None):
                    return [self.stays.get((*within, index)), ended]
            case ev.Resumed():
                lost = [k for k, n in self.calls.items() if events[n.seq]["effect"] != "routine"]
                return [self.calls.pop(key) for key in lost]
        return []

    def open(self) -> list[Node]:
        """All but the root, from the inside out."""
        keys = sorted({(), *self.calls}, key=len, reverse=True)
        return [node for key in keys for node in (self.stays.get(key), self.calls.get(key)) if node]
