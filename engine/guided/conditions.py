"""Whether the condition on an order holds. A small model cannot compare two numbers."""

import operator
import re

from toolstate.engine.guided.catalog import KEYS
from toolstate.engine.guided.fields import fields_of
from toolstate.engine.guided.questions import Asking
from toolstate.engine.guided.turn import Turn
from toolstate.engine.guided.words import stems

_OPENING = r"^(if you (find|see)|provided|(as|so) long as)( that)? "
_LIMIT = r"\W?(-?\d+(?:\.\d+)?)(?![\d,.]| ?(k|hundred|thousand|million|dozen)\b)"
_NUMBER = r"-?\d+(\.\d+)?(e[-+]\d+)?"  # a Decimal comes as text
_COMPARISONS = {
    "at least|no less than|no fewer than": operator.ge,
    "at most|no more than": operator.le,
    "below|under|less than|fewer than|lower than": operator.lt,
    "above|over|past|more than|greater than|higher than|exceeds": operator.gt,
}


def holds(turn: Turn, condition: str) -> Asking[bool]:
    opening, _, claim = re.sub(_OPENING, "if ", condition).partition(" ")
    if not turn.last_results and not turn.results:
        return False  # the model could only guess
    verdict = _compared(turn, claim)
    if verdict is not None:
        return verdict != (opening == "unless")
    questions = [f"Is it true that {claim}?", f"Is it false that {claim}?"]
    return (yield from turn.model.agrees(*questions[:: -1 if opening == "unless" else 1]))


def _compared(turn: Turn, claim: str) -> bool | None:
    """The truth of a claim that compares one number in the results with a limit."""
    results = [turn.result(step) for step in turn.plan.steps if not turn.tool(step).acts]
    fields = [field for result in filter(None, results) for field in fields_of(result.result)]
    numbers = [
        field
        for field in fields
        if re.fullmatch(_NUMBER, str(field.value)) and not stems(field.name) & KEYS
    ]
    if any(stems(each.name) & stems(claim) for each in fields):
        numbers = [each for each in numbers if stems(each.name) & stems(claim)]
    else:
        numbers = [each for each in numbers if not each.name or not re.search(r"\d [a-z]", claim)]
    if len(numbers) == 1 and not re.search(r"\b(not|and|or)\b|n't", claim):
        for phrase, compare in _COMPARISONS.items():
            if found := re.search(rf"\b(?:{phrase}) {_LIMIT}", claim):
                return bool(compare(float(numbers[0].value), float(found[1])))
    return None
