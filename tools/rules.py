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
    if not callable(fn):
        return
    try:
        inspect.signature(fn, follow_wrapped=False).bind(*wanted)
    except TypeError:
        raise UsageError(f"{what} takes a function of ({', '.join(wanted)})") from None
    except ValueError:  # a built-in that does not say
        pass
