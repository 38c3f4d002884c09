"""What a run's record says about its forms."""

from collections.abc import Iterator
from itertools import islice

from toolstate.engine.forms.form import Form
from toolstate.engine.workflow import Workflow
from toolstate.states import events as ev
from toolstate.states.forms import Fill, FormState
from toolstate.states.messages import Message, Result
from toolstate.states.progress import RunData, progress
from toolstate.states.workflow import Cause

_MAX_MESSAGES = 8  # A form reads at most this many of the messages that led into it.


def fill_of(message: Message) -> Fill | None:
    """The message's Fill. An empty one beside words only says that those words are no yes."""
    fill = next((part for part in message.parts if isinstance(part, Fill)), None)
    return None if fill == Fill() and message.text.strip() else fill


def is_gate(workflow: Workflow, form: Form) -> bool:
    """Whether the form is a check, such as of a PIN, on the way to the job that the user wants."""
    passing = Cause("after", form.tool.name)
    return form.tool.read_only and any(passing in gates for gates in workflow._gates.values())


def about_this_job(run: RunData, workflow: Workflow, form: Form | None) -> list[Message]:
    """The user's messages since the last job ended, less each Fill that a form has used.

    No form may read the messages behind an earlier write again, or it could repeat that write.
    """
    found: list[Message] = []
    used = False
    for event in _backwards(run):
        match event:
            case ev.Entered(cause="leave" | "timeout" | "cancel" | "operator"):
                break
            case ev.Issued([call], by="form"):
                callers = [each for each in workflow._forms.values() if each.tool.name == call.name]
                if form in callers or not any(is_gate(workflow, each) for each in callers):
                    break
            case ev.Filled() | ev.Said():
                used = True
            case ev.Prompted(message) if not (used and fill_of(message)):
                found.append(message)
            case ev.Started(messages):
                # Only the prompt's last message is new. Any before it may have been dealt with.
                said = [each for each in messages if each.role == "user" and not each.calls][-1:]
                found += [each for each in said if not (used and fill_of(each))]
        if len(found) == _MAX_MESSAGES:
            break
    return [each for each in reversed(found) if not each.calls]


def unreported(run: RunData) -> list[tuple[FormState, Result | None]]:
    """The forms that have ended since the last answer, each with its call's result.

    A form that the user gave up has no result.
    """
    ended: list[tuple[FormState, Result | None]] = []
    waiting: list[Result] = []
    is_this_turn = True
    for event in _backwards(run):
        match event:
            case ev.Said() | ev.Entered(wakes=True):
                break
            case ev.Prompted():
                is_this_turn = False
            case ev.Replied() if not event.discarded:
                break
            case ev.Issued([call], by="form"):
                waiting = [run.execution_history[progress(run).call_ids[call.id]]]
            case ev.Entered(cause="leave") if is_this_turn and not ended:
                filled = (each.form for each in _backwards(run) if isinstance(each, ev.Filled))
                return [(state, None) for state in islice(filled, 1)]
            case ev.Filled(state) if waiting:
                ended.insert(0, (state, waiting.pop()))
    return ended


def names_a_form(run: RunData) -> bool:
    """Whether the latest message is a Fill that names a form, which goes before a phase's `say`."""
    fill = fill_of(run.messages[-1]) if run.messages else None
    return fill is not None and fill.form is not None


def reason_for_denying(run: RunData, result: Result) -> str:
    decisions = (
        e.decision for e in _backwards(run) if isinstance(e, ev.Decided) and e.index == result.index
    )
    return next((each.reason for each in decisions if isinstance(each, ev.Deny)), "")


def phase_before(run: RunData, workflow: Workflow) -> str:
    """Where giving up leads. That is no other form if there is a choice, and may be this one."""
    trail: list[str] = []
    for name in run.phases:
        if name in workflow._phases:
            trail = [*trail[: trail.index(name)], name] if name in trail else [*trail, name]
    plain = [name for name in trail if name not in workflow._forms]
    return (plain or trail[:-1] or trail)[-1]


def _backwards(run: RunData) -> Iterator[ev.Event]:
    within = run.events[0].within
    return (event for event in reversed(run.events) if event.within == within)
