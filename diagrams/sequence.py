"""What passed between the user, the model and the tools, in order."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Literal

from attrs import evolve, frozen

from toolstate.diagrams.dataflow import tally, tone_of
from toolstate.diagrams.graph import TROUBLE, Tone
from toolstate.diagrams.repeats import stretches
from toolstate.diagrams.step import CallView, Step
from toolstate.diagrams.text import call_number, count, line
from toolstate.states.table import State, Trigger

Party = Literal["user", "model", "tools"]
PARTIES: tuple[Party, ...] = ("user", "model", "tools")
MAX_ARROWS = 60
_WIDTH = 64


@frozen
class Arrow:
    """A message, or a note beside one party if `source` is `dest`."""

    step: int
    source: Party
    dest: Party
    text: str
    tone: Tone = "plain"
    kind: object = None  # only arrows of one kind may be folded together
    depth: int = 0  # how many calls it is within


@frozen
class Block:
    """Arrows that happened `times` times in a row. Their text is that of the first time."""

    arrows: tuple[Arrow, ...]
    times: int = 1

    @property
    def title(self) -> str:
        return f"{self.times:,} times, the first shown"


def sequence(steps: Sequence[Step]) -> list[Block]:
    arrows: list[Arrow] = []
    message = 0  # where the user's last one is
    for number, step in enumerate(steps):
        if step.within:
            arrows += _within_a_call(number, step)
        elif step.asks and step.asks[0].origin == "prompt":
            # The user's message was this call, and no model saw it.
            arrows[message : message + 1] = [evolve(_asking(number, step.asks[0]), source="user")]
        else:
            if step.actor == "user" and not step.call:
                message = len(arrows)
            arrows += _arrows(number, step)
    if len(arrows) <= MAX_ARROWS:
        return [Block((arrow,)) for arrow in arrows]
    keys = [(arrow.source, arrow.dest, arrow.tone, arrow.kind, arrow.depth) for arrow in arrows]
    blocks = [
        Block(tuple(arrows[each.start : each.start + each.size]), each.times)
        for each in stretches(keys)
    ]
    if sum(len(block.arrows) for block in blocks) <= MAX_ARROWS:
        return blocks
    head, tail = _fitting(blocks), len(blocks) - _fitting(blocks[::-1])
    return [*blocks[:head], _gap(blocks[head:tail]), *blocks[tail:]]


def _fitting(blocks: list[Block]) -> int:
    """How many blocks fill less than half a picture."""
    room, fitted = MAX_ARROWS // 2, 0
    while (room := room - len(blocks[fitted].arrows)) > 0:
        fitted += 1
    return fitted


def _gap(blocks: list[Block]) -> Block:
    tones: Counter[Tone] = Counter()
    for block in blocks:
        for arrow in block.arrows:
            tones[arrow.tone] += block.times
    trouble = tally(Counter({tone: tones[tone] for tone in TROUBLE}))
    text = f"{count(tones.total(), 'message')} left out" + (f": {trouble}" if trouble else "")
    return Block((Arrow(blocks[0].arrows[0].step, "model", "model", text, "idle"),))


def _arrows(number: int, step: Step) -> Iterator[Arrow]:
    said = line(step.message, _WIDTH) or "(no text)"
    title = line(step.title, _WIDTH)
    if step.call:
        if not step.opens:
            yield _about_call(number, step, step.call)
    elif step.entered:
        yield Arrow(number, "model", "model", title, "taken", step.entered)
    elif step.status == "failed":
        tone: Tone = "retried" if step.state is State.RETRYING else "failed"
        yield Arrow(number, "model", "model", title, tone, step.error)
    elif step.actor == "user":
        yield Arrow(number, "user", "model", said)
    elif step.actor == "model" and not step.asks:
        handed_on = step.transition and step.transition.trigger is Trigger.NEXT_PHASE
        yield Arrow(number, "model", "model" if handed_on else "user", said, "ok")
    for view in step.asks:
        arrow = _asking(number, view)
        on_entry = evolve(arrow, source="tools", text=f"On entry: {arrow.text}")
        yield on_entry if view.origin == "enter" else arrow


def _asking(number: int, view: CallView) -> Arrow:
    text = line(view.signature(_WIDTH - len(view.name) - 2), _WIDTH)
    return Arrow(number, "model", "tools", text, "taken", view.kind)


def _within_a_call(number: int, step: Step) -> Iterator[Arrow]:
    """What a routine or sub-agent does is a note beside the tools, unless it involves a person."""
    text, depth = line(step.title, _WIDTH + 16), len(step.within)
    note = Arrow(number, "tools", "tools", text, depth=depth)
    if step.call is None:
        if step.status or step.entered or (step.actor == "model" and not step.asks):
            text = line(f"{call_number(step.within)} {step.title}", _WIDTH)
            tone: Tone = "failed" if step.status else "plain"
            yield evolve(note, text=text, tone=tone, kind=(step.error, step.entered))
    elif step.actor == "user" or step.status == "paused":
        yield evolve(_about_call(number, step, step.call), text=text)
    elif step.status:
        tone = "taken" if step.opens else "ok" if step.status == "ok" else tone_of(step.call)
        yield evolve(note, tone=tone, kind=step.call.kind)


def _about_call(number: int, step: Step, view: CallView) -> Arrow:
    text = step.title if step.actor == "user" else f"{view.name} {view.standing(_WIDTH)}"
    asker: Party = "user" if view.origin == "prompt" else "model"
    arrow = Arrow(number, "tools", asker, line(text, _WIDTH), tone_of(view), view.kind)
    if step.actor == "user":
        tone: Tone = "denied" if view.status == "denied" else "plain"
        return evolve(arrow, source="user", dest="tools", tone=tone)
    if view.status == "paused":
        return evolve(arrow, dest="user")
    if view.status in ("retried", "running", "waiting"):
        return evolve(arrow, dest="tools")
    return evolve(arrow, tone="ok") if view.status == "ok" else arrow
