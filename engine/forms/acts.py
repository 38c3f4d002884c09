"""What a message does, apart from giving values: it agrees, objects, asks or gives up."""

import re
from typing import Literal, cast

from toolstate.engine.reader.question import TEXT, Ask, choose, question, record
from toolstate.engine.reader.reader import length

Reply = Literal["yes", "change", "cancel", "undecided"]
Aside = Literal["orders", "asks", "cancels"]
_MARKS = "?\N{FULLWIDTH QUESTION MARK}\N{ARABIC QUESTION MARK}"
QUESTION = re.compile(rf"(?:^|(?<=[.!{_MARKS}]))[^.!{_MARKS}]+[{_MARKS}]")
_LONGEST_IDIOM = 4  # This counts words.


def reply(ask: Ask, message: str) -> Reply:
    """A question at the end hides a yes from a small model, so the two are also read apart."""
    act, asks = _reply(ask, message), QUESTION.search(message)
    before = message[: asks.start()].strip() if asks else ""
    if act in ("yes", "cancel") or not before:
        return act
    agrees = _reply(ask, before) == "yes"
    if agrees and act == "change":  # "Yes. Can it be later?" asks for a change, and is no yes.
        agrees = aside(ask, message.removeprefix(before).strip()) == "asks"
    return "yes" if agrees else act


def aside(ask: Ask, message: str) -> Aside:
    return cast(Aside, choose(ask, "aside", message, ["orders", "asks", "cancels"]))


def gives_up(ask: Ask, message: str) -> bool:
    """Giving up throws the values away, so two differently worded questions must agree."""
    return aside(ask, message) == "cancels" and _reply(ask, message) == "cancel"


def _reply(ask: Ask, message: str) -> Reply:
    """A small model may mistake a foreign idiom, such as "Vale", until it has translated it."""
    options = ["yes", "change", "cancel", "undecided"]
    act = choose(ask, "reply", message, options)
    is_idiom = length(message) <= _LONGEST_IDIOM and not QUESTION.search(message)
    if is_idiom and act in ("cancel", "undecided"):
        english = ask(question("english", message, record(english=TEXT)))["english"]
        act = choose(ask, "reply", english, options) if length(english) else act
    return cast(Reply, act)
