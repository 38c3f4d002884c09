"""Turning checked JSON data into the types that were declared."""

import functools
from datetime import date, datetime, time, timedelta
from decimal import Decimal, InvalidOperation
from typing import TYPE_CHECKING, Any, get_args
from uuid import UUID

from toolstate.states.errors import BadArguments
from toolstate.states.values import brief, dumps
from toolstate.tools.check import Checker
from toolstate.tools.schema import is_pydantic, is_union, schema_of

if TYPE_CHECKING:
    import cattrs


def structure(value: Any, annotation: Any, name: str) -> Any:
    """`value`, which fits the schema of `annotation`, as that type. Raises BadArguments."""
    if annotation is Any or (type(value) is annotation and annotation in (str, int, float, bool)):
        return value
    try:
        return _converter().structure(value, annotation)
    except Exception as error:  # the class's own validators may raise anything
        raise BadArguments(brief(f"{name}: {_cause(error)}", 400)) from error


def _cause(error: Exception) -> str:
    if hasattr(error, "errors"):  # pydantic's own text is long and links to its docs
        return "; ".join(f"{'.'.join(map(str, e['loc']))} {e['msg']}" for e in error.errors())
    return str(error.args[0]) if error.args else type(error).__name__


@functools.cache
def _converter() -> "cattrs.Converter":
    import cattrs
    from cattrs.cols import is_namedtuple, namedtuple_dict_structure_factory

    converter = cattrs.Converter(detailed_validation=False)

    def union(value: Any, annotation: Any) -> Any:
        problem: Exception = ValueError("fits none of its types")
        # float would also take an int, so it comes last.
        for member in sorted(get_args(annotation), key=lambda member: member is float):
            try:
                _checker(member).check(value, mend=False)
            except BadArguments:
                continue
            try:
                return value if value is None else converter.structure(value, member)
            except Exception as error:
                problem = error
        raise problem

    converter.register_structure_hook_func(is_union, union)
    converter.register_structure_hook_func(is_pydantic, _pydantic)
    converter.register_structure_hook_factory(is_namedtuple, namedtuple_dict_structure_factory)
    for moment in (date, datetime, time):
        converter.register_structure_hook(moment, _moment)
    converter.register_structure_hook(timedelta, lambda value, _: timedelta(seconds=value))
    converter.register_structure_hook(UUID, lambda value, _: UUID(value))
    converter.register_structure_hook_func(lambda t: t is object, lambda value, _: value)
    converter.register_structure_hook(Decimal, _decimal)
    converter.register_structure_hook(float, _float)
    return converter


@functools.lru_cache(maxsize=512)
def _checker(annotation: Any) -> Checker:
    return Checker(schema_of(annotation))


def _pydantic(value: Any, model: Any) -> Any:
    # As JSON, so that a strict model also takes its dates and enums.
    return model.model_validate_json(dumps(value))


def _moment(value: str, kind: Any) -> Any:
    try:
        return kind.fromisoformat(value)
    except ValueError:
        example = {date: "2024-01-31", time: "14:30"}.get(kind, "2024-01-31T14:30")
        raise ValueError(f"{brief(value, 40)!r} is not a {kind.__name__} like {example}") from None


def _decimal(value: Any, _: Any) -> Decimal:
    try:
        if (number := Decimal(str(value))).is_finite():
            return number
    except InvalidOperation:
        pass
    raise ValueError(f"{brief(str(value), 40)!r} is not a number")


def _float(value: float, _: Any) -> float:
    if float(value) != value:
        raise ValueError(f"{brief(str(value), 40)} has too many digits for a float")
    return float(value)
