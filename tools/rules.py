"""Calling a guard, an approval rule or another function of the user's that is no tool."""

import inspect
from collections.abc import Callable
from typing import Any

from toolstate.states.errors import UsageError
from toolstate.tools.signature import CallContext, Signature


def call_rule(rule: Callable[..., Any], context: CallContext, *given: Any) -> Any:
    """`context` goes to each parameter that is annotated with its type, wherever that stands."""
    signature, by_position, by_name = Signature(rule), list(given), {}
    for position, parameter in enumerate(signature._parameters):
        if parameter.name not in signature._contexts:
            continue
        if parameter.kind is parameter.KEYWORD_ONLY or position > len(by_position):
            by_name[parameter.name] = context
        else:
            by_position.insert(position, context)
    return rule(*by_position, **by_name)


def takes_context(rule: object) -> bool:
    return callable(rule) and bool(Signature(rule)._contexts)


def check_takes(what: str, fn: object, *wanted: str) -> None:
    """Refuse a function that could never be called with the values that it is going to get."""
    if callable(fn) and not takes(fn, len(wanted)):
        raise UsageError(f"{what} takes a function of ({', '.join(wanted)})")


def takes(fn: Callable[..., Any], count: int) -> bool:
    """Whether the function can be called with so many values."""
    try:
        inspect.signature(fn, follow_wrapped=False).bind(*range(count))
    except TypeError:
        return False
    except ValueError:  # Some built-in functions do not say what they take.
        pass
    return True
