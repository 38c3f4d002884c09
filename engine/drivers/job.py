"""One try of one call: from the tool's function to an Outcome."""

import inspect
import traceback
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractContextManager, ExitStack
from typing import Any, Self

from attrs import frozen

from toolstate.engine.config import Config
from toolstate.engine.core.scheduling import digest
from toolstate.states.events import Outcome
from toolstate.states.progress import OpenCall
from toolstate.states.values import brief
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

    @classmethod
    def of(
        cls,
        run_id: str,
        open: OpenCall,
        config: Config,
        deps: Any,
        spans: Sequence[AbstractContextManager[object]] = (),
    ) -> Self:
        name, attempt = open.call.name, open.attempts

        def context() -> CallContext:
            return CallContext(deps, attempt, digest(run_id, open.index, open.asked_at)[:32])

        return cls(config.tools[name], open.arguments or {}, context, config.retry_of(name), spans)

    def call(self, finish: Callable[[Awaitable[Any]], Any] = _in_background) -> Outcome:
        """`finish` waits for the awaitable that a plain function may return."""
        try:
            with self._traced():
                value = self.tool._invoke(self.arguments, self.context)
                if inspect.isawaitable(value):
                    value = finish(value)
        except Exception as error:
            return self._failure(error)
        return outcome_of(value)

    async def acall(self) -> Outcome:
        try:
            with self._traced():
                value = await self.tool._invoke(self.arguments, self.context)
        except Exception as error:
            return self._failure(error)
        return outcome_of(value)

    def timed_out(self) -> Outcome:
        error = f"{self.tool.name} did not finish within {self.tool.timeout:g} s."
        if not self.tool.read_only:
            error += " It may have taken effect."
        again = self.tool._effect != "write"
        return Outcome(error=error, error_type="TimeoutError", recoverable=again)

    def _traced(self) -> ExitStack:
        stack = ExitStack()
        for span in self.spans:
            stack.enter_context(span)
        return stack

    def _failure(self, error: Exception) -> Outcome:
        recoverable = isinstance(error, (TimeoutError, ConnectionError, *self.retry.on))
        if not recoverable and self.tool._effect != "write":
            import httpx

            recoverable = isinstance(error, httpx.TransportError)
        note = None
        if self.tool._effect == "write" and recoverable:
            # A broken pipe is often the tool's own print, after its work was done.
            recoverable = self.retry.writes and not isinstance(error, BrokenPipeError)
            if not recoverable or isinstance(error, TimeoutError):
                note = "It may have taken effect."
        kind = type(error).__name__
        try:
            text = str(error).strip()
        except Exception:
            text = ""
        # An error may quote another program's traceback, whose last line says what happened.
        if "Traceback (most recent call last)" in text:
            text = text.splitlines()[-1]
        detail = brief("".join(traceback.format_exception(error)), 100_000)
        return Outcome(None, brief(text or kind, 500), kind, recoverable, detail, note)
