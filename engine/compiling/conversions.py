"""What a routine must do to a value from a result, to pass it on as the run did.

A model that copies 1042.0 from a result may write 1042 or "1042". These count as one value when its
source is looked for, but a tool can tell them apart.
"""

import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

# The names of the functions to apply to a value, from the first to the last.
Conversion = tuple[str, ...]


def whole(number: Any) -> Any:
    """The number without the ".0" of a whole float."""
    if isinstance(number, float) and number.is_integer():
        return int(number)
    return number


# A routine has no access to this module, so its source gets a copy of the function above.
WHOLE = '''
def {name}(number: Any) -> Any:
    """The number without the ".0" of a whole float."""
    if isinstance(number, float) and number.is_integer():
        return int(number)
    return number
'''

_FUNCTIONS: dict[str, Callable[[Any], Any]] = {
    "whole": whole,
    "str": str,
    "float": float,
    "loads": json.loads,
}
_CONVERSIONS: list[Conversion] = [
    (),
    ("str",),
    ("whole",),
    ("whole", "str"),
    ("loads",),
    ("float",),
]


def conversion_for(recorded: Sequence[Any], passed: Sequence[Any]) -> Conversion | None:
    """The simplest conversion that turns each recorded value into what was passed, if any does."""
    wanted = json.dumps(passed, sort_keys=True)
    for conversion in _CONVERSIONS:
        values = recorded
        with suppress(TypeError, ValueError, OverflowError):
            for name in conversion:
                values = list(map(_FUNCTIONS[name], values))
            if json.dumps(values, sort_keys=True) == wanted:
                return conversion
    return None
