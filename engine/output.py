"""An answer of the type that the user asked for."""

import re
from typing import Any

from toolstate.states.errors import BadArguments, UsageError
from toolstate.states.values import loads, to_data
from toolstate.tools.check import Checker
from toolstate.tools.schema import schema_of
from toolstate.tools.structure import structure

_FENCED = re.compile(r"```(?:json)?(.*?)```", re.DOTALL | re.IGNORECASE)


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
        blocks = _FENCED.findall(text)
        is_text = self.schema.get("type") == "string"
        try:
            value = to_data(loads(blocks[0] if len(blocks) == 1 and "`" in text[:1] else text))
        except ValueError:
            value = text.strip() if is_text else _from_block(blocks)
        data = self._checker.check(text.strip() if is_text and type(value) is not str else value)
        self.build(data)
        return data

    def build(self, data: Any) -> Any:
        """JSON data as the type. Raises BadArguments."""
        checked = self._checker.check(to_data(data), mend=False)
        return structure(checked, self._annotation, "the answer")


def _from_block(blocks: list[str]) -> Any:
    try:
        (block,) = blocks
        return to_data(loads(block))
    except ValueError:
        raise BadArguments("it is not JSON") from None
