"""What a reply amounts to, whichever server sent it."""

import re
from collections.abc import Sequence
from operator import attrgetter

from attrs import evolve, fields_dict

from toolstate.engine.replies.output import OutputType
from toolstate.engine.replies.text_calls.recover import AMID_TEXT, recover
from toolstate.engine.replies.text_calls.syntax import imitates_a_result
from toolstate.engine.replies.thoughts import thoughts_apart
from toolstate.states.calls import free_call_id
from toolstate.states.errors import BadValue, ModelError
from toolstate.states.messages import Call, Image, Part, Reply, Text, Thinking, ToolSpec, Usage
from toolstate.states.progress import progress
from toolstate.states.run import OrchestrationState
from toolstate.states.values import MAX_SIZE, as_text, brief, loads, to_data

MAX_CALLS = 2_000  # This is the limit for one reply.
_PROBLEMS = {
    "max_tokens": "it was cut off at the limit of its length, so be briefer",
    "malformed": "it could not be read",
    "error": "the server failed",
}
# A special token is a tag or a word in brackets. Two of gpt-oss's are followed by a word.
_TOKEN = r"<\|(?:channel|constrain)\|> ?+\w*+|<[^<>]{1,40}>|\[/?[A-Z_]{1,40}\]"
_NAME_AMID_TOKENS = re.compile(
    rf"(?:\s|{_TOKEN})*+(?:to=)?(?:functions\.)?([\w.-]++)(?::\d+)?(?:\s|{_TOKEN})*+"
)
_counts = attrgetter(*fields_dict(Usage))


def interpret(
    reply: Reply,
    run: OrchestrationState,
    tools: Sequence[ToolSpec],
    *,
    text_calls: bool = True,
    output: OutputType | None = None,
) -> Reply:
    """The reply with its true `stop_reason`, and calls whose ids are unique in `run`.

    Calls of `tools` that were written as text are recovered.
    """
    if not isinstance(reply, Reply):
        raise ModelError(f"a model must return a Reply, not {brief(repr(reply))}")
    if field := _mistyped(reply):
        raise ModelError(f"the model's Reply cannot have {field}={brief(repr(reply[field]))}")
    if reply.stop_reason in _PROBLEMS:
        said = [part for part in reply.parts if isinstance(part, Text | Thinking)]
        return evolve(reply, parts=said, problem=reply.problem or _PROBLEMS[reply.stop_reason])
    text = reply.text
    if len(text) > MAX_SIZE or len(reply.parts) > MAX_CALLS:
        return _malformed(evolve(reply, parts=()), "it is too large")
    if text:
        reply = thoughts_apart(reply, tools)
    if tools and not reply.calls:
        asked = any(AMID_TEXT in (each.problem or "") for each in progress(run).budget.discarded)
        may_ask = bool(run.events) and not asked  # Only a run can ask again.
        reply = recover(reply, tools, may_run=text_calls, may_ask=may_ask, output=output)
        if reply.stop_reason == "malformed":
            return reply
    if reply.calls:
        return _with_sound_calls(reply, run)
    if tools and imitates_a_result(reply.text):
        return _malformed(reply, "it imitates a tool's result. Answer in your own words")
    if not reply.text.strip():
        return _malformed(reply, "it was empty. Answer in words, or call a tool")
    return reply if reply.stop_reason == "end_turn" else _malformed(reply, "its call was lost")


def bare_name(name: str) -> str:
    """A call's name without the special tokens that a server has left around it.

    A name with any other text in it stays as it is, since that text may be a lost argument.
    """
    has_token = isinstance(name, str) and ("<" in name or "[" in name)
    found = _NAME_AMID_TOKENS.fullmatch(name) if has_token else None
    return found[1] if found else name


def read_arguments(call: Call, id: str = "") -> Call:
    """The call with an object as its arguments, and a `problem` if they were none."""
    arguments = call.arguments
    try:
        if isinstance(arguments, str):
            arguments = loads(arguments) if arguments.strip() else None
        arguments = {} if arguments is None else to_data(arguments)
        problem = call.problem
        if not isinstance(arguments, dict):
            problem = f"they must be a JSON object, not {brief(as_text(arguments))}"
    except BadValue as error:
        problem = f"they are {error}"
    except ValueError:
        problem = f"they are not valid JSON: {brief(call.arguments)}"
    arguments = {} if problem else arguments
    name = bare_name(call.name)
    return Call(name, arguments, id or call.id, call.recovered, problem, native=call.native)


def is_sayable(part: object) -> bool:
    """Whether an assistant's message can hold this."""
    if isinstance(part, Text | Thinking):
        return isinstance(part.text, str)
    return isinstance(part, Call | Image)


def _mistyped(reply: Reply) -> str | None:
    """A field that a user's own model filled with something that no journal could read back."""
    usage = reply.usage
    if not all(map(is_sayable, reply.parts)):
        return "parts"
    if reply.stop_reason not in ("end_turn", "tool_use", *_PROBLEMS):
        return "stop_reason"
    if not isinstance(usage, Usage) or set(map(type, _counts(usage))) != {int}:
        return "usage"
    if reply.problem is not None and not isinstance(reply.problem, str):
        return "problem"
    if reply.retry_after is not None and type(reply.retry_after) not in (int, float):
        return "retry_after"
    return None if type(reply.overflow) is bool else "overflow"


def _with_sound_calls(reply: Reply, run: OrchestrationState) -> Reply:
    parts: list[Part] = []
    index, ids = len(run.execution_history), set[str]()
    for part in reply.parts:
        if isinstance(part, Call):
            if not isinstance(part.name, str) or not part.name.strip():
                return _malformed(reply, "a call did not name its tool")
            id, number = part.id, index
            while not id or not isinstance(id, str) or id in ids or id in progress(run).call_ids:
                id, number = free_call_id(progress(run).call_ids, number), number + 1
            part = read_arguments(part, id)
            ids.add(id)
            index += 1
        parts.append(part)
    if len(ids) > MAX_CALLS:
        return _malformed(reply, f"it holds more than {MAX_CALLS} calls")
    return evolve(reply, parts=parts, stop_reason="tool_use")


def _malformed(reply: Reply, problem: str) -> Reply:
    said = [part for part in reply.parts if isinstance(part, Text | Thinking)]
    return evolve(reply, parts=said, stop_reason="malformed", problem=problem)
