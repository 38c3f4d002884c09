"""Every error that toolstate raises."""

from typing import Any


class ToolstateError(Exception):
    """The base of our errors. One that interrupts a run carries the run so far as `run`."""

    run: Any = None


class UsageError(ToolstateError, ValueError, TypeError):
    """A mistake in the calling program, such as an empty prompt or an unsupported annotation."""


class Conflict(UsageError):
    """An input that the run cannot take as it now stands, such as a decision that has lapsed."""


class ModelError(ToolstateError):
    """A fault of the model's server that trying again cannot mend."""


class JournalError(ToolstateError):
    """A journal that cannot be read, written or resumed."""


class ReplayMismatch(ToolstateError, AssertionError):
    """The engine no longer does what the journal recorded."""


class StepFailed(ToolstateError):
    """A routine's step failed or was denied. `entry` says how, and `run` is a sub-agent's state."""

    entry: Any = None


class Expired(StepFailed):
    """The `timeout` of a step passed before its signal or its answer came."""


class Cancelled(ToolstateError):
    """The step that a routine waits for has been cancelled. Its later steps run as usual."""


class InDoubt(ToolstateError):
    """Raise this from a tool to say that its write may or may not have taken effect."""


class BadRule(ToolstateError):
    """A function of the workflow has raised, or has returned something that it may not."""


class BadReference(ToolstateError, ValueError):
    """A `$[n].field` that points at nothing."""


class BadArguments(ToolstateError, ValueError):
    """Arguments that do not fit the tool's schema."""


class UnknownTool(ToolstateError, LookupError):
    """A name that no registered tool has."""


class BadValue(ToolstateError, ValueError):
    """A value with no JSON form, or one past the limits of size and depth."""


class IllegalEvent(ToolstateError):
    """An event that cannot happen in the run's present state."""


def expect(name: str, value: object, kind: Any, wanted: str) -> None:
    if isinstance(value, type) or not isinstance(value, kind):  # A class fits its own protocol.
        raise UsageError(f"{name} takes {wanted}, not {value!r:.80}")


def missing_extra(extra: str, purpose: str) -> UsageError:
    return UsageError(
        f"{purpose} needs the {extra} extra: in your clone of toolstate, "
        f'run pip install ".[{extra}]" to install toolstate[{extra}]'
    )
