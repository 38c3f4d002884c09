"""A run's events, retold as moments in the order that a person would read them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from copy import copy

from attrs import evolve

from toolstate.diagrams.moment import CallView, Moment
from toolstate.diagrams.telling import tell
from toolstate.diagrams.text import count, date, seconds
from toolstate.states import events as ev
from toolstate.states.call_tree import CallTree, place_of
from toolstate.states.fold import apply
from toolstate.states.messages import Usage
from toolstate.states.nesting import run_at
from toolstate.states.progress import progress
from toolstate.states.run import OrchestrationState
from toolstate.states.table import State

_LONG_REST = 60  # A rest of this many seconds is told, with the time at which it ended.

Nest = list["Moment | Nest"]


class Timeline:
    """Turns a run's events into moments as they happen. `earlier` events are taken in silently."""

    def __init__(self, earlier: Iterable[ev.Event] = ()) -> None:
        self._run = OrchestrationState()
        self.tree = CallTree(self._run)
        self._elapsed = 0.0
        for event in earlier:
            self.add(event)

    def add(self, event: ev.Event) -> list[Moment]:
        run, moves, within = self._run, len(self._run.transitions), event.within
        gap = max(0.0, event.at - run.events[-1].at) if run.events else 0.0
        apply(run, event)
        self.tree.advance()
        now, at = progress(run), progress(run).local(event.at)
        if not isinstance(event, ev.Resumed):
            self._elapsed += gap
            before = [now.resumed, *(each.at for each in run_at(run, within).events[-2:-1])]
            moments = tell(self.tree, event, max(0.0, event.at - max(before)))
        elif gap >= _LONG_REST:
            moments = [Moment(actor="world", title=f"{seconds(gap)} later, {date(at)}", rested=gap)]
        else:
            moments = [] if run.state is State.DONE else [Moment(actor="engine", title="Resumed")]
        if moments and len(run.transitions) > moves:
            moments[0] = evolve(moments[0], transition=run.transitions[-1])
        return [
            evolve(
                each, within=within, state=run.state, phase=run.phase, at=at, elapsed=self._elapsed
            )
            for each in moments
        ]


def timeline(run: OrchestrationState) -> list[Moment]:
    """The moments of a run. Those of a nested run stay together, even if others ran beside it.

    The start of a plain call's try is a moment only if that try never ended.
    """
    teller, top = Timeline(), Nest()
    nests: dict[ev.Within, Nest] = {(): top}
    starts: dict[ev.Within | None, Nest] = {}
    questions: dict[ev.Within, list[tuple[Nest, Moment]]] = defaultdict(list)

    def nest(within: ev.Within, first: Moment) -> Nest:
        if within not in nests:
            caller = teller.tree.branches[within].caller
            nests[within] = [_going_on(CallView(copy(caller)), first)] if caller else []
            nest(within[:-1], first).append(nests[within])
        return nests[within]

    for event in run.events:
        if isinstance(event, ev.CallEnded | ev.CallWithdrawn):
            starts.pop(place_of(event), []).clear()
        elif not event.within and not place_of(event):
            nests = {(): top}  # What a nested run does next must be told after this event.
        for moment in teller.add(event):
            here, place = nest(moment.within, moment), moment.call.place if moment.call else None
            if place and moment.status == "running":
                here.append(started := Nest([moment]))
                if moment.opens:
                    nests[place] = started
                else:
                    starts[place] = started
            elif moment.consulted:
                here.append(alone := Nest([moment]))
                questions[moment.within].append((alone, moment))
            elif (moment.asks or moment.answers or moment.usage) and moment.within in questions:
                here.append(_led_to(moment, questions.pop(moment.within)))
            elif place and place in nests:
                nests.pop(place).append(moment)
            else:
                here.append(moment)
    return list(_flat(top))


def _flat(nest: Nest) -> Iterator[Moment]:
    for each in nest:
        yield from _flat(each) if isinstance(each, list) else [each]


def _led_to(decision: Moment, questions: list[tuple[Nest, Moment]]) -> Moment:
    """A decision with the narrow questions that led to it, which cease to be moments."""
    for alone, _ in questions:
        alone.clear()
    moments = [*(moment for _, moment in questions), decision]
    return evolve(
        decision,
        title=f"{decision.title} (after {count(len(questions), 'question')})",
        consulted=tuple(each for moment in moments for each in moment.consulted),
        usage=sum((moment.usage or Usage() for moment in moments), Usage()),
        duration=sum(moment.duration or 0.0 for moment in moments),
    )


def _going_on(view: CallView, first: Moment) -> Moment:
    """The heading of what a call's own run does after a break."""
    heading = Moment(actor="tool", title=f"{view.name} goes on", call=view, opens=True)
    when = {name: getattr(first, name) for name in ("state", "phase", "at", "elapsed")}
    return evolve(heading, within=view.place[:-1], **when)
