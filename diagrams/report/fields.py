"""Named values on the page. A long one is cut, and kept aside for the search."""

import base64
import json
import re
import zlib
from collections.abc import Sequence
from typing import Any

from attrs import define, field

from toolstate.diagrams.markup import Html, join, tag
from toolstate.diagrams.text import json_start, line, visible
from toolstate.states.messages import Image

LONGEST_VALUE = 10_000
_LINE = 100  # About this many characters fill a line on a wide screen.
# SVG is left out, because it is a document and not just pixels.
_IMAGE_TYPES = {"image/png", "image/jpeg", "image/gif", "image/webp"}
_BASE64 = re.compile(r"[A-Za-z0-9+/]+={0,2}")


@define
class Fields:
    """Makes the fields of one part of a page, and keeps them within its allowances."""

    lines: int  # A value with more lines than this begins folded.
    room: int = LONGEST_VALUE  # A value with more characters than this is cut.
    search_left: int = 0  # This many characters of cut values may still be kept for the search.
    images_left: int = 0  # This many characters of base64 may still be shown.
    _wholes: list[str] = field(factory=list)

    def text(self, name: str, text: str | None, kind: str = "p", end: bool = False) -> Html | None:
        """`end` shows the end of a text that is cut, and not its start."""
        if not text:
            return None
        if end:
            shown = tag(f"{kind}.value", text[-self.room :])
        else:
            shown = self._folded(kind, text[: self.room])
        if len(text) <= self.room:
            return named(name, shown)
        cut, whole = f"Cut at {self.room:,} characters.", None
        if len(text) <= self.search_left:
            whole = len(self._wholes)
            self._wholes.append(visible(text))
            self.search_left -= len(text)
        else:
            cut += " The rest is not on this page."
        return named(name, shown, tag("p.note", cut), whole=whole)

    def value(self, name: str, value: Any, compact: bool = False) -> Html | None:
        """The value as JSON, which is indented unless it is short or `compact`."""
        text = json_start(value, 72)
        if len(text) > 72:
            text = json_start(value, max(self.room, self.search_left), None if compact else 2)
        if len(text) > max(self.room, self.search_left):
            # Halving the allowance keeps every later value from being encoded this far in vain.
            self.search_left //= 2
        return self.text(name, text, "pre")

    def images(self, images: Sequence[Image]) -> Html | None:
        return named("Images", *map(self._image, images)) if images else None

    def packed(self) -> str:
        """The values that were cut, in the order of their `data-whole`, as search.js reads them."""
        wholes = json.dumps(self._wholes, ensure_ascii=False).encode()
        return base64.b64encode(zlib.compress(wholes)).decode()

    def _folded(self, kind: str, text: str) -> Html:
        if text.count("\n") < self.lines and len(text) <= self.lines * _LINE:
            return tag(f"{kind}.value", text)
        unfold = tag("details.unfold", tag("summary", f"Unfold all {len(text):,} characters"))
        return join(tag(f"{kind}.value", text, style=f"--lines:{self.lines}"), unfold)

    def _image(self, image: Image) -> Html:
        what = f"{line(image.media_type)}, {len(image.data.rstrip('=')) * 3 // 4:,} bytes"
        if image.media_type not in _IMAGE_TYPES or not _BASE64.fullmatch(image.data):
            return tag("p.note", f"Not shown, since it is no PNG, JPEG, GIF or WebP: {what}")
        if len(image.data) > self.images_left:
            return tag("p.note", f"Not shown, since the page has no more room: {what}")
        self.images_left -= len(image.data)
        return tag("img", src=f"data:{image.media_type};base64,{image.data}", alt=what)


def named(name: str, *content: Html | None, whole: int | None = None) -> Html:
    return tag("div", tag("dt", name), tag("dd", *content), data_field=name, data_whole=whole)
