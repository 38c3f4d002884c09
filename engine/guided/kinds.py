"""What kind of value a parameter takes. Where its schema is silent, the model gives an example."""

import re

from toolstate.engine.guided.catalog import Parameter
from toolstate.engine.guided.errand import Errand, Unsaid
from toolstate.engine.guided.questions import SHORT, record
from toolstate.engine.guided.values import Value
from toolstate.engine.guided.words import is_code, is_name
from toolstate.states.values import brief


def _sample(errand: Errand, wanted: Parameter) -> str:
    """The model's example of a value, which is never passed on."""
    told = f"{brief(wanted.description, 200)}\n" if wanted.description else ""
    asked = f"{wanted.tool}({wanted.name})\n{told}A typical {wanted.name}:"
    return str(errand.ask("example", asked, record(answer=SHORT))["answer"])


def kind(errand: Errand, wanted: Parameter) -> str:
    if wanted.is_id or wanted.choices or wanted.is_number:
        return "text" if wanted.choices else "code"
    text = _sample(errand, wanted)
    if is_code(text) or (text.isupper() and len(text) < 3):
        return "email" if "@" in text else "code"
    if is_name(text) and len(text.split()) == 2 and errand.agrees("human", text):
        return "person"
    return "text"


def is_key(errand: Errand, wanted: Parameter) -> bool:
    """The model's example of a code counts only if some lookup may give such a thing."""
    if wanted.is_id or kind(errand, wanted) == "email":
        return True
    return kind(errand, wanted) == "code" and (
        wanted.is_number or errand.catalog.is_supplied(wanted)
    )


def is_amount(errand: Errand, wanted: Parameter) -> bool:
    """A string that holds a number, such as a length in minutes."""
    return bool(re.fullmatch(r"\d{1,3}( \w+)?", _sample(errand, wanted)))


def typed(wanted: Parameter, text: str) -> Value:
    if not wanted.is_number:
        return Value(text, words=text)
    if not re.fullmatch(r"[0-9]{1,30}", text):
        raise Unsaid(wanted)
    return Value(int(text), words=text)
