"""A function that a model may call."""

import functools
import inspect
import re
from collections.abc import Awaitable, Callable, Mapping
from contextvars import ContextVar
from typing import Any, Literal, TypedDict, Unpack, overload

from toolstate.states.errors import BadArguments, BadValue, UsageError
from toolstate.states.messages import ToolSpec
from toolstate.states.values import to_data
from toolstate.tools.langchain import LangChainTool, function_of, is_langchain_tool, parameters_of
from toolstate.tools.results import Remarking
from toolstate.tools.retry import Retry, check_number
from toolstate.tools.schema.check import Checker
from toolstate.tools.schema.json_schema import Schema, check_schema
from toolstate.tools.signature import CallContext, Signature

# This names the routine whose own code is running on the present thread.
in_routine: ContextVar[str | None] = ContextVar("toolstate_routine", default=None)


class Options(TypedDict, total=False):
    read_only: bool
    idempotent: bool
    timeout: float | None
    retry: Retry | None
    references: bool
    approval: bool | Callable[..., object]
    guard: Callable[..., str | Awaitable[str | None] | None] | None


class Tool:
    """A tool from a raw JSON Schema. `fn` gets the arguments as keywords.

    `returns` is the schema of its result, which tells guided mode what it can be used to look up.
    """

    def __init__(
        self,
        name: str,
        description: str,
        parameters: Mapping[str, Any],
        fn: Callable[..., Any],
        *,
        returns: Mapping[str, Any] | None = None,
        **options: Unpack[Options],
    ) -> None:
        try:
            schema, result_schema = to_data(parameters), to_data(returns)
            if not isinstance(schema, dict) or schema.setdefault("type", "object") != "object":
                raise UsageError("the parameters must be a JSON Schema of type object")
            check_schema(schema)
            if result_schema is not None:
                check_schema(result_schema)
        except (UsageError, BadValue) as error:
            raise UsageError(f"tool {name}: bad schema: {error}") from None
        self._declare(name, description, schema, result_schema, fn, _read(fn), options)

    def _declare(
        self,
        name: str,
        description: str,
        parameters: Schema,
        returns: Schema | None,
        fn: Callable[..., Any],
        signature: Signature,
        options: Options,
    ) -> None:
        if not isinstance(name, str) or not re.fullmatch(r"[\w./:-]{1,128}", name):
            raise UsageError(f"{name!r} cannot name a tool: pass a name of letters, digits and ._-")
        if not isinstance(description, str):
            raise UsageError(f"tool {name}: the description must be text, not {description!r}")
        _check_options(name, options)
        self.name, self.description, self.parameters, self.fn = name, description, parameters, fn
        self.read_only = options.get("read_only", False)
        self.idempotent = options.get("idempotent", False)
        self.references = options.get("references", True)
        self.timeout = options.get("timeout")
        self.retry = options.get("retry")
        self.approval = options.get("approval", False)
        self.guard = options.get("guard")
        self._effect: Literal["read", "idempotent", "write"] = (
            "read" if self.read_only else "idempotent" if self.idempotent else "write"
        )
        self._is_async, self._layers = is_async(fn), _layers(fn)
        self._signature = signature
        self._checker = Checker(_closed(parameters))
        self._spec = ToolSpec(
            name, description, parameters, returns, self.read_only, self.idempotent, self.references
        )

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        self._check_not_in_a_routine()
        return self.fn(*args, **kwargs)

    def __repr__(self) -> str:
        return f"<Tool {self.name}({', '.join(self.parameters.get('properties', ()))})>"

    def _check_not_in_a_routine(self) -> None:
        if (routine := in_routine.get()) and not self.read_only and not self._signature.steps:
            raise UsageError(
                f"the routine {routine} calls {self.name} directly, which would skip its checks "
                f"and repeat it on each resume: use steps.call({self.name}, ...)"
            )
        if routine and (self.approval or self.guard):
            raise UsageError(f"{self.name} has an approval or a guard: use steps.call for it")

    def _shares_code_with(self, other: "Tool") -> bool:
        """Whether one of the two tools is the other's function, perhaps wrapped."""
        return self.fn in other._layers or other.fn in self._layers

    def _check(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """The arguments mended, as JSON data. Raises BadArguments."""
        try:
            mended: dict[str, Any] = self._checker.check(arguments)
            self._signature.bind(to_data(mended), CallContext)
        except (BadArguments, BadValue) as error:
            raise BadArguments(f"wrong arguments for {self.name}: {error}") from None
        return mended

    def _invoke(
        self, checked: dict[str, Any], context: Callable[[], CallContext], steps: Any = None
    ) -> Any:
        """Call the function once, on a copy that it is free to change."""
        args, kwargs = self._signature.bind(to_data(checked), context, steps)
        return (self.fn.whole if isinstance(self.fn, Remarking) else self.fn)(*args, **kwargs)


@overload
def tool(
    fn: Callable[..., Any] | LangChainTool, *, name: str | None = None, **options: Unpack[Options]
) -> Tool: ...
@overload
def tool(
    *, name: str | None = None, **options: Unpack[Options]
) -> Callable[[Callable[..., Any]], Tool]: ...
def tool(fn: Any = None, *, name: str | None = None, **options: Unpack[Options]) -> Any:
    """Make a Tool from a function's annotations and docstring, or from a LangChain tool.

    Also a decorator.
    """
    if fn is None:
        return functools.partial(tool, name=name, **options)
    if is_langchain_tool(fn):
        name = fn.name if name is None else name
        return Tool(name, fn.description, parameters_of(fn), function_of(fn), **options)
    if isinstance(fn, Tool):  # the same tool, with some options changed
        name, options = fn.name if name is None else name, _options_of(fn) | options
        described = fn.description, fn.parameters, fn._spec.returns
        signature = fn._signature
        fn = fn.fn
    else:
        signature = _read(fn)
        if name is None:
            name = getattr(signature.target, "__name__", type(fn).__name__)
        try:
            described = signature.describe()
        except UsageError as error:
            raise UsageError(f"tool {name}: {error}") from None
    made = Tool.__new__(Tool)
    functools.update_wrapper(made, fn, updated=())
    made._declare(str(name), *described, fn, signature, options)
    return made


def _layers(fn: Any) -> list[Any]:
    """A function, and those that it is a partial or a decorated form of."""
    layers = []
    while fn is not None and fn not in layers:
        layers.append(fn)
        if isinstance(fn, Tool):
            fn = fn.fn
        elif isinstance(fn, functools.partial):
            fn = fn.func
        else:
            fn = getattr(fn, "__dict__", {}).get("__wrapped__")
    return layers


def _options_of(made: Tool) -> Any:
    return {option: getattr(made, option) for option in Options.__annotations__}


def _read(fn: Callable[..., Any]) -> Signature:
    if not callable(fn):
        raise UsageError(f"a tool must be a function, not {fn!r}")
    if inspect.isgeneratorfunction(fn) or inspect.isasyncgenfunction(fn):
        raise UsageError(f"{fn.__name__} is a generator, and a tool must return its result")
    return Signature(fn)


def is_async(fn: Any) -> bool:
    return inspect.iscoroutinefunction(fn) or inspect.iscoroutinefunction(type(fn).__call__)


def _check_options(name: str, options: Options) -> None:
    if unknown := options.keys() - Options.__annotations__.keys():
        known = ", ".join(Options.__annotations__)
        raise UsageError(f"tool {name}: no option {min(unknown)}; there are {known}")
    for option in ("read_only", "idempotent", "references"):
        if not isinstance(value := options.get(option, False), bool):
            raise UsageError(f"tool {name}: {option} takes True or False, not {value!r}")
    if (timeout := options.get("timeout")) is not None:
        check_number(f"the timeout of {name}", timeout, least=0)
        if not timeout:
            raise UsageError(f"the timeout of {name} must be above 0, or None for no timeout")
    if not isinstance(options.get("retry"), Retry | None):
        raise UsageError(f"tool {name}: retry takes a Retry, such as Retry(attempts=1)")
    approval, guard = options.get("approval", False), options.get("guard")
    for option, rule, flag in (("approval", approval, bool), ("guard", guard, type(None))):
        if not isinstance(rule, flag) and not callable(rule):
            raise UsageError(f"tool {name}: {option} takes a function, not {rule!r}")


def _closed(schema: Schema) -> Schema:
    """JSON Schema allows unlisted names by default, but an argument that no one listed is wrong."""
    opening = {"additionalProperties", "patternProperties", "allOf", "anyOf", "oneOf", "$ref", "if"}
    if not schema.get("properties") or opening & schema.keys():
        return schema
    properties = {name: {} for name in schema.get("required", ())} | schema["properties"]
    return {**schema, "properties": properties, "additionalProperties": False}
