"""What passed between the user, the model and the tools, in order."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Literal

from attrs import evolve, frozen

from toolstate.diagrams.dataflow import tally, tone_of
from toolstate.diagrams.graph import TROUBLE, Tone
from toolstate.diagrams.repeats import stretches
from toolstate.diagrams.text import count, line
from toolstate.diagrams.timeline import CallView, Step
from toolstate.states.table import State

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


@frozen
class Block:
    """Arrows that happened `times` times in a row. Their text is that of the first time."""

    arrows: tuple[Arrow, ...]
    times: int = 1

    @property
    def title(self) -> str:
        return f"{self.times:,} times, the first shown"


def sequence(steps: Sequence[Step]) -> list[Block]:
    arrows = [arrow for number, step in enumerate(steps) for arrow in _arrows(number, step)]
    if len(arrows) <= MAX_ARROWS:
        return [Block((arrow,)) for arrow in arrows]
    keys = [(arrow.source, arrow.dest, arrow.tone, arrow.kind) for arrow in arrows]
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
        yield _about_call(number, step, step.call)
    elif step.status == "failed":
        tone: Tone = "retried" if step.state is State.RETRYING else "failed"
        yield Arrow(number, "model", "model", title, tone, step.error)
    elif step.actor == "user":
        yield Arrow(number, "user", "model", said)
    elif step.actor == "model" and not step.asks:
        yield Arrow(number, "model", "user", said, "ok")
    for view in step.asks:
        text = line(view.signature(_WIDTH - len(view.name) - 2), _WIDTH)
        yield Arrow(number, "model", "tools", text, "taken", view.kind)


def _about_call(number: int, step: Step, view: CallView) -> Arrow:
    text = step.title if step.actor == "user" else f"{view.name} {view.standing(_WIDTH)}"
    arrow = Arrow(number, "tools", "model", line(text, _WIDTH), tone_of(view), view.kind)
    if step.actor == "user":
        tone: Tone = "denied" if view.status == "denied" else "plain"
        return evolve(arrow, source="user", dest="tools", tone=tone)
    if view.status == "paused":
        return evolve(arrow, dest="user")
    if view.status in ("retried", "running"):
        return evolve(arrow, dest="tools")
    return evolve(arrow, tone="ok") if view.status == "ok" else arrow
