"""What a form holds between turns, and the message that fills one without a model."""

import hashlib
from collections.abc import Mapping
from typing import Any, Literal

from attrs import field, frozen

from toolstate.states.errors import BadValue, UsageError, expect
from toolstate.states.record import Record
from toolstate.states.values import to_data


def _as_values(values: Mapping[str, Any] | None) -> dict[str, Any]:
    expect("Fill: values", values, Mapping | None, "a dict from field names to values")
    copied = {}
    for name, value in (values or {}).items():
        expect("Fill: the name of a field", name, str, "text")
        try:
            copied[name] = to_data(value)
        except BadValue as error:
            raise UsageError(f"Fill: the value of {name} is {error}") from None
    return copied


@frozen
class Fill(Record):
    """A message from input fields or buttons, which no model has to read.

    `form` names the form to move to. `agree` is True, or the id of the showing that it answers.
    """

    values: dict[str, Any] = field(default=None, converter=_as_values)
    form: str | None = field(default=None, kw_only=True)
    agree: Any = field(default=False, kw_only=True)  # This is a bool or text, checked below.
    type: Literal["fill"] = field(default="fill", kw_only=True, repr=False)

    def __attrs_post_init__(self) -> None:
        expect("Fill: form", self.form, str | None, "a form's name")
        expect("Fill: agree", self.agree, bool | str, "True, False or run.form.confirming")


@frozen
class FormState(Record):
    """A form that is being filled in. A showing is the summary that the user is asked to accept."""

    tool: str
    values: dict[str, Any] = field(factory=dict)
    missing: list[str] = field(factory=list)
    confirming: str | None = None  # The id of the present showing.

    # The fields below are the form's own memory.
    phase: str = field(default="", repr=False)
    asked: str | None = field(default=None, repr=False)  # The form last asked for this field.
    bound: str = field(default="", repr=False)  # This is a digest of the bound values.
    read: int = field(default=0, repr=False)  # The form has read this many of the run's messages.
    # The last two say what the form does next, so that a crash cannot part them from its values.
    says: str | None = field(default=None, repr=False)  # With None, the form calls its tool.
    aside: int | None = field(default=None, repr=False)  # This aside answers the user's question.


def bound_digest(salt: float, bound: Mapping[str, Any]) -> str:
    """A client may see a form's state, so that state does not hold the bound values themselves."""
    if not bound:
        return ""
    return hashlib.sha256(ascii([salt, sorted(bound.items())]).encode()).hexdigest()[:16]
