"""Holding an answer to the user's own rules, `require` and `output`."""

from toolstate.engine.config import Config
from toolstate.engine.core.frame import Frame
from toolstate.engine.core.moves import with_its_move
from toolstate.states.errors import BadArguments
from toolstate.states.events import Replied
from toolstate.states.messages import Reply
from toolstate.states.progress import progress
from toolstate.states.run import OrchestrationState


def review(frame: Frame, reply: Reply, *, tools_withheld: bool, guided: bool) -> Replied:
    """The event for a reply, with the verdict of the user's rules and moves on an answer."""
    if reply.stop_reason != "end_turn":
        return Replied(reply, None, None, None, tools_withheld, guided)
    config, output = frame.config, None
    if missing := still_required(frame.run, config):
        rejection = f"call {' and '.join(missing)} before you answer"
        return Replied(reply, rejection, "require", None, tools_withheld, guided)
    try:
        output = config.output.read(reply.text) if config.output else None
    except BadArguments as error:
        rejection = f"the answer does not fit its schema: {error}"
        return Replied(reply, rejection, "output", None, tools_withheld, guided)
    return with_its_move(frame, Replied(reply, None, None, output, tools_withheld, guided))


def still_required(run: OrchestrationState, config: Config) -> list[str]:
    if not config.require:
        return []
    turn = run.execution_history[progress(run).turn.first_call :]
    called = {entry.tool for entry in turn if entry.success}
    return [name for name in config.require if name not in called]
