"""What a routine's code can do."""

import functools
import inspect
from collections.abc import Callable, Coroutine, Generator, Iterable, Mapping
from contextlib import suppress
from datetime import datetime
from typing import Any, Unpack, overload

from toolstate.engine.phases import Duration, seconds
from toolstate.engine.replies.output import OutputType
from toolstate.engine.requests.prompt import Prompt, to_messages
from toolstate.engine.routines.playback import GROUP, Playback, Step
from toolstate.engine.routines.targets import Awaited, Fact, SubAgent
from toolstate.states.errors import (
    BadArguments,
    BadValue,
    Cancelled,
    Expired,
    StepFailed,
    UsageError,
    expect,
)
from toolstate.states.fold import detached
from toolstate.states.messages import Call, Result
from toolstate.states.nesting import nested_runs
from toolstate.states.progress import progress
from toolstate.states.run import OrchestrationState
from toolstate.states.values import brief, to_data, written
from toolstate.tools.signature import Stepper
from toolstate.tools.tool import Options, Tool, tool

# A method of Steps is written once, as a generator that yields steps and is sent their entries.
StepLoop = Generator[list[Step], list[Result], Any]


class _Ended(BaseException):
    """Ends a cancelled routine whose retry loop would go on. Its `finally` steps still run."""


class Steps(Stepper):
    """A routine's way to have effects. In an `async def` routine, await each step."""

    def __init__(
        self, playback: Playback, routine: Tool, tool_of: Callable[[Callable[..., Any]], Tool]
    ) -> None:
        self._playback, self._routine, self._tool_of = playback, routine, tool_of
        self._gatherer: Any = None
        self._unawaited: dict[StepLoop, Coroutine[Any, Any, Any]] = {}
        self._cancelled: list[Result] = []
        self._patches: dict[str, bool] = {}

    def call(self, tool: Callable[..., Any], /, **arguments: Any) -> Any:
        """Call a Tool or a function, and return its result in its declared type."""
        return self._take(self._call(tool, arguments))

    def map(self, tool: Callable[..., Any], arguments: Iterable[Mapping[str, Any]]) -> Any:
        """One call for each dict, with the results in order. Reads run side by side."""
        return self._take(self._map(tool, arguments))

    def run(self, engine: Any, prompt: Prompt) -> Any:
        """Run another engine within this run, and return its finished state."""
        return self._take(self._run(engine, prompt))

    def ask(self, question: str, type: Any = str, *, timeout: Duration | None = None) -> Any:
        """Pause until a person gives an answer of this type, with `Resolve(answer)`."""
        expect("steps.ask", question, str, "a question in words")
        asked = Awaited("question", OutputType(type))
        return self._take(self._wait("steps.ask", asked, {"question": question}, timeout))

    def wait_for(self, name: str, type: Any = Any, *, timeout: Duration | None = None) -> Any:
        """Pause until the signal `name` comes, and return its data in this type."""
        expect("steps.wait_for", name, str, "a signal's name")
        signal = Awaited("signal", OutputType(type))
        return self._take(self._wait("steps.wait_for", signal, {"name": name}, timeout))

    def sleep(self, duration: Duration) -> Any:
        """Pause for so many seconds, or for a timedelta. The run holds nothing meanwhile."""
        length = seconds("steps.sleep", duration)
        return self._take(self._wait("steps.sleep", Awaited("timer"), {}, length))

    def now(self) -> Any:
        """The time on the engine's clock. It is recorded, so the code sees it again later."""
        return self._take(self._now())

    def patched(self, name: str) -> Any:
        """False for a run that passed this point before the code had it, and otherwise True."""
        expect("steps.patched", name, str, "a name for the change")
        return self._take(self._patched(name))

    def _play(self, code: Callable[[], Any]) -> Any:
        """Run the routine's function to its end."""
        try:
            value = code()
            if inspect.isawaitable(value):
                from toolstate.engine.routines.gathering import Gatherer

                self._gatherer = Gatherer(self._playback)
                value = self._gatherer.run(value)
            if self._unawaited:
                name = next(iter(self._unawaited)).__name__.lstrip("_")  # type: ignore[attr-defined]
                raise UsageError(f"a step ({name}) was never awaited, so it did not run")
            return value
        except _Ended:
            raise Cancelled("the routine has been cancelled") from None
        finally:
            for coroutine in self._unawaited.values():
                coroutine.close()

    def _take(self, taking: StepLoop) -> Any:
        if self._routine._is_async:
            self._unawaited[taking] = coroutine = self._awaited(taking)
            return coroutine
        try:
            steps = next(taking)
            while True:
                steps = taking.send(self._playback.results(self._allowed(steps)))
        except StopIteration as stop:
            return stop.value

    async def _awaited(self, taking: StepLoop) -> Any:
        del self._unawaited[taking]
        try:
            steps = next(taking)
            while True:
                steps = taking.send(await self._gatherer.results(self._allowed(steps)))
        except StopIteration as stop:
            return stop.value

    def _allowed(self, steps: list[Step]) -> list[Step]:
        """Code that takes a cancelled step again has swallowed `Cancelled`, and must still end."""
        for entry in self._cancelled:
            asked = Call(
                entry.tool, {n: v for n, v in entry.arguments.items() if n in steps[0].arguments}
            )
            if steps[0].is_recorded_as(asked, self._playback.same):
                raise _Ended
        return steps

    def _call(self, given: Callable[..., Any], arguments: Mapping[str, Any]) -> StepLoop:
        return (yield from self._map(given, [arguments]))[0]

    def _map(self, given: Callable[..., Any], each: Iterable[Mapping[str, Any]]) -> StepLoop:
        made = given if isinstance(given, Tool) else self._tool_of(given)
        try:
            steps = [Step(made.name, to_data(item), made) for item in each]
        except BadValue as error:
            raise UsageError(f"an argument for {made.name} is {error}") from None
        if not all(isinstance(step.arguments, dict) for step in steps):
            raise UsageError("steps.map takes one dict of arguments for each call")
        # Writes go one at a time, so that none starts after one that has failed.
        values, group = [], GROUP if made.read_only else 1
        for first in range(0, len(steps), group):
            values += self._values((yield steps[first : first + group]))
        if self._routine._signature.steps_as_data:
            return values
        return [made._signature.typed(value) for value in values]

    def _run(self, engine: Any, prompt: Prompt) -> StepLoop:
        if not hasattr(engine, "_config"):
            raise UsageError(f"steps.run takes an Engine, not {brief(repr(engine))}")
        messages = engine._checked(to_messages(prompt))
        last = messages[-1]
        task = last.text + "".join([written(call.name, call.arguments) for call in last.calls])
        [entry] = yield [Step("steps.run", {"task": task}, SubAgent(engine._config, messages))]
        nested = nested_runs(self._playback.run).get(entry.index)
        child = nested and detached(nested)
        self._values([entry], child)
        engine._config().fill_types(child)
        return child

    def _wait(
        self, name: str, awaited: Awaited, arguments: dict[str, Any], timeout: Duration | None
    ) -> StepLoop:
        if awaited.answer:
            arguments["schema"] = awaited.answer.schema
        if timeout is not None:
            arguments["seconds"] = seconds(f"the timeout of {name}", timeout)
        [value] = self._values((yield [Step(name, arguments, awaited)]))
        with suppress(BadArguments):  # A redacted journal may have a placeholder for the value.
            return awaited.answer.build(value) if awaited.answer else None
        return value

    def _now(self) -> StepLoop:
        [time] = self._values((yield [Step("steps.now", {}, Fact(datetime.isoformat))]))
        return datetime.fromisoformat(time)

    def _patched(self, name: str) -> StepLoop:
        if name not in self._patches:
            mark = Step("steps.patched", {"name": name}, Fact(lambda _: True))
            self._patches[name] = not self._playback.has_passed_without(mark)
            if self._patches[name]:
                self._values((yield [mark]))
        return self._patches[name]

    def _values(self, entries: list[Result], child: OrchestrationState | None = None) -> list[Any]:
        now = progress(self._playback.run)
        for entry in entries:
            if entry.index in now.cancelled_calls:
                self._cancelled.append(entry)
                raise Cancelled(entry.error)
        for entry in entries:
            if entry.success and entry.index not in now.lossy_calls:
                continue
            if entry.success:
                error = StepFailed(f"the result of {entry.tool} cannot be used. {entry.note or ''}")
            else:
                expired = entry.error_type == "Expired" and not entry.attempts
                kind = Expired if expired else StepFailed
                error = kind(f"{entry.tool} failed with {entry.error_type}: {entry.error}")
            error.entry, error.run = entry, child
            raise error
        return [entry.result for entry in entries]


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
