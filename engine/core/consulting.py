"""Putting a narrow question to the model, for a decider that is code."""

from collections.abc import Generator
from typing import Any

from toolstate.engine.core.frame import Frame
from toolstate.engine.effects import Effect, Send
from toolstate.engine.models.protocol import Request
from toolstate.engine.reader.question import Question
from toolstate.engine.replies.interpret import interpret
from toolstate.engine.replies.thoughts import thoughts_apart
from toolstate.states.errors import BadValue
from toolstate.states.events import Consulted, Replied
from toolstate.states.messages import Reply, Usage
from toolstate.states.values import dumps, loads, to_data
from toolstate.tools.schema.json_schema import validator


def consult(frame: Frame, question: Question) -> Generator[Effect, Any, Consulted | Replied]:
    """The event for the answer, or for a reply that was of no use and is to be asked for again."""
    # A narrow question has one right answer, so sampling could only add mistakes.
    request = Request(
        list(question.messages), (), question.grammar, frame.seconds_left, temperature=0
    )
    # A kept answer goes through the driver too, so that a run takes the same steps with or without.
    key = frame.config.model and frame.config.model.name, question.key
    reply = yield Send(request, shown=False, known=question.kept.get(key))
    if not isinstance(reply, Reply) or reply.stop_reason in ("error", "max_tokens", "malformed"):
        return Replied(interpret(reply, frame.run, ()), guided=True)
    try:
        answer = to_data(loads(thoughts_apart(reply, ()).text))
    except (ValueError, BadValue):
        problem = "it must be JSON alone"
    else:
        if not (error := validator(question.grammar)(answer)):
            question.kept[key] = Reply(dumps(answer), usage=Usage())
            return Consulted(question.key, f"{question.name}: {question.text}", answer, reply.usage)
        problem = f"it does not fit its grammar: {error.message}"
    return Replied(Reply((), "malformed", problem=problem, usage=reply.usage), guided=True)
