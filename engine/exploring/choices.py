"""All that may happen next, at each kind of point where the core needs the world."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from itertools import product
from typing import Any

from attrs import frozen

from toolstate.engine.config import Config
from toolstate.engine.core.frame import Frame
from toolstate.engine.core.inputs import Input, cancel_input, resume_input, signal_input
from toolstate.engine.exploring.samples import samples
from toolstate.engine.exploring.world import World
from toolstate.engine.forms.form import Form
from toolstate.engine.replies.output import OutputType
from toolstate.engine.requests.prompt import to_message
from toolstate.states import events as ev
from toolstate.states.errors import BadArguments
from toolstate.states.forms import Fill
from toolstate.states.messages import Call, Reply
from toolstate.states.progress import OpenCall, open_call, progress
from toolstate.states.run import OrchestrationState
from toolstate.states.values import as_text, brief, dumps, written
from toolstate.states.waits import waits
from toolstate.tools.failures import failure_of
from toolstate.tools.results import outcome_of
from toolstate.tools.tool import Tool


@frozen
class Choice:
    words: str  # A failure's story tells of the choice in this sentence.
    what: Reply | ev.Outcome | Input
    at: datetime | None = None  # The clock jumps to this time first.
    wish: tuple[str, ...] = ()  # The message is in words, and a form reads these options in them.


_GIVING_UP = ("cancels", "cancel")  # These are options of the questions in forms/acts.py.
_UNUSABLE = Choice("The model gives no usable reply.", Reply((), "malformed"))


def of_the_model(world: World, frame: Frame) -> Iterator[Choice]:
    moves = [Call(name) for name in frame.config.choices]
    calls = [*world.calls, *[each for each in moves if each not in world.calls]]
    named = [(call, _written(call)) for call in calls]
    who = "The sub-agent's model" if frame.parent else "The model"
    for call, words in named:
        yield Choice(f"{who} calls {words}.", Reply([call], "tool_use"))
    for text in _answers(world, frame):
        yield Choice(f"{who} answers {brief(text)!r}.", Reply(text))
    if "exhausted" in frame.progress.stay.triggers:
        yield _UNUSABLE
    # A call is judged by the phase in which it was asked for, so no other call can let it in.
    offered = {spec.name for spec in frame.offer().specs}
    for (a, first), (b, second) in product([e for e in named if e[0].name in offered], repeat=2):
        yield Choice(f"{who} calls {first} and {second} in one reply.", Reply([a, b], "tool_use"))


def _answers(world: World, frame: Frame) -> list[str]:
    """What the model says matters only where a type, a move or a calling run reads it."""
    listed = world.answers
    if frame.tool:  # A result that is listed for a sub-agent is an answer of its model's.
        results = [result for call, result in world.listed if call.name == frame.tool.name]
        listed = [*[each for each in results if not isinstance(each, Exception)], *listed]
    if output := frame.config.output:
        fitting = [each for each in listed if _fits(output, each)]
        return [dumps(each) for each in fitting or samples(output.schema)]
    if frame.parent or "answer" in frame.progress.stay.triggers:
        return list(dict.fromkeys([*map(as_text, listed), "Done."]))
    return ["Done."]


def _fits(output: OutputType, value: Any) -> bool:
    with suppress(BadArguments):
        output.build(value)
        return True
    return False


def of_a_try(world: World, frame: Frame, open: OpenCall) -> Iterator[Choice]:
    tool = frame.target_of(open)
    assert isinstance(tool, Tool)
    name = tool.name
    if not open.by_a_model:
        name = brief(written(tool.name, open.arguments or {}), 200)
    for result in world.results(tool, open.call):
        if isinstance(result, Exception):
            outcome = failure_of(result, tool._effect, frame.retry_of(tool))
            yield Choice(f"{name} raises {outcome.error_type}.", outcome)
        else:
            outcome = outcome_of(result)
            yield Choice(f"{name} returns {brief(dumps(outcome.result))}.", outcome)
    if open.writes:
        yield Choice(f"The process dies during {name}, and the run is resumed.", Input())


def at_rest(world: World, top: Frame, now: datetime) -> Iterator[Choice]:
    run = top.run
    for item in run.pending:
        for words, decision in _decisions(world, top, item):
            yield Choice(words, resume_input(None, {item.id: decision}))
    kept = [(each.name, each.data) for each in progress(run).signals.values()]
    for name, data in world.signals:
        given = signal_input(name, data, None)
        # A copy of a signal that is still kept can as well come once the first has been used.
        if given.signal and (name, given.signal.data) not in kept:
            with_data = "" if data is None else f", with {brief(dumps(given.signal.data))}"
            yield Choice(f"The signal {name} comes{with_data}.", given)
    for due in sorted({each.due for each in waits(run) if each.due}):
        yield Choice(f"Time passes ({max(due, now) - now}).", Input(), max(due, now))
    if run.exhausted_reason == "call_failed":
        yield Choice("The run is resumed.", Input())
    if world.cancel:
        yield Choice("The run is cancelled.", cancel_input(""))
    yield from messages(world, top.base, run)


def messages(world: World, config: Config, run: OrchestrationState) -> Iterator[Choice]:
    workflow = config.workflow
    here = config.in_phase(run.phase or (workflow.phases[0].name if workflow else None))
    forms = workflow._forms if workflow else {}
    for fill in _fills(world, here, run) if forms else ():
        yield Choice(f"The user sends {_described(fill)}.", Input(to_message(fill)))
    if config.model or workflow:
        words = "The user gives up on the form." if run.phase in forms else "The user writes."
        message = Input(to_message("Go on." if run.events else "Hello."))
        yield Choice(words, message, wish=_GIVING_UP)
        # A Fill leads only to forms, so any other choice from a form takes words.
        for each in here.choices.values() if run.phase in forms else ():
            if each.dest not in forms:
                yield Choice(f"The user asks for {each.dest}.", message, wish=(each.dest,))
    # An engine with no model is driven by calls. Without a workflow, one call is its whole job.
    if config.model is None and not isinstance(here.phase, Form) and (workflow or not run.events):
        for call in world.calls:
            if here.offers(call.name, "prompt"):
                yield Choice(f"The prompt is {_written(call)}.", Input(to_message(call)))


def _fills(world: World, here: Config, run: OrchestrationState) -> Iterator[Fill]:
    assert here.workflow is not None and here.phase is not None
    if (state := progress(run).stay.form) and state.confirming:
        yield Fill(agree=True)
    dests = [each.dest for each in here.choices.values() if each.dest != here.phase.name]
    for dest in (None, *dests):
        form = here.workflow._forms.get(dest or here.phase.name)
        calls = [call for call in world.calls if form and call.name == form.tool.name]
        for call in calls:
            assert form is not None
            yield Fill({n: v for n, v in call.arguments.items() if n not in form.bind}, form=dest)
        if dest and form and not calls:
            yield Fill(form=dest)


def _described(fill: Fill) -> str:
    if fill.agree:
        return "a yes"
    values = brief(dumps(fill.values), 200)
    return f"{values} to the form {fill.form}" if fill.form else values


def reading(grammar: dict[str, Any], wish: tuple[str, ...]) -> Reply:
    """The answer to a form's question on words, which hold no value and at most one wish.

    Where the wish is no option, the last option is taken, which in a choice of jobs is none.
    """
    [(name, schema)] = grammar["properties"].items()
    if "enum" not in schema:
        return Reply(dumps({name: "" if schema["type"] == "string" else []}))
    options = schema["enum"]
    return Reply(dumps({name: next((each for each in wish if each in options), options[-1])}))


def _written(call: Call) -> str:
    return brief(written(call.name, call.arguments), 200)


def _decisions(world: World, top: Frame, item: ev.Pending) -> Iterator[tuple[str, ev.Decision]]:
    if item.reason == "question":
        question = brief(repr(item.arguments["question"]))
        for answer in world.answers:
            yield f"A person answers {question} with {brief(dumps(answer))}.", ev.Resolve(answer)
        yield f"A person declines to answer {question}.", ev.Deny()
        return
    call = brief(written(item.tool, item.arguments), 200)
    if item.reason == "approval":
        yield f"A person approves {call}.", ev.Approve()
        yield f"A person denies {call}.", ev.Deny()
        return
    yield f"A person has {call} tried again.", ev.Approve()
    yield f"A person says that {call} was not made.", ev.Deny()
    frame = top.at(item.within)
    open = open_call(frame.run, item.index)
    tool = open and frame.target_of(open)
    assert open and isinstance(tool, Tool)
    results = [each for each in world.results(tool, open.call) if not isinstance(each, Exception)]
    for result in results or samples(tool._spec.returns)[:1]:
        data = outcome_of(result).result
        yield f"A person says that {call} returned {brief(dumps(data))}.", ev.Resolve(data)
