"""HTML that is escaped unless it was built here."""

import html
import re
import unicodedata

from toolstate.diagrams.text import visible

# A quoted string, which may have been cut short, or the name of an argument.
_DATUM = re.compile(
    r"""(?<!\w)(?:
      (?P<quote>["'])(?P<string>(?:\\.|(?!(?P=quote)|…[,)]).)*+)(?P=quote)?
    | (?P<name>\w++)(?==)
    )""",
    re.VERBOSE,
)
_TEXT_ONLY = {"title", "text"}  # elements that can hold no <bdi>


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
    """Escaped, with each right-to-left datum set apart, or it would swap places with the next."""
    if not _right_to_left(text):
        return _escape(text)
    pieces, done = [], 0
    for datum in _DATUM.finditer(text):
        start, end = datum.span("string" if datum["quote"] else "name")
        if _right_to_left(text[start:end]):
            pieces += [_escape(text[done:start]), f"<bdi>{_escape(text[start:end])}</bdi>"]
            done = end
    return "".join([*pieces, _escape(text[done:])])


def _right_to_left(text: str) -> bool:
    kinds = map(unicodedata.bidirectional, () if text.isascii() else set(text))
    return not {"R", "AL", "AN"}.isdisjoint(kinds)


def _escape(text: str) -> str:
    return html.escape(visible(text))
