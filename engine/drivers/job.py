"""One try of one call: from the tool's function to an Outcome."""

import inspect
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from contextvars import ContextVar
from typing import Any, Self

from attrs import frozen

from toolstate.engine.core.frame import Frame
from toolstate.states.errors import UnknownTool
from toolstate.states.events import Outcome
from toolstate.states.progress import OpenCall
from toolstate.states.run import OrchestrationState
from toolstate.tools.failures import failure_of
from toolstate.tools.results import outcome_of
from toolstate.tools.retry import Retry
from toolstate.tools.signature import CallContext
from toolstate.tools.tool import Tool

# This holds the latest state of each run that the present tool has started, by its id.
inner_runs: ContextVar[dict[str, OrchestrationState] | None] = ContextVar(
    "toolstate_runs", default=None
)


def _in_background(awaitable: Awaitable[Any]) -> Any:
    from toolstate.tools.background import submit

    return submit(awaitable).result()


@frozen
class Job:
    tool: Tool
    arguments: dict[str, Any]
    context: Callable[[], CallContext]
    retry: Retry
    spans: Sequence[AbstractContextManager[object]] = ()
    cutoff: float | None = (
        None  # If the call is safe to cancel, the turn has this many seconds left.
    )

    @classmethod
    def of(
        cls, frame: Frame, open: OpenCall, spans: Sequence[AbstractContextManager[object]] = ()
    ) -> Self:
        tool, attempt = frame.target_of(open), open.attempts
        if not isinstance(tool, Tool):
            raise UnknownTool(f"the engine has no tool named {open.call.name}")
        return cls(
            tool,
            open.arguments or {},
            lambda: frame.context(open, attempt),
            frame.retry_of(tool),
            spans,
            frame.seconds_left if tool._is_async and tool.read_only else None,
        )

    def call(self, finish: Callable[[Awaitable[Any]], Any] = _in_background) -> Outcome:
        """`finish` waits for the awaitable that a plain function may return."""
        watching = inner_runs.set(runs := dict[str, OrchestrationState]())
        try:
            with self._traced():
                value = self.tool._invoke(self.arguments, self.context)
                if inspect.isawaitable(value):
                    value = finish(value)
        except Exception as error:
            return failure_of(error, self.tool._effect, self.retry)
        finally:
            inner_runs.reset(watching)
        return _unfinished(runs) or outcome_of(value)

    async def acall(self) -> Outcome:
        watching = inner_runs.set(runs := dict[str, OrchestrationState]())
        try:
            with self._traced():
                value = await self.tool._invoke(self.arguments, self.context)
        except Exception as error:
            return failure_of(error, self.tool._effect, self.retry)
        finally:
            inner_runs.reset(watching)
        return _unfinished(runs) or outcome_of(value)

    def timed_out(self) -> Outcome:
        error = f"{self.tool.name} did not finish within {self.tool.timeout:g} s."
        if not self.tool.read_only:
            error += " It may have taken effect."
        again = self.tool._effect != "write"
        return Outcome(
            error=error,
            error_type="TimeoutError",
            recoverable=again,
            in_doubt=not self.tool.read_only,
        )

    def _traced(self) -> AbstractContextManager[object]:
        if len(self.spans) < 2:
            return self.spans[0] if self.spans else nullcontext()
        stack = ExitStack()
        for span in self.spans:
            stack.enter_context(span)
        return stack


def _unfinished(runs: dict[str, OrchestrationState]) -> Outcome | None:
    """A tool has not done its job if it leaves behind a run that waits for a person."""
    for run in runs.values():
        if pending := run.pending:
            error = (
                f"The tool ran an engine, which paused on {pending[0].tool} and did not finish. "
                "Only engine.as_tool or steps.run can pass such a pause on to a person."
            )
            in_doubt = any(write.outcome != "not_made" for write in run.writes)
            return Outcome(error=error, error_type="Paused", in_doubt=in_doubt)
    return None
