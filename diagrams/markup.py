"""HTML that is escaped unless it was built here."""

import html

from toolstate.diagrams.text import visible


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
    return Html(f"<{name}{listed}>{join(*children)}</{name}>")


def join(*children: str | None) -> Html:
    return Html("".join(c if isinstance(c, Html) else _escape(c) for c in children if c))


def _escape(text: str) -> str:
    return html.escape(visible(text))
