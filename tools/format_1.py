"""How the release that wrote format 1 read a function or a type, so that its journals replay."""

import re
from typing import Any

from toolstate.states.values import to_data
from toolstate.tools.schema.annotations import Builder
from toolstate.tools.schema.declarations import documentation
from toolstate.tools.schema.docstrings import Docstring
from toolstate.tools.schema.json_schema import Schema
from toolstate.tools.signature import Signature


class Format1Builder(Builder):
    def _vet(self, annotation: Any, schema: Schema) -> None:
        pass

    def _spelt(self, bound: Any) -> Any:
        return bound.pattern if isinstance(bound, re.Pattern) else bound

    def _default(self, value: Any) -> Any:
        return to_data(value)

    def _others(self, annotation: Any) -> Schema:
        return Format1Builder().of_type(annotation)

    def _is_free(self, name: str, definition: Schema | None) -> bool:
        return True


class Format1Signature(Signature):
    _builder = Format1Builder

    def __init__(self, fn: Any) -> None:
        super().__init__(fn)
        self._constrained = False

    def _docstring(self) -> Docstring:
        return Docstring(*documentation(self.target), {})
