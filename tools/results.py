"""From what a tool returned to what is recorded."""

from typing import Any

from toolstate.states.errors import BadValue
from toolstate.states.events import Outcome
from toolstate.states.values import to_data


def outcome_of(value: Any) -> Outcome:
    try:
        return Outcome(to_data(value))
    except BadValue as error:
        cause = f"is {error}"
    except Exception as error:  # an object's own way to give up its fields may fail
        cause = f"could not be read ({type(error).__name__})"
    return Outcome(note=f"The tool ran, but its result {cause}. Do not run it again.")
