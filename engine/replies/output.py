"""An answer of the type that the user asked for."""

import re
from contextlib import suppress
from typing import Any

from toolstate.states.errors import BadArguments, UsageError
from toolstate.states.values import loads, to_data
from toolstate.tools.schema.annotations import schema_of
from toolstate.tools.schema.check import Checker, Mend
from toolstate.tools.schema.structure import structure

_FENCED = re.compile(r"```(?:json)?(.*)```", re.DOTALL | re.IGNORECASE)  # It takes the outermost.


class OutputType:
    def __init__(self, annotation: Any) -> None:
        try:
            self.schema = schema_of(annotation)
        except UsageError as error:
            raise UsageError(f"output: {error}") from None
        self._annotation = annotation
        self._checker = Checker(self.schema)

    def read(self, text: str) -> Any:
        """The answer in `text` as JSON data that fits the type. Raises BadArguments."""
        text, is_text = text.strip(), self.schema.get("type") == "string"
        blocks = _FENCED.findall(text)
        sources = [text]
        if text.startswith("`") or not is_text:
            sources += blocks
        value: Any = text  # What is not JSON may still fit as text.
        for source in sources:
            with suppress(ValueError):
                value = to_data(loads(source))
                break
        try:
            data = self._checker.check(text if is_text and type(value) is not str else value)
        except BadArguments:
            if value is text and not is_text:
                raise BadArguments("it is not JSON") from None
            raise
        self.build(data)
        return data

    def build(self, data: Any) -> Any:
        """JSON data as the type. Raises BadArguments."""
        checked = self._checker.check(to_data(data), mend=Mend.NAMES)
        return structure(checked, self._annotation, "the answer")
