"""Holding an answer to the user's own rules, `require` and `output`."""

from typing import Any

from toolstate.engine.config import Config
from toolstate.states.errors import BadArguments
from toolstate.states.events import Replied
from toolstate.states.messages import Reply
from toolstate.states.progress import progress
from toolstate.states.run import OrchestrationState


def review(
    run: OrchestrationState, config: Config, reply: Reply, *, tools_withheld: bool, guided: bool
) -> Replied:
    """The event for a reply, with the verdict of the user's rules on an answer."""
    rejection, output = None, None
    rule: Any = None
    if reply.stop_reason == "end_turn":
        if missing := still_required(run, config):
            rule, rejection = "require", f"call {' and '.join(missing)} before you answer"
        elif config.output:
            try:
                output = config.output.read(reply.text)
            except BadArguments as error:
                rule, rejection = "output", f"the answer does not fit its schema: {error}"
    return Replied(reply, rejection, rule, output, tools_withheld, guided)


def still_required(run: OrchestrationState, config: Config) -> list[str]:
    if not config.require:
        return []
    turn = run.execution_history[progress(run).turn.first_call :]
    called = {entry.tool for entry in turn if entry.success or entry.attempts}
    return [name for name in config.require if name not in called]
