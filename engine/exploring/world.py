"""What the user has listed for a search: calls with their results, signals and answers."""

from collections.abc import Iterable
from typing import Any

from attrs import define, field

from toolstate.engine.core.inputs import signal_input
from toolstate.engine.engine import Engine
from toolstate.engine.exploring.samples import samples
from toolstate.engine.replies.interpret import read_arguments
from toolstate.engine.requests.prompt import Prompt, to_messages
from toolstate.states.errors import BadValue, UsageError, expect
from toolstate.states.messages import Call, Message
from toolstate.states.values import brief, to_data
from toolstate.tools.tool import Tool


@define
class World:
    listed: list[tuple[Call, Any]]  # A call's result is a value, or an exception that it raises.
    signals: list[tuple[str, Any]]
    answers: list[Any]
    prompt: tuple[Message, ...]  # Without one, the search tries each first message.
    data: dict[str, Any] | None
    cancel: bool
    calls: list[Call] = field(factory=list)  # Each listed call is here once.
    made_up: dict[str, list[Any]] = field(factory=dict)  # These tools had no listed result.

    @classmethod
    def of(
        cls,
        engine: Engine,
        calls: Any,
        signals: Any,
        answers: Any,
        prompt: Prompt,
        data: Any,
        cancel: bool,
    ) -> "World":
        expect("cancel", cancel, bool, "True or False")
        listed = [_listed(*each) for each in _pairs("calls", calls, "(call(...), result)")]
        named = _pairs("signals", signals, "(name, data)")
        for name, value in named:
            signal_input(name, value, None)
        try:
            values = [to_data(each) for each in as_list("answers", answers, "values")]
        except BadValue as error:
            raise UsageError(f"one of the answers is {error}") from None
        first = () if prompt == "" else engine._checked(to_messages(prompt))
        world = cls(listed, named, values, first, engine._first_data(data), cancel)
        for call, _ in listed:
            if call not in world.calls:
                world.calls.append(call)
        return world

    def results(self, tool: Tool, asked: Call) -> list[Any]:
        """Those listed for the call that was `asked`, or else all that are listed for the tool.

        Code may add arguments to those that were listed, as a form does with defaults.
        """
        own = [(call, result) for call, result in self.listed if call.name == tool.name]
        alike = [
            (call, result)
            for call, result in own
            if call.arguments.items() <= asked.arguments.items()
        ]
        if own:
            return list({repr(result): result for _, result in alike or own}.values())
        if tool.name not in self.made_up:
            self.made_up[tool.name] = samples(tool._spec.returns) or [None]
        return self.made_up[tool.name]


def as_list(name: str, given: Any, wanted: str) -> list[Any]:
    if isinstance(given, str | bytes | dict) or not isinstance(given, Iterable):
        raise UsageError(f"{name} takes a list of {wanted}, not {brief(repr(given))}")
    return list(given)


def _pairs(name: str, given: Any, shape: str) -> list[tuple[Any, Any]]:
    items = as_list(name, given, f"pairs, each {shape}")
    for number, item in enumerate(items):
        if not isinstance(item, tuple | list) or len(item) != 2:
            raise UsageError(f"{name}[{number}] must be {shape}, not {brief(repr(item))}")
    return [(first, second) for first, second in items]


def _listed(given: Any, result: Any) -> tuple[Call, Any]:
    expect("the first of each pair in calls", given, Call, "a call, made with call()")
    expect("the name of a call", given.name, str, "text")
    if (call := read_arguments(given)).problem:
        raise UsageError(f"wrong arguments for {call.name} in calls: {call.problem}")
    if isinstance(result, type) and issubclass(result, Exception):
        result = result()
    return Call(call.name, call.arguments), result
