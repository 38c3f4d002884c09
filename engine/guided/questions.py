"""What the model is asked. Each prompt starts alike, so that the server's cache is used."""

import hashlib
import re
from collections.abc import Generator, Sequence
from contextlib import suppress
from typing import Any, TypeVar

from attrs import evolve

from toolstate.engine.effects import Effect, Send
from toolstate.engine.guided.catalog import Catalog, Entry, Parameter
from toolstate.engine.models.protocol import Request
from toolstate.engine.replies.thoughts import thoughts_apart
from toolstate.engine.requests.plain_turns import joined, plain_turns
from toolstate.states.errors import BadValue
from toolstate.states.events import Consulted
from toolstate.states.messages import Call, Message, Reply, Usage
from toolstate.states.values import as_text, loads, to_data

T = TypeVar("T")
Asking = Generator[Effect, Any, T]
Slot = tuple[str, str]  # a tool and one of its parameters

MAX_CALLS = 12  # in one answer of the model
_SPOILT = ("max_tokens", "malformed")
# Shown this, a small model writes its JSON on one line, in a third fewer tokens.
_SHAPE = '{"calls": [{"name": ..., "arguments": {...}}]}'
_GRAMMAR_KEYWORDS = ("type", "enum", "required")

# Asked whether it needs a tool, a small model always says yes. Asked for the answer itself, with
# these before it, it says when it has none.
_QUIZ = [
    Message(
        "system",
        "Answer from common knowledge in a few words. "
        "If the answer needs private records or live data, say unknown.",
    ),
    *(
        message
        for question, answer in {
            "Who painted the Mona Lisa?": "Leonardo da Vinci",
            "Which gate does Mr Tanaka's flight leave from?": "unknown",
            "How many months are in a year?": "Twelve",
            "Is it windy in Dover?": "unknown",
            "Good evening!": "Good evening",
            "Which class is Tom Webb in?": "unknown",
            "How many bolts are left?": "unknown",
            "Where is the ladder kept?": "unknown",
            "What does escrow mean?": "Money held by a third party",
            "How full is Maple?": "unknown",
            "Long week, nearly over.": "Hang in there",
            "Name a river in Egypt.": "The Nile",
            "Who is Ana Ruiz?": "unknown",
            "Who supplies the flour?": "unknown",
            "What is Rosa Klein reading?": "unknown",
        }.items()
        for message in (Message("user", question), Message("assistant", answer))
    ),
]


class Unusable(Exception):
    """A request failed. Its reply becomes that of the whole round, and the machine retries."""

    def __init__(self, reply: Reply) -> None:
        self.reply = reply


class Answered(Exception):
    """The loop records the answer and looks at its limits. Then the reply is begun again."""

    def __init__(self, event: Consulted) -> None:
        self.event = event


class Questioner:
    def __init__(
        self,
        catalog: Catalog,
        messages: list[Message],
        timeout: float | None,
        consulted: Sequence[Consulted],
    ) -> None:
        self.usage = Usage()  # of requests that have no event of their own
        self._timeout = timeout
        self._answers = {each.key: as_text(each.answer) for each in consulted}
        self._own = [message for message in messages if message.role == "system"]
        own = [message.text for message in self._own]
        self._system = Message("system", "\n\n".join([*own, functions(catalog)]))
        self._conversation = plain_turns(messages)

    def calls(
        self,
        tools: Sequence[Entry],
        spans: dict[Slot, list[Any]],
        expected: set[Slot],
        hint: str,
        most: int,
    ) -> Asking[list[Call]]:
        """One call or more. `spans` holds the only values that some parameters may take."""
        one = {"anyOf": [_call_grammar(tool, spans, expected) for tool in tools]}
        grammar = {"type": "array", "items": one, "minItems": 1, "maxItems": most}
        question = f"{hint}Write the function calls that this needs, as {_SHAPE}"
        found = yield from self._ask(question, "calls", grammar)
        names = [tool.name for tool in tools]
        if (
            not found
            or not isinstance(found, list)
            or not all(
                isinstance(each, dict)
                and each.get("name") in names
                and isinstance(each.get("arguments", {}), dict)
                for each in found
            )
        ):
            raise _malformed(f"each call must name one of {', '.join(names)}, with its arguments")
        return [Call(each["name"], each.get("arguments", {})) for each in found[:MAX_CALLS]]

    def choice(self, question: str, options: Sequence[str]) -> Asking[str]:
        chosen = yield from self._ask(question, "answer", {"type": "string", "enum": [*options]})
        if chosen not in options:
            raise _malformed(f"the answer must be one of {', '.join(options)}")
        return str(chosen)

    def agrees(self, question: str, opposite: str) -> Asking[bool]:
        """A small model tends to one answer whatever is asked, so it is asked both ways."""
        if (yield from self.choice(question, ["yes", "no"])) == "no":
            return False
        return (yield from self.choice(opposite, ["yes", "no"])) == "no"

    def knows(self, question: str) -> Asking[bool]:
        """Whether the model has an answer of its own. Its first words tell."""
        request = Request([*_QUIZ, Message("user", question)], timeout=self._timeout, max_tokens=4)
        said = (yield from self._consult("Do you know this without a tool?", request)).lower()
        return bool(said) and not re.match(r"\W*(unknown|i don|i do not|i can|sorry|<)", said)

    def answer(
        self,
        instruction: str,
        format: dict[str, Any] | None,
        *,
        with_tools: bool = True,
        shown: bool = True,
    ) -> Asking[Reply]:
        """The list of tools keeps the cache warm, but makes a small model refuse small talk."""
        head = [self._system] if with_tools else self._own
        return self._exchange(self._request(head, instruction, format), shown=shown)

    def _ask(self, question: str, key: str, grammar: dict[str, Any]) -> Asking[Any]:
        format = {"type": "object", "properties": {key: grammar}, "required": [key]}
        request = self._request([self._system], question, format)
        said = yield from self._consult(question, request)
        try:
            return loads(said)[key]
        except (ValueError, LookupError, TypeError):
            raise _malformed(f'it must be a JSON object with "{key}"') from None

    def _consult(self, question: str, request: Request) -> Asking[str]:
        grounds = [(each.role, each.text) for each in request.messages], request.format
        key = hashlib.sha256(ascii(grounds).encode()).hexdigest()[:16]
        if key in self._answers:
            return self._answers[key]
        reply = thoughts_apart((yield from self._exchange(request)), ())
        if request.max_tokens and not reply.text.strip():  # it has spent them on thinking
            reply = thoughts_apart(
                (yield from self._exchange(evolve(request, max_tokens=None))), ()
            )
        answer: Any = reply.text.strip()
        if request.format:
            with suppress(ValueError, BadValue):
                answer = to_data(loads(answer))
        raise Answered(Consulted(key, question, answer, self.usage))

    def _request(self, head: list[Message], text: str, format: dict[str, Any] | None) -> Request:
        told = joined(self._conversation, Message("user", text)) if text else self._conversation
        return Request([*head, *told], (), format, self._timeout)

    def _exchange(self, request: Request, *, shown: bool = False) -> Asking[Reply]:
        reply: Reply = yield Send(request, shown)
        if not isinstance(reply, Reply):
            raise Unusable(reply)
        self.usage += reply.usage
        if reply.stop_reason == "error" or (
            reply.stop_reason in _SPOILT and not request.max_tokens
        ):
            raise Unusable(reply)
        return reply


def _malformed(problem: str) -> Unusable:
    return Unusable(Reply((), "malformed", problem=problem))


def functions(catalog: Catalog) -> str:
    return "\n".join(["Functions:", *map(_signature, catalog.entries.values())])


def _signature(tool: Entry) -> str:
    parameters = ", ".join(map(_declaration, tool.parameters.values()))
    fields = ", ".join(path for path, _ in tool.fields or () if path)
    return f"- {tool.name}({parameters}): {tool.spec.description}" + f" Gives {fields}." * bool(
        fields
    )


def _declaration(parameter: Parameter) -> str:
    described = str(parameter.schema.get("description", "")).rstrip(".")
    optional = "" if parameter.required else "?"
    note = f" ({described})" if described else ""
    return f"{parameter.name}{optional}: {_type_name(parameter.schema)}{note}"


def _type_name(schema: dict[str, Any]) -> str:
    if "enum" in schema:
        return "|".join(map(as_text, schema["enum"]))
    if "items" in schema:
        return f"list of {_type_name(schema['items'])}"
    if inner := schema.get("properties"):
        return "{" + ", ".join(f"{name}: {_type_name(each)}" for name, each in inner.items()) + "}"
    return "|".join(map(_type_name, schema.get("anyOf", ()))) or as_text(schema.get("type", "any"))


def _call_grammar(tool: Entry, spans: dict[Slot, list[Any]], expected: set[Slot]) -> dict[str, Any]:
    properties = {}
    for name, parameter in tool.parameters.items():
        properties[name] = _grammar(parameter.schema)
        if allowed := spans.get((tool.name, name)):
            one = {"enum": allowed}
            properties[name] = {"type": "array", "items": one} if parameter.many else one
    required = [name for name in tool.parameters if (tool.name, name) in expected]
    arguments = {"type": "object", "properties": properties, "required": required}
    return {
        "type": "object",
        "properties": {"name": {"enum": [tool.name]}, "arguments": arguments},
        "required": ["name", "arguments"],
    }


def _grammar(schema: dict[str, Any]) -> dict[str, Any]:
    """The part of a simplified schema that every server can enforce."""
    grammar = {keyword: schema[keyword] for keyword in _GRAMMAR_KEYWORDS if keyword in schema}
    if schema.get("properties"):
        grammar["properties"] = {n: _grammar(each) for n, each in schema["properties"].items()}
    if "items" in schema:
        grammar["items"] = _grammar(schema["items"])
    if "anyOf" in schema:
        grammar["anyOf"] = list(map(_grammar, schema["anyOf"]))
    return grammar
