"""A workflow's data: a record of the user's own type, which a run keeps as JSON data."""

from collections.abc import Mapping
from typing import Any

from toolstate.engine.replies.output import OutputType
from toolstate.states.errors import BadArguments, BadValue, UsageError
from toolstate.states.values import brief, to_data


class DataType:
    def __init__(self, annotation: Any) -> None:
        try:
            self._type = OutputType(annotation)
        except UsageError as error:
            raise UsageError(f"data: {str(error).removeprefix('output: ')}") from None
        self.schema, self.name = self._type.schema, getattr(annotation, "__name__", "the data")
        # The schema of a pydantic model has its aliases, and the data has its names.
        self.fields = [
            *(getattr(annotation, "model_fields", ()) or self.schema.get("properties", ()))
        ]
        if not self.fields:
            raise UsageError(f"data takes a record type, such as a dataclass, not {annotation!r}")

    def build(self, data: Mapping[str, Any] | None) -> Any:
        """A value of the type, which its user is free to change. Raises BadArguments."""
        known = {name: value for name, value in (data or {}).items() if name in self.fields}
        return self._type.build(known)

    def completed(self, given: Any) -> dict[str, Any]:
        """A record or a dict as JSON data, with the default of each field that it lacks."""
        try:
            data = self.changes({}, to_data(given), whole=True)
            return to_data(self.build(data)) | data  # type: ignore[no-any-return]
        except (BadArguments, BadValue) as error:
            raise UsageError(f"the data does not fit {self.name}: {error}") from None

    def changes(self, data: dict[str, Any], given: Any, *, whole: bool = False) -> dict[str, Any]:
        """`given` as JSON data, if it is a change that leaves `data` valid. Raises BadArguments."""
        if not isinstance(given, Mapping):
            wanted = f"a {self.name}" if whole else "a dict of the fields to change"
            raise BadArguments(f"expected {wanted}, and got {brief(repr(given))}")
        changes: dict[str, Any] = to_data(given)
        if unknown := changes.keys() - set(self.fields):
            raise BadArguments(
                f"{self.name} has no field {brief(min(unknown))}; it has {', '.join(self.fields)}"
            )
        self.build(data | changes)
        return changes
