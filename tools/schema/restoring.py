"""Turning a recorded result back into the type that its tool declares, which undoes `to_data`.

A result may be of many more types than an argument, since no model has to write it. So containers
and records are taken apart here, and only the values in them go through a schema. A value of a
class that cannot be built from JSON, such as a database's row, stays JSON data.
"""

import collections
import dataclasses
import functools
from collections import abc
from collections.abc import Callable, Iterator
from contextlib import suppress
from enum import Enum
from numbers import Number
from pathlib import PurePath
from typing import Annotated, Any, Generic, NewType, Protocol, TypeVar, get_args, get_origin

import attrs

from toolstate.states.errors import BadArguments, UsageError
from toolstate.states.values import brief, loads, to_data
from toolstate.tools.schema.check import Mend
from toolstate.tools.schema.declarations import (
    Field,
    fields_of,
    hints_of,
    is_alias,
    is_pydantic,
    is_record,
    is_union,
)
from toolstate.tools.schema.structure import checker_of, structure

# How to build each container whose class does not simply take its items.
_BUILDERS: dict[Any, Callable[[Any], Any]] = {
    abc.Sequence: tuple,
    abc.Set: frozenset,
    abc.MutableSet: set,
    abc.KeysView: lambda keys: dict.fromkeys(keys).keys(),
    abc.ValuesView: lambda values: dict(enumerate(values)).values(),
    abc.ItemsView: lambda pairs: dict(pairs).items(),
}
_ANY_COLLECTION = (abc.Iterable, abc.Collection, abc.Reversible, abc.ValuesView)


def restore(data: Any, annotation: Any, mend: int, where: str = "the result") -> Any:
    """JSON data as the type `annotation`. Raises BadArguments if it does not fit."""
    if annotation is Any or (type(data) is annotation and annotation not in (list, dict)):
        return data
    kind, args = get_origin(annotation) or annotation, get_args(annotation)
    if kind is Annotated:
        value = restore(data, args[0], mend, where)
        # The notes may refuse the value, but a validator among them must not change it again.
        _by_schema(to_data(value), annotation, Mend.EXTRAS, where)
        return value
    if isinstance(kind, NewType):
        return restore(data, kind.__supertype__, mend, where)
    if is_alias(kind):
        return restore(data, _filled(kind.__value__, _variables(annotation)), mend, where)
    if is_union(annotation):
        return _member(data, args, mend, where)
    if kind is float and data in ("Infinity", "-Infinity", "NaN"):
        return float(data)
    if isinstance(kind, type) and not is_pydantic(kind):
        if is_record(kind) and not hasattr(kind, "__pydantic_validator__"):
            return _record(data, annotation, mend, where)
        if issubclass(kind, abc.Mapping):
            return _mapping(data, annotation, mend, where)
        if _is_collection(kind):
            return _collection(data, annotation, mend, where)
    return _by_schema(data, annotation, mend, where)


def _is_collection(kind: type) -> bool:
    if issubclass(kind, str | bytes | bytearray | memoryview | Enum) or hasattr(kind, "keys"):
        return False
    return kind in _ANY_COLLECTION or issubclass(kind, abc.Sequence | abc.Set)


def _by_schema(data: Any, annotation: Any, mend: int, where: str) -> Any:
    try:
        checker = checker_of(annotation)
    except (UsageError, TypeError):  # The type has no schema, or cannot be a key of the cache.
        if isinstance(annotation, type) and issubclass(annotation, str | Number | PurePath):
            with suppress(Exception):
                return annotation(data)  # type: ignore[call-arg]
        return data
    try:
        data = checker.check(data, mend=mend)
    except BadArguments as error:
        raise BadArguments(f"{where}: {error}") from None
    return structure(data, annotation, where)


def _member(data: Any, members: tuple[Any, ...], mend: int, where: str) -> Any:
    if data is None and type(None) in members:
        return None
    # A float would also take an int, so it comes last.
    members = tuple(sorted((m for m in members if m is not type(None)), key=lambda m: m is float))
    problems: list[str] = []
    # A member that takes the data as it is beats one that would mend it.
    for level in (Mend.NAMES, mend) if mend > Mend.NAMES and len(members) > 1 else (mend,):
        problems, unbuilt = [], False
        for member in members:
            try:
                value = restore(data, member, level, where)
            except BadArguments as error:
                problems.append(str(error))
                continue
            # A class that cannot be built lets any data through, so a later member may do better.
            if value is not data or type(data) is member:
                return value
            unbuilt = True
        if unbuilt:
            return data
    raise BadArguments(brief("; or ".join(dict.fromkeys(problems)), 400))


def _collection(data: Any, annotation: Any, mend: int, where: str) -> Any:
    kind, (base, args) = get_origin(annotation) or annotation, _container(annotation)
    if issubclass(kind, tuple) and isinstance(data, dict) and mend == Mend.EXTRAS:
        data = list(data.values())  # The tool returned a named tuple, which is recorded by name.
    data = _shaped(data, list, mend, where)
    if base is tuple and args and args[-1] is not ...:
        if len(data) != len(args):
            raise BadArguments(f"{where}: must have {len(args)} items, not {len(data)}")
        types = args
    elif base is abc.ItemsView:
        types = (tuple[*args],) * len(data)  # type: ignore[valid-type]
    else:
        types = (args[0] if args else Any,) * len(data)
    items = [restore(item, types[at], mend, f"{where}[{at}]") for at, item in enumerate(data)]
    return _built(kind, list(map(_hashable, items)) if issubclass(kind, abc.Set) else items)


def _mapping(data: Any, annotation: Any, mend: int, where: str) -> Any:
    kind, (base, args) = get_origin(annotation) or annotation, _container(annotation)
    keys, values, *_ = *args, Any, Any
    items = {
        _key(key, keys, where): restore(item, values, mend, f"{where}.{brief(key, 40)}")
        for key, item in _shaped(data, dict, mend, where).items()
    }
    if base is collections.defaultdict and kind is base:
        factory = get_origin(values) or values
        return kind(factory if isinstance(factory, type) and values is not Any else None, items)
    return _built(kind, items)


def _key(text: str, annotation: Any, where: str) -> Any:
    """A key that is not text was recorded as its JSON."""
    try:
        return _hashable(restore(text, annotation, Mend.NOTHING, where))
    except BadArguments:
        with suppress(ValueError):
            return _hashable(restore(loads(text), annotation, Mend.EXTRAS, where))
        raise


def _record(data: Any, annotation: Any, mend: int, where: str) -> Any:
    cls, variables = get_origin(annotation) or annotation, _variables(annotation)
    try:
        hints, fields = _declared(cls)
    except UsageError:
        return data
    if isinstance(data, list) and issubclass(cls, tuple) and len(data) == len(fields):
        data = dict(zip(fields, data, strict=True))
    data, stored = _shaped(data, dict, mend, where), _stored(cls) or fields
    for name in stored:
        if name not in data and name in fields and fields[name].required:
            raise BadArguments(f"{where}.{name} is missing")
    if mend < Mend.EXTRAS and (unknown := [name for name in data if name not in stored]):
        raise BadArguments(f"{where}.{brief(unknown[0], 40)} is unknown")
    values = dict.fromkeys(name for name in data if name in stored)
    # Plain fields come first, and rule out a wrong member of a union before its children are read.
    # Otherwise a tree of unions would take exponential time.
    for name in sorted(values, key=lambda name: isinstance(data[name], dict | list)):
        hint = fields[name].annotation if name in fields else hints.get(name, Any)
        try:
            values[name] = restore(data[name], _filled(hint, variables), mend, f"{where}.{name}")
        except BadArguments:
            optional = name in fields and not fields[name].required
            if data[name] is not None or not optional or mend < Mend.SLIPS:
                raise
            del values[name]  # The null stands for the default.
    try:
        return _instance(cls, values, fields, data)
    except Exception as error:  # The class's own validators may raise anything.
        raise BadArguments(brief(f"{where}: {error}", 400)) from error


@functools.lru_cache(maxsize=512)
def _declared(cls: Any) -> tuple[dict[str, Any], dict[str, Field]]:
    """The annotations of a class, and the fields that its `__init__` takes."""
    return hints_of(cls), {field.name: field for field in fields_of(cls)}


def _instance(cls: Any, values: dict[str, Any], fields: dict[str, Field], data: Any) -> Any:
    if not _stored(cls):
        return cls(**values)
    if any(field.required and name not in values for name, field in fields.items()):
        made = object.__new__(cls)  # It takes an InitVar, which no result holds.
    else:
        aliases = {f.name: f.alias for f in attrs.fields(cls)} if attrs.has(cls) else {}
        made = cls(**{aliases.get(name, name): values[name] for name in values if name in fields})
    # `__init__` does not take every field, and may change one that it has changed once already.
    for name, value in values.items():
        held = getattr(made, name, attrs.NOTHING)
        if held is not value and (name not in fields or to_data(held) != data[name]):
            object.__setattr__(made, name, value)
    return made


def _stored(cls: Any) -> list[str]:
    """The fields that are recorded of an attrs class or a dataclass."""
    if attrs.has(cls):
        return [field.name for field in attrs.fields(cls)]
    return [f.name for f in dataclasses.fields(cls)] if dataclasses.is_dataclass(cls) else []


def _shaped(data: Any, shape: type, mend: int, where: str) -> Any:
    return data if type(data) is shape else _by_schema(data, shape, mend, where)


def _built(kind: Any, items: list[Any] | dict[Any, Any]) -> Any:
    """The plain items stand in for an abstract class, and for one that cannot be built of them."""
    with suppress(Exception):
        made = _BUILDERS.get(kind, kind)(items)
        if len(made) == len(items) or isinstance(made, abc.Set):
            return made
    return items


def _hashable(value: Any) -> Any:
    """An untyped member of a set that was recorded as a list can only have been a tuple."""
    return tuple(map(_hashable, value)) if type(value) is list else value


def _ancestry(annotation: Any) -> Iterator[Any]:
    """A type and its generic bases, each with the type variables that it is given filled in."""
    yield annotation
    kind = get_origin(annotation) or annotation
    given = dict(zip(_parameters(kind), get_args(annotation), strict=False))
    if isinstance(kind, type):
        for base in vars(kind).get("__orig_bases__", kind.__bases__):
            yield from _ancestry(_filled(base, given))


def _container(annotation: Any) -> tuple[Any, tuple[Any, ...]]:
    """The standard container that a type is or extends, and the types of what it holds."""
    for each in _ancestry(annotation):
        kind = get_origin(each) or each
        if kind.__module__ in ("builtins", "collections", "collections.abc"):
            return kind, get_args(each)
    return None, ()


def _variables(annotation: Any) -> dict[Any, Any]:
    found: dict[Any, Any] = {}
    for each in _ancestry(annotation):
        found = dict(zip(_parameters(get_origin(each)), get_args(each), strict=False)) | found
    return found


def _parameters(thing: Any) -> tuple[Any, ...]:
    return tuple(getattr(thing, "__parameters__", ()))


def _filled(hint: Any, variables: dict[Any, Any]) -> Any:
    if isinstance(hint, TypeVar):
        return variables.get(hint, Any)
    if get_origin(hint) not in (None, Generic, Protocol) and _parameters(hint):
        return hint[tuple(variables.get(each, Any) for each in _parameters(hint))]
    return hint
