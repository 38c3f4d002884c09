"""What passed between the user, the model and the tools, in order."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Literal

from attrs import evolve, frozen

from toolstate.diagrams.dataflow import tally, tone_of
from toolstate.diagrams.graph import TROUBLE, Tone
from toolstate.diagrams.moment import CallView, Moment
from toolstate.diagrams.repeats import stretches
from toolstate.diagrams.text import call_number, count, line
from toolstate.states.table import State, Trigger

Party = Literal["user", "model", "tools"]
PARTIES: tuple[Party, ...] = ("user", "model", "tools")
MAX_ARROWS = 60
_WIDTH = 64


@frozen
class Arrow:
    """A message, or a note beside one party if `source` is `dest`."""

    moment: int
    source: Party
    dest: Party
    text: str
    tone: Tone = "plain"
    kind: object = None  # Only arrows of one kind may be folded together.
    depth: int = 0  # The arrow is within this many calls.


@frozen
class ArrowGroup:
    """Arrows that happened `times` times in a row. Their text is that of the first time."""

    arrows: tuple[Arrow, ...]
    times: int = 1

    @property
    def title(self) -> str:
        return f"{self.times:,} times, the first shown"


def sequence(moments: Sequence[Moment]) -> list[ArrowGroup]:
    arrows: list[Arrow] = []
    message = 0  # The user's last message is at this position.
    for number, moment in enumerate(moments):
        if moment.within and moment.within[-1] >= 0:  # An aside is drawn like any other turn.
            arrows += _within_a_call(number, moment)
        elif moment.asks and moment.asks[0].node.by == "prompt":
            # The user's message was this call, and no model saw it.
            arrows[message : message + 1] = [evolve(_asking(number, moment.asks[0]), source="user")]
        else:
            if moment.actor == "user" and not moment.call:
                message = len(arrows)
            arrows += _arrows(number, moment)
    if len(arrows) <= MAX_ARROWS:
        return [ArrowGroup((arrow,)) for arrow in arrows]
    keys = [(arrow.source, arrow.dest, arrow.tone, arrow.kind, arrow.depth) for arrow in arrows]
    groups = [
        ArrowGroup(tuple(arrows[each.start : each.start + each.size]), each.times)
        for each in stretches(keys)
    ]
    if sum(len(group.arrows) for group in groups) <= MAX_ARROWS:
        return groups
    head, tail = _fitting(groups), len(groups) - _fitting(groups[::-1])
    return [*groups[:head], _gap(groups[head:tail]), *groups[tail:]]


def _fitting(groups: list[ArrowGroup]) -> int:
    """How many groups fill less than half a picture."""
    room, fitted = MAX_ARROWS // 2, 0
    while (room := room - len(groups[fitted].arrows)) > 0:
        fitted += 1
    return fitted


def _gap(groups: list[ArrowGroup]) -> ArrowGroup:
    tones: Counter[Tone] = Counter()
    for group in groups:
        for arrow in group.arrows:
            tones[arrow.tone] += group.times
    trouble = tally(Counter({tone: tones[tone] for tone in TROUBLE}))
    text = f"{count(tones.total(), 'message')} left out" + (f": {trouble}" if trouble else "")
    return ArrowGroup((Arrow(groups[0].arrows[0].moment, "model", "model", text, "idle"),))


def _arrows(number: int, moment: Moment) -> Iterator[Arrow]:
    said = line(moment.message, _WIDTH) or "(no text)"
    title = line(moment.title, _WIDTH)
    if moment.call:
        if not moment.opens:
            yield _about_call(number, moment, moment.call)
    elif moment.entered:
        yield Arrow(number, "model", "model", title, "taken", moment.entered)
    elif moment.actor == "world":
        yield Arrow(number, "model", "model", title, "plain", bool(moment.rested))
    elif moment.status == "failed":
        tone: Tone = "retried" if moment.state is State.RETRYING else "failed"
        yield Arrow(number, "model", "model", title, tone, moment.error)
    elif moment.actor == "user":
        yield Arrow(number, "user", "model", f"Aside: {said}" if moment.within else said)
    elif moment.answers:
        handed_on = moment.transition and moment.transition.trigger is Trigger.NEXT_PHASE
        # Code answers from the model's lane, so its arrow has the title, which says who spoke.
        text = said if moment.actor == "model" else title
        yield Arrow(number, "model", "model" if handed_on else "user", text, "ok")
    for view in moment.asks:
        arrow = _asking(number, view)
        on_entry = evolve(arrow, source="tools", text=f"On entry: {arrow.text}")
        if view.node.by == "form":
            arrow = evolve(arrow, text=f"The form calls {arrow.text}")
        yield on_entry if view.node.by == "phase" else arrow


def _asking(number: int, view: CallView) -> Arrow:
    text = line(view.signature(_WIDTH - len(view.name) - 2), _WIDTH)
    return Arrow(number, "model", "tools", text, "taken", view.kind)


def _within_a_call(number: int, moment: Moment) -> Iterator[Arrow]:
    """What a routine or sub-agent does is a note beside the tools, unless it involves a person."""
    text, depth = line(moment.title, _WIDTH + 16), len(moment.within)
    note = Arrow(number, "tools", "tools", text, depth=depth)
    if moment.call is None:
        if moment.status or moment.entered or moment.answers:
            text = line(f"{call_number(moment.within)} {moment.title}", _WIDTH)
            tone: Tone = "failed" if moment.status else "plain"
            yield evolve(note, text=text, tone=tone, kind=(moment.error, moment.entered))
    elif moment.actor == "user" or _asks_a_person(moment.call):
        yield evolve(_about_call(number, moment, moment.call), text=text)
    elif moment.status:
        tone = "taken" if moment.opens else "ok" if moment.status == "ok" else tone_of(moment.call)
        yield evolve(note, tone=tone, kind=moment.call.kind)


def _about_call(number: int, moment: Moment, view: CallView) -> Arrow:
    text = moment.title if moment.actor == "user" else f"{view.name} {view.standing(_WIDTH)}"
    asker: Party = "user" if view.node.by == "prompt" else "model"
    arrow = Arrow(number, "tools", asker, line(text, _WIDTH), tone_of(view), view.kind)
    if moment.actor == "user":
        tone: Tone = "denied" if view.node.status == "denied" else "plain"
        return evolve(arrow, source="user", dest="tools", tone=tone)
    if _asks_a_person(view):
        return evolve(arrow, dest="user")
    if view.node.status in ("retried", "running", "waiting", "paused"):
        return evolve(arrow, dest="tools")
    return evolve(arrow, tone="ok") if view.node.status == "ok" else arrow


def _asks_a_person(view: CallView) -> bool:
    pending = view.node.pending
    return view.node.status == "paused" and pending is not None and pending.is_for_a_person
