"""A narrow question to the model, whose answer a grammar constrains."""

import hashlib
import tomllib
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from importlib.resources import files
from typing import Any

from attrs import field, frozen

from toolstate.states.messages import Message
from toolstate.states.record import Record

Schema = dict[str, Any]
TEXT: Schema = {"type": "string"}


@frozen
class Question(Record):
    name: str  # The kind of question, such as "date".
    text: str  # What this question is about.
    grammar: Schema  # The JSON Schema of the answer.
    messages: tuple[Message, ...] = field(repr=False)  # The whole request, examples included.
    # A question that does not depend on the run is given a lasting place for its answers.
    kept: dict[Any, Any] = field(factory=dict, repr=False, eq=False)

    @property
    def key(self) -> str:
        """A digest without the examples, so that a recorded answer outlives their wording."""
        return hashlib.sha256(ascii([self.name, self.text, self.grammar]).encode()).hexdigest()[:16]


# An `Ask` returns an answer that fits the grammar. It may instead raise, to fetch the answer and
# run its caller again from the top, so code that asks must be deterministic and change nothing.
Ask = Callable[[Question], Any]


class Unanswered(Exception):
    def __init__(self, question: Question) -> None:
        self.question = question


def from_answers(answers: Mapping[str, Any]) -> Ask:
    """An `Ask` that looks an answer up by its question's key, or else raises `Unanswered`."""

    def ask(question: Question) -> Any:
        if question.key not in answers:
            raise Unanswered(question)
        return answers[question.key]

    return ask


def question(name: str, text: str, grammar: Schema, after: Sequence[str] = ()) -> Question:
    """The question of that name in `questions.toml`, put about `text`.

    `after` is one more text and its answer, which follow the examples and set the scene.
    """
    scene = [Message("user", after[0]), Message("assistant", after[1])] if after else []
    messages = (*_lead(name), *scene, Message("user", text))
    return Question(name, "\n".join([*after[:1], text]), grammar, messages)


def choose(ask: Ask, name: str, text: str, options: Iterable[Any]) -> Any:
    """One of the options. The model is not asked if there is only one."""
    first, *others = listed = list(dict.fromkeys(options))
    return ask(question(name, text, record(answer={"enum": listed})))["answer"] if others else first


def several(item: Schema, most: int, least: int = 0) -> Schema:
    return {"type": "array", "items": item, "minItems": least, "maxItems": most}


def matching(pattern: str) -> Schema:
    return {"type": "string", "pattern": f"^({pattern})$"}


def record(**properties: Schema) -> Schema:
    """The grammar of an object. Its keys are sorted here, since some servers would sort them."""
    return {
        "type": "object",
        "properties": dict(sorted(properties.items())),
        "required": sorted(properties),
        "additionalProperties": False,
    }


@cache
def _lead(name: str) -> tuple[Message, ...]:
    """The task and its examples, which never vary, so that a server can cache them."""
    # The name "guided.tool" stands for the question `tool` in the folder `guided`.
    folder, _, name = name.rpartition(".")
    source = files(f"toolstate.engine.{folder or 'reader'}").joinpath("questions.toml")
    wording = tomllib.loads(source.read_text("utf-8"))[name]
    messages = [Message("system", wording["task"])]
    for asked, answer in wording["examples"]:
        messages += [Message("user", asked), Message("assistant", answer)]
    return tuple(messages)
