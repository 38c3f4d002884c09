"""One try of one call: from the tool's function to an Outcome."""

import inspect
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from typing import Any, Self

from attrs import frozen

from toolstate.engine.core.scope import Scope
from toolstate.states.events import Outcome
from toolstate.states.progress import OpenCall
from toolstate.tools.failures import failure_of
from toolstate.tools.results import outcome_of
from toolstate.tools.retry import Retry
from toolstate.tools.signature import CallContext
from toolstate.tools.tool import Tool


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
    cutoff: float | None = None  # seconds that the turn has left, if the call is safe to cancel

    @classmethod
    def of(
        cls, scope: Scope, open: OpenCall, spans: Sequence[AbstractContextManager[object]] = ()
    ) -> Self:
        config, attempt = scope.config_of(open), open.attempts
        tool = config.tools[open.call.name]
        return cls(
            tool,
            open.arguments or {},
            lambda: scope.context(open, attempt),
            config.retry_of(tool.name),
            spans,
            scope.seconds_left if tool._is_async and tool.read_only else None,
        )

    def call(self, finish: Callable[[Awaitable[Any]], Any] = _in_background) -> Outcome:
        """`finish` waits for the awaitable that a plain function may return."""
        try:
            with self._traced():
                value = self.tool._invoke(self.arguments, self.context)
                if inspect.isawaitable(value):
                    value = finish(value)
        except Exception as error:
            return failure_of(error, self.tool._effect, self.retry)
        return outcome_of(value)

    async def acall(self) -> Outcome:
        try:
            with self._traced():
                value = await self.tool._invoke(self.arguments, self.context)
        except Exception as error:
            return failure_of(error, self.tool._effect, self.retry)
        return outcome_of(value)

    def timed_out(self) -> Outcome:
        error = f"{self.tool.name} did not finish within {self.tool.timeout:g} s."
        if not self.tool.read_only:
            error += " It may have taken effect."
        again = self.tool._effect != "write"
        return Outcome(error=error, error_type="TimeoutError", recoverable=again)

    def _traced(self) -> AbstractContextManager[object]:
        if len(self.spans) < 2:
            return self.spans[0] if self.spans else nullcontext()
        stack = ExitStack()
        for span in self.spans:
            stack.enter_context(span)
        return stack
