"""HTML that is escaped unless it was built here."""

import html
import re
import unicodedata

from toolstate.diagrams.text import visible

# A datum is a quoted string, which may have been cut short, or the name of an argument or a phase.
_DATUM = re.compile(
    r"""(?<!\w)(?:
      (?P<quote>["'])(?P<string>(?:\\.|(?!(?P=quote)|…[,)]).)*+)(?P=quote)?
    | (?P<name>\w++(?==|\ →)|(?<=→\ )\w++)
    )""",
    re.VERBOSE,
)
_WORD = re.compile(r"[^\W\d_]+")
_TEXT_ONLY = {"title", "text"}  # These elements can hold no <bdi>.


class Html(str):
    """Markup, as opposed to text."""


def tag(name: str, *children: str | None, **attributes: object) -> Html:
    """An element. `name` may carry classes, as in `p.note`, and `data_step` is `data-step`."""
    name, *classes = name.split(".")
    attributes = {"class": " ".join(classes) or None, **attributes}
    listed = "".join(
        f' {key.replace("_", "-")}="{_escape(str(value))}"'
        for key, value in attributes.items()
        if value is not None
    )
    content = _escape("".join(filter(None, children))) if name in _TEXT_ONLY else join(*children)
    return Html(f"<{name}{listed}>" + ("" if name == "img" else f"{content}</{name}>"))


def join(*children: str | None) -> Html:
    return Html("".join(c if isinstance(c, Html) else _in_order(c) for c in children if c))


def _in_order(text: str) -> str:
    """The text escaped, with its right-to-left parts set apart so that they read in order."""
    if not _first_right_to_left(text):
        return _escape(text)
    return "\n".join(map(_line_in_order, visible(text).split("\n")))


def _line_in_order(text: str) -> str:
    # Prose, unlike a datum, has no quotation marks. It runs from a colon to the end of its line.
    without_data = _DATUM.sub(lambda datum: " " * len(datum[0]), text)
    if letter := _first_right_to_left(without_data):
        lead, colon, _ = without_data[: without_data.index(letter)].rpartition(": ")
        start = len(lead + colon)
        if _reads_right_to_left(text[start:]):
            return _data_in_order(text[:start]) + _isolated(text[start:])
    return _data_in_order(text)


def _data_in_order(text: str) -> str:
    """A right-to-left datum that was not set apart would swap places with the next one."""
    pieces, done = [], 0
    for datum in _DATUM.finditer(text):
        start, end = datum.span("string" if datum["quote"] else "name")
        if _first_right_to_left(text[start:end]):
            pieces += [_escape(text[done:start]), _isolated(text[start:end])]
            done = end
    return "".join([*pieces, _escape(text[done:])])


def _isolated(text: str) -> str:
    return f'<bdi dir="{"rtl" if _reads_right_to_left(text) else "ltr"}">{_escape(text)}</bdi>'


def _reads_right_to_left(text: str) -> bool:
    """Whether the first word, or most of the words, are in a right-to-left script."""
    words = [bool(_first_right_to_left(word)) for word in _WORD.findall(text)]
    return bool(words) and (words[0] or sum(words) > len(words) / 2)


def _first_right_to_left(text: str) -> str | None:
    if text.isascii():
        return None
    return next((c for c in text if unicodedata.bidirectional(c) in ("R", "AL", "AN")), None)


def _escape(text: str) -> str:
    return html.escape(visible(text))
