"""Reading a Python function: what the model may pass, and how to pass it on."""

import functools
import inspect
import sys
import typing
from collections.abc import Callable
from contextlib import suppress
from types import SimpleNamespace
from typing import Annotated, Any, get_args, get_origin

from attrs import field, frozen

from toolstate.states.errors import BadArguments, BadValue, UsageError
from toolstate.states.values import brief, to_data
from toolstate.tools.schema.annotations import Builder, schema_of
from toolstate.tools.schema.check import Mend
from toolstate.tools.schema.declarations import NO_DEFAULT, Field, is_alias, is_union
from toolstate.tools.schema.docstrings import Docstring, documented_type, read_docstring
from toolstate.tools.schema.json_schema import Schema
from toolstate.tools.schema.restoring import restore
from toolstate.tools.schema.structure import structure


@frozen
class CallContext:
    """A parameter of this type is hidden from the model, and filled in by the engine."""

    deps: Any = field(default=None, repr=False)
    attempt: int = 1
    idempotency_key: str = ""  # It is the same for every try of a call, across crashes too.
    run_id: str = field(default="", eq=False)


class Stepper:
    """The base of `Steps`. A function with a parameter of that type is a routine."""


class Signature:
    def __init__(self, fn: Callable[..., Any]) -> None:
        bound: set[str] = set()
        self.target: Any = fn
        while isinstance(self.target, functools.partial):
            bound |= self.target.keywords.keys()  # The model must not override these.
            self.target = self.target.func
        try:
            self._signature = inspect.signature(fn)
        except ValueError:
            self._signature = inspect.signature(lambda **_: None)
        self._parameters = [p for p in self._signature.parameters.values() if p.name not in bound]
        self._contexts = [p.name for p in self._parameters if self._is_a(CallContext, p)]
        self.steps = [p.name for p in self._parameters if self._is_a(Stepper, p)]
        self.steps_as_data = False
        self._positional = [p for p in self._parameters if p.kind is p.POSITIONAL_ONLY]
        self._reserved = {*bound, *self._contexts, *self.steps}
        self._names = {p.name for p in self._parameters if p.kind is not p.VAR_POSITIONAL}
        self._takes_any = any(p.kind is p.VAR_KEYWORD for p in self._parameters)
        self._types: dict[str, Any] = {}
        self._other_type: Any = Any
        # Under pydantic's validate_call, the function runs its validators itself.
        self._constrained = not hasattr(self.target, "raw_function")

    def describe(self) -> tuple[str, Schema, Schema | None]:
        """The description, the parameters' schema and, if it has one, the result's."""
        description, meanings, documented = self._docstring()
        fields, others = [], NO_DEFAULT
        for parameter in self._parameters:
            name, default = parameter.name, parameter.default
            if name in self._reserved:
                continue
            if parameter.kind is parameter.VAR_POSITIONAL:
                raise UsageError(f"*{name}: a model passes arguments by name; take a list instead")
            if name == "self" and parameter.annotation is NO_DEFAULT:
                raise UsageError("self: wrap the method of an instance, as in tool(shop.refund)")
            annotation = self._resolve(name, parameter.annotation)
            if parameter.kind is parameter.VAR_KEYWORD:
                self._other_type = others = annotation
                continue
            if parameter.annotation is NO_DEFAULT and documented.get(name):
                annotation = documented_type(
                    documented[name], self._scope(), or_none=default is None
                )
            self._types[name] = annotation
            fields.append(
                Field(name, annotation, default is NO_DEFAULT, default, meanings.get(name))
            )
        parameters = Builder().of_fields(fields, others)
        try:
            returns = schema_of(self._returns) or None
        except UsageError:
            returns = None
        return description, parameters, returns

    def bind(
        self, arguments: dict[str, Any], context: Callable[[], CallContext], steps: Any = None
    ) -> tuple[list[Any], dict[str, Any]]:
        """Checked JSON arguments as the function takes them. Raises BadArguments."""
        for name in arguments:  # A schema that is open lets any name through.
            if name in self._reserved or not (self._takes_any or name in self._names):
                raise BadArguments(f"its function takes no {brief(name, 40)} from a model")
        keywords = {
            name: structure(
                value, self._types.get(name, self._other_type), name, constrained=self._constrained
            )
            for name, value in arguments.items()
        }
        for name in self._contexts:
            keywords[name] = context()
        for name in self.steps:
            keywords[name] = steps
        return [keywords.pop(p.name, p.default) for p in self._positional], keywords

    def check_result(self, value: Any) -> Any:
        """A result that a person gave, mended, as JSON data.

        Raises BadArguments if the result does not fit the declared return type.
        """
        try:
            data = to_data(value)
        except BadValue as error:
            raise BadArguments(f"the result is {error}") from None
        # An object may record more than its type declares, such as a computed field. In plain
        # data, a field that is not declared is a mistake.
        mend = Mend.SLIPS if repr(data) == repr(value) else Mend.EXTRAS
        return to_data(restore(data, self._returns, mend))

    def typed(self, result: Any) -> Any:
        """A recorded result in the declared return type, or as it is if it does not fit that."""
        with suppress(BadArguments):
            return restore(result, self._returns, Mend.EXTRAS)
        return result

    @functools.cached_property
    def _returns(self) -> Any:
        """The declared return type, which is Any if it cannot be resolved."""
        try:
            return self._resolve("return", self._signature.return_annotation)
        except UsageError:
            return Any

    def _is_a(self, kind: type, parameter: inspect.Parameter) -> bool:
        try:
            return _names(kind, self._resolve(parameter.name, parameter.annotation))
        except UsageError:
            return False

    def _resolve(self, name: str, annotation: Any) -> Any:
        """Annotations are resolved singly, so that a name that is not defined spoils only one."""
        if annotation is NO_DEFAULT:
            return Any
        holder = SimpleNamespace(__annotations__={name: annotation})
        try:
            return typing.get_type_hints(holder, self._scope(), include_extras=True)[name]
        except (NameError, SyntaxError, TypeError, AttributeError) as error:
            raise UsageError(f"{name}: cannot resolve {annotation!r}: {error}") from None

    def _scope(self) -> dict[str, Any]:
        source = inspect.unwrap(self.target)
        module = sys.modules.get(getattr(source, "__module__", ""))
        return getattr(source, "__globals__", getattr(module, "__dict__", {}))

    def _docstring(self) -> Docstring:
        names = {"self", *self._names}
        # The entry on a parameter that a partial has bound is hidden from the model too.
        with suppress(ValueError):
            names |= inspect.signature(self.target).parameters.keys()
        return read_docstring(self.target, names)


def _names(kind: type, annotation: Any) -> bool:
    if is_alias(annotation):
        return _names(kind, annotation.__value__)
    if is_union(annotation) or get_origin(annotation) is Annotated:
        return any(_names(kind, each) for each in get_args(annotation))
    return isinstance(annotation, type) and kind in annotation.__mro__
