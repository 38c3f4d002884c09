"""How often to try, and how long to wait."""

import math
from collections.abc import Iterable

from attrs import field, frozen

from toolstate.states.errors import UsageError


def check_number(name: str, value: object, *, least: int, whole: bool = False) -> None:
    if (
        isinstance(value, bool)
        or not isinstance(value, int | float)
        or not least <= value < math.inf
        or (whole and not isinstance(value, int))
    ):
        kind = "a whole number" if whole else "a number"
        raise UsageError(f"{name} must be {kind} of at least {least}, not {value!r}")


def _errors(on: type[Exception] | Iterable[type[Exception]]) -> tuple[type[Exception], ...]:
    errors = tuple(on) if isinstance(on, Iterable) else (on,)
    if not all(isinstance(error, type) and issubclass(error, Exception) for error in errors):
        raise UsageError(f"Retry.on takes exception classes, not {on!r}")
    return errors


@frozen
class Retry:
    """`attempts` tries in all. Waits double from `base_delay` up to `max_delay`, and each is off
    by up to the fraction `jitter`. `on` lists a tool's further errors that are worth a new try.
    A tool that is neither read-only nor idempotent gets one try, unless `writes` is True here or,
    if it is left out, in the nearest engine that sets it."""

    attempts: int = 3
    base_delay: float = 1.0
    max_delay: float = field(default=30.0, kw_only=True)
    jitter: float = field(default=0.1, kw_only=True)
    on: tuple[type[Exception], ...] = field(default=(), converter=_errors, kw_only=True)
    writes: bool | None = field(default=None, kw_only=True)

    def __attrs_post_init__(self) -> None:
        check_number("Retry.attempts", self.attempts, least=1, whole=True)
        for name in ("base_delay", "max_delay", "jitter"):
            check_number(f"Retry.{name}", getattr(self, name), least=0)
        if not isinstance(self.writes, bool | None):
            raise UsageError(f"Retry.writes takes True or False, not {self.writes!r}")
        if self.jitter > 1:
            raise UsageError(f"Retry.jitter is a fraction from 0 to 1, not {self.jitter!r}")

    def _delay(self, failures: int, chance: float) -> float:
        """The wait after so many failures, where `chance` lies between 0 and 1."""
        delay = self.base_delay * 2.0 ** min(failures - 1, 60)
        return min(self.max_delay, delay * (1 + self.jitter * (2 * chance - 1)))
