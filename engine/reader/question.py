"""A narrow question to the model, whose answer a grammar constrains."""

import hashlib
from collections.abc import Callable
from typing import Any

from attrs import field, frozen

from toolstate.states.messages import Message
from toolstate.states.record import Record


@frozen
class Question(Record):
    name: str  # The kind of question, such as "date".
    text: str  # What this question is about. It is also the last of the messages.
    grammar: dict[str, Any]  # The JSON Schema of the answer.
    messages: tuple[Message, ...] = field(repr=False)  # The whole request, examples included.

    @property
    def key(self) -> str:
        """A digest without the examples, so that a recorded answer outlives their wording."""
        return hashlib.sha256(ascii([self.name, self.text, self.grammar]).encode()).hexdigest()[:16]


# An `Ask` returns an answer that fits the grammar. It may instead raise, to fetch the answer and
# run its caller again from the top, so code that asks must be deterministic and change nothing.
Ask = Callable[[Question], Any]
