"""What a routine's code can do."""

import functools
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import Any, Unpack, overload

from toolstate.engine.replies.output import OutputType
from toolstate.engine.requests.prompt import Prompt, to_messages
from toolstate.engine.routines.kinds import Question, SubAgent
from toolstate.engine.routines.playback import Playback
from toolstate.states.errors import BadArguments, BadValue, StepFailed, UsageError, expect
from toolstate.states.fold import detached
from toolstate.states.messages import Result
from toolstate.states.nesting import nested_runs
from toolstate.states.run import OrchestrationState
from toolstate.states.values import brief, to_data, written
from toolstate.tools.signature import Stepper
from toolstate.tools.tool import Options, Tool, tool

_GROUP = 100  # reads of a `map` in one round, since each event looks over the round's open calls


class Steps(Stepper):
    """A routine's way to have effects. In an `async def` routine, await each step."""

    def __init__(
        self,
        playback: Playback,
        tool_of: Callable[[Callable[..., Any]], Tool],
        *,
        is_async: bool,
        as_data: bool,
    ) -> None:
        self._playback, self._tool_of, self._is_async = playback, tool_of, is_async
        self._as_data = as_data

    def call(self, tool: Callable[..., Any], /, **arguments: Any) -> Any:
        """Call a Tool or a function, and return its result in its declared type."""
        return self._take(lambda: self._map(tool, [arguments])[0])

    def map(self, tool: Callable[..., Any], arguments: Iterable[Mapping[str, Any]]) -> Any:
        """One call for each dict, with the results in order. Reads run side by side."""
        return self._take(lambda: self._map(tool, arguments))

    def run(self, engine: Any, prompt: Prompt) -> Any:
        """Run another engine within this run, and return its finished state."""
        return self._take(lambda: self._run(engine, prompt))

    def ask(self, question: str, type: Any = str) -> Any:
        """Pause until a person gives an answer of this type, with `Resolve(answer)`."""
        return self._take(lambda: self._ask(question, type))

    def _take(self, step: Callable[[], Any]) -> Any:
        async def awaited() -> Any:
            return step()

        return awaited() if self._is_async else step()

    def _map(self, given: Callable[..., Any], each: Iterable[Mapping[str, Any]]) -> list[Any]:
        made = given if isinstance(given, Tool) else self._tool_of(given)
        try:
            arguments = [to_data(item) for item in each]
        except BadValue as error:
            raise UsageError(f"an argument for {made.name} is {error}") from None
        if not all(isinstance(item, dict) for item in arguments):
            raise UsageError("steps.map takes one dict of arguments for each call")
        values, group = [], _GROUP if made.read_only else 1  # no write starts after a failed one
        for first in range(0, len(arguments), group):
            for entry in self._playback.results(made, arguments[first : first + group]):
                value = _value(entry)
                values.append(value if self._as_data else made._signature.typed(value))
        return values

    def _run(self, engine: Any, prompt: Prompt) -> OrchestrationState:
        if not hasattr(engine, "_config"):
            raise UsageError(f"steps.run takes an Engine, not {brief(repr(engine))}")
        messages = engine._checked(to_messages(prompt))
        last = messages[-1]
        task = last.text + "".join([written(call.name, call.arguments) for call in last.calls])
        agent = tool(SubAgent(engine._config, messages), name="steps.run")
        [entry] = self._playback.results(agent, [{"task": task}])
        nested = nested_runs(self._playback.run).get(entry.index)
        child = nested and detached(nested)
        _value(entry, child)
        assert child is not None
        engine._config().fill_output(child)
        return child

    def _ask(self, question: str, type: Any) -> Any:
        expect("steps.ask", question, str, "a question in words")
        answer = OutputType(type)
        asking = tool(Question(answer), name="steps.ask", read_only=True)
        arguments = {"question": question, "schema": answer.schema}
        [entry] = self._playback.results(asking, [arguments])
        value = _value(entry)
        with suppress(BadArguments):  # in a redacted journal
            return answer.build(value)
        return value


def _value(entry: Result, child: OrchestrationState | None = None) -> Any:
    if entry.success:
        return to_data(entry.result)
    error = StepFailed(f"{entry.tool} failed with {entry.error_type}: {entry.error}")
    error.entry, error.run = entry, child
    raise error


@overload
def routine(
    fn: Callable[..., Any],
    *,
    name: str | None = None,
    as_data: bool = False,
    **options: Unpack[Options],
) -> Tool: ...
@overload
def routine(
    *, name: str | None = None, as_data: bool = False, **options: Unpack[Options]
) -> Callable[[Callable[..., Any]], Tool]: ...
def routine(
    fn: Callable[..., Any] | None = None,
    *,
    name: str | None = None,
    as_data: bool = False,
    **options: Unpack[Options],
) -> Any:
    """Make a Tool whose steps are journalled, from a function that takes `Steps`. Also a decorator.

    After a pause or a crash the function runs again from the top, and finished steps return what
    was recorded. So its own code must be deterministic, and all effects belong in steps.
    With `as_data`, a call returns JSON data whatever type its tool declares.
    """
    expect("as_data", as_data, bool, "True or False")
    if fn is None:
        return functools.partial(routine, name=name, as_data=as_data, **options)
    made = tool(fn, name=name, **options)
    if not made._signature.steps:
        raise UsageError(f"the routine {made.name} needs a parameter annotated toolstate.Steps")
    made._signature.steps_as_data |= as_data
    return made


@routine(read_only=True)
def ask_user(question: str, steps: Steps) -> str:
    """Ask the user a question, and get the answer."""
    answer: str = steps.ask(question)
    return answer
