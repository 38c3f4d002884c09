"""The one loop, and how the core works.

A run is the fold of its events (`states/fold.py`), and the core does no I/O. `run_loop` is a
generator: it asks `step` what is due, yields that as an effect, and is sent the driver's answer.
The driver saves each event and applies it before the loop goes on. Since `step` reads nothing but
the record, a run can stop after any event and go on in another process.

Words. A turn lasts from a message, or from a waking by a signal or a timer, until the run is `done`
or `exhausted`. A round is the calls that are asked for at once. A stay is the run's time in one
phase. A gate is a move that lies on every path to a phase. An aside is a nested run that answers a
message while the main one goes on waiting.

Frames. A run that calls a routine or a sub-agent has another run nested in it, so a run is a tree.
A `Frame` (`frame.py`) is one node of the tree together with its settings. Every frame goes through
the same five states, and `step` (`step.py`) walks down the tree to the first that has work.

Deciders. A frame in `awaiting_model` needs someone to say what comes next. `_DECIDERS` in
`deciders.py` lists the code that may, such as a routine or a phase's `enter` and `say`. Code
answers with an event: `Issued` for calls, or `Said` for an answer. If none has anything to say, the
result is an `Ask`, which `asking.py` carries out. It gets the model's reply, or lets guided mode or
a form put narrow questions to the model and then give an event of its own.

Calls. In `executing_tools`, `scheduling.py` picks the call whose turn has come, and `checks.py`
says whether it starts, waits or is refused. `endings.py` says what the end of a try means. The fold
enters each write in the ledger (`states/ledger.py`), which is how a repeat is recognised.

Waits. A call that cannot go on is paused with a `Pending`, whether it waits for a person, a signal
or a timer. A phase waits too, if it has a move on a signal or a timeout. `states/waits.py` lists
them all. Before the model is asked, and when `step` finds no work, `waking.py` looks for a wait
that has ended. A run with no work and no such wait is at rest, and the loop ends.

Moves. The end of a call, an answer or a wait leaves a `Cause`, and `moves.py` has the workflow
judge it before anything else happens. A cause from outside, such as a timeout or a new message,
first cancels the open calls, and takes effect when their clean-up is over.

Inputs. Messages, decisions, signals and cancelling all enter through `resuming.py`.
"""

from collections.abc import Callable

from attrs import evolve

from toolstate.engine.core.asking import ask_model
from toolstate.engine.core.deciders import Ask
from toolstate.engine.core.endings import ended
from toolstate.engine.core.frame import Frame
from toolstate.engine.core.step import Due, step
from toolstate.engine.core.waking import woken
from toolstate.engine.effects import Await, Collect, Delay, Describe, Effect, Loop, Send, Waiting
from toolstate.engine.models.protocol import Delta
from toolstate.states.errors import ModelError
from toolstate.states.events import CallWithdrawn, Event, Outcome, Said, Within, place
from toolstate.states.progress import open_call


def run_loop(
    top: Frame,
    ask: Callable[[Ask], Loop] = ask_model,
    *,
    stops_at: Callable[[Ask], bool] = lambda _: False,
) -> Loop:
    """The loop ends when the run is at rest, or before a request that it `stops_at`."""
    requests: dict[Within, Send] = {}  # These are under way, beside other requests or calls.
    while (due := (yield from next_due(top))) is not None:
        match due:
            case Ask() if stops_at(due):
                return
            case Ask(frame):
                frame.asking = ask(due)
                yield from _go_on_asking(frame, None, requests)
            case Collect():
                key, answer = yield Collect(requests)
                if requests.pop(key, None):
                    yield from _go_on_asking(top.at(key), answer, requests)
                else:
                    yield collected(top, key, answer)
            case Delay():
                yield due
                yield due.then
            case Said(text, by="phase") if text:
                yield Delta("text", text, due.within)
                yield due
            case _:
                yield due


def next_due(top: Frame, toward: Within = ()) -> Waiting[Due]:
    """A signal or a timer takes effect in a run at rest, and before its model is asked."""
    due = yield from step(top, toward)
    if due is None or (isinstance(due, Ask) and due.frame is top and top.progress.stay.waits):
        return woken(top) or due
    return due


def _go_on_asking(frame: Frame, answer: object, requests: dict[Within, Send]) -> Loop:
    """Pass on the effects of `frame.asking`, until it ends or has a request that can overlap."""
    assert frame.asking is not None
    while (effect := advance(frame.asking, answer)) is not None:
        match effect:
            case Send():
                model = frame.config.model
                effect = Send(effect.request, effect.shown, model, frame.within, effect.known)
                if frame.overlaps and frame.has_busy_sibling:
                    requests[frame.within] = effect
                    return
            case Delta():
                effect = evolve(effect, within=frame.within)
            case Describe() | Collect() | Delay() | Await():
                pass
            case _ if not effect.within:
                place(effect, frame.within)
        try:
            answer = yield effect
        except ModelError as error:
            answer = error
    frame.asking = None


def collected(top: Frame, key: Within, outcome: Outcome | None) -> Event:
    """The event for a call that a Collect has brought in."""
    frame = top.at(key[:-1])
    open = open_call(frame.run, key[-1])
    assert open is not None
    if outcome is None:
        return place(CallWithdrawn(open.index, open.call.name), frame.within)
    return place(ended(frame, open, outcome), frame.within)


def advance(loop: Loop, answer: object) -> Effect | None:
    """Answer the last effect and take the next. A ModelError is the answer to a fatal request."""
    try:
        return loop.throw(answer) if isinstance(answer, ModelError) else loop.send(answer)
    except StopIteration:
        return None


def advance_here(
    loop: Loop, answer: object
) -> Event | Describe | Send | Collect | Delay | Delta | None:
    """`advance`, for a driver that may block while the user's code runs."""
    while isinstance(effect := advance(loop, answer), Await):
        answer = effect.here()
    return effect
