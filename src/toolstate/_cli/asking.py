"""Taking messages and decisions from a person."""

import getpass
import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import click

from toolstate._cli.lines import pending_lines
from toolstate.diagrams.advice import wanted_answer
from toolstate.diagrams.text import line
from toolstate.states.errors import BadArguments, BadValue, UsageError
from toolstate.states.events import Approve, Decision, Deny, Pending, Resolve
from toolstate.states.values import loads, to_data
from toolstate.tools.schema.check import Checker, Mend

_QUESTIONS = {
    "approval": "Run it? [y]es, [n]o REASON, [e]dit JSON, [l]ater: ",
    "unknown_outcome": "Run it again? [y]es, [n]o REASON, [r]esult JSON (it happened), [l]ater: ",
}
_YES_OR_NO = {"y": True, "yes": True, "n": False, "no": False}


def at_terminal() -> bool:
    return sys.stdin is not None and sys.stdin.isatty()


def user_name() -> str | None:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container may run under an id that has no name
        return None


def piped() -> Iterator[str]:
    """The lines of stdin, as they arrive."""
    try:
        yield from click.open_file("-", encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise UsageError(f"stdin is not UTF-8 text: {error}") from None


def messages() -> Iterator[str]:
    """One message a line, until the end of input."""
    lines = iter(lambda: _typed("> "), None) if at_terminal() else piped()
    return (text.strip() for text in lines if text.strip())


def from_json(text: str, what: str) -> Any:
    try:
        return loads(text)
    except (ValueError, RecursionError):
        raise UsageError(
            f'{what} must be JSON, such as {{"id": 7}}, "sent" or null, not {line(text)!r}'
        ) from None


def resolution(text: str, by: str | None) -> Resolve:
    return Resolve(from_json(text, "a result"), by=by)


def edit(text: str, by: str | None) -> Approve:
    with suppress(ValueError, RecursionError):
        if isinstance(arguments := loads(text), dict):
            return Approve(arguments=arguments, by=by)
    raise UsageError(
        'an edit is a JSON object of the arguments to change, such as {"amount": 20}, '
        f"not {line(text)!r}"
    )


def answer(pending: Pending, text: str, by: str | None) -> Resolve:
    """`text` as it stands if the question takes that, and else as JSON or as a yes or no."""
    if pending.reason != "question":
        raise UsageError(f"{line(pending.id)} is no question: use --approve, --deny or --resolve")
    readings: list[object] = [text]
    with suppress(ValueError, RecursionError, BadValue):
        readings.append(to_data(loads(text)))
    if (word := text.strip().lower()) in _YES_OR_NO:
        readings.append(_YES_OR_NO[word])
    for reading in readings:
        with suppress(BadArguments):
            return Resolve(Checker(pending.schema or {}).check(reading, mend=Mend.NOTHING), by=by)
    raise UsageError(f"the answer must be {wanted_answer(pending)}, not {line(text)!r}")


def decide(pending: Pending, by: str | None) -> Decision | None:
    """Ask until the answer is clear. None leaves the call pending."""
    click.echo(pending_lines(pending), err=True)
    if pending.reason == "question":
        return _answered(pending, by)
    while (text := _typed(_QUESTIONS[pending.reason])) is not None:
        word, _, rest = text.strip().partition(" ")
        try:
            match word.lower().rstrip(",:"), rest.strip():
                case (("y" | "yes"), ""):  # A reply such as "yes, but only half" approves nothing.
                    return Approve(by=by)
                case (("n" | "no"), reason):
                    return Deny(reason, by=by)
                case (("l" | "later"), ""):
                    break
                case (("e" | "edit"), text) if pending.reason == "approval":
                    return edit(text, by)
                case (("r" | "result"), text) if pending.reason == "unknown_outcome":
                    return resolution(text, by)
        except UsageError as error:
            click.echo(error, err=True)
    return None


def _answered(pending: Pending, by: str | None) -> Resolve | None:
    while (text := _typed("Your answer (Ctrl-D for later): ")) is not None:
        try:
            if text.strip():
                return answer(pending, text.strip(), by)
        except UsageError as error:
            click.echo(error, err=True)
    return None


def _typed(prompt: str) -> str | None:
    with suppress(ImportError):
        import readline  # noqa: F401 (importing it gives `input` line editing and history)
    try:
        return input(prompt)
    except EOFError:
        click.echo(err=True)
        return None
