"""The source of a routine that does what a run did."""

import re
from collections.abc import Iterator
from typing import Any

from attrs import define

from toolstate.engine.compiling import python as py
from toolstate.engine.compiling.plan import Plan, PlannedCall, plan_of, value_at
from toolstate.engine.compiling.python import After, Code, Field, Group, String
from toolstate.engine.compiling.types import annotation, part_at
from toolstate.engine.journal.protocol import JournalLike
from toolstate.engine.journal.reading import load
from toolstate.engine.journal.redaction import PLACEHOLDER
from toolstate.states.origins import (
    Flow,
    Given,
    Joined,
    Path,
    Source,
    Taken,
    last_key,
    taken_in,
    words_of,
)
from toolstate.states.run import OrchestrationState
from toolstate.states.values import brief, dumps
from toolstate.tools.tool import Tool

_HEADER = '''"""A routine, compiled from one run.

A run shows one path, and not why it was taken. Where the model might have done
otherwise, this code does not, so read it and add the conditions before you rely on it.'''
_BODY = 2  # the depth of the routine's statements
_LONGEST_NAME = 40  # of a variable, before any number
_RIVALS = 3  # that one comment names


def to_routine(run: OrchestrationState | JournalLike, name: str = "compiled") -> str:
    """Python source that defines `make(tools)`, which takes a ToolRegistry and returns a routine.

    The routine makes the successful calls of `run`, which is a state or a journal.
    """
    Tool(name, "", {}, lambda: None)  # which refuses a name that no tool can have
    state = run if isinstance(run, OrchestrationState) else load(run)
    return "\n".join(_Writer(plan_of(state), name).module()) + "\n"


@define
class _Parameter:
    name: str
    value: Any
    type: str
    description: str
    required: bool = False


class _Writer:
    def __init__(self, plan: Plan, name: str) -> None:
        self._plan, self._name = plan, name
        steps = plan.steps.values()
        # Parameters are the routine's interface, so they have the first choice of names.
        wishes = [wish for step in steps for wish in _wishes(step.arguments)]
        self._owners: dict[str, str] = {}  # the value that gets each name with no number
        for wish, given in sorted(wishes, key=lambda pair: not pair[1].said):
            self._owners.setdefault(py.identifier(wish), dumps(given.value))
        self._names = py.Names({*self._owners, "make", "tools", "Any", "Literal"})
        self._ts, self._json = (
            self._names.new("ts", "toolstate"),
            self._names.new("json", "json_module"),
        )
        self._steps, self._function = self._names.new("steps", "steps_"), self._names.new(name)
        self._tools = {
            tool: self._names.new(_snake(tool), f"{_snake(tool)}_tool")
            for tool in dict.fromkeys(step.entry.tool for step in steps)
        }
        self._item = self._names.new("item", "each")
        self._parameters: dict[tuple[str, str], _Parameter] = {}  # by wished name and value
        self._by_value: dict[str, _Parameter] = {}
        self._results: dict[int, str] = {}  # the variable of each step that has one
        self._first_results: dict[str, str] = {}  # by tool
        self._fields: dict[Source, str] = {}  # and of each value that stands in a text
        self._imports: set[str] = set()
        self._definitions: list[str] = []
        self._body: list[str] = []
        self._notes: list[str] = []  # on the step that is being written

    def module(self) -> Iterator[str]:
        self._write_steps()
        constants: list[str] = []
        routine = list(self._routine(constants))
        yield _HEADER
        for count, what in ((self._plan.failed, "failed"), (self._plan.unfinished, "did not end")):
            if count:
                yield f"\nLeft out: {count} call{'s' * (count > 1)} that {what}."
        yield '"""\n'
        if "json" in self._imports:
            yield "import json" + f" as {self._json}" * (self._json != "json")
        if typing := sorted(self._imports - {"json"}):
            yield f"from typing import {', '.join(typing)}"
        yield from [""] * bool(self._imports)
        yield "import toolstate" + f" as {self._ts}" * (self._ts != "toolstate")
        yield from ["", *constants] * bool(constants)
        yield from self._definitions
        yield f"\n\ndef make(tools: {self._ts}.ToolRegistry) -> {self._ts}.Tool:"
        for tool, variable in self._tools.items():
            yield from py.statement(f"{variable} = tools[{py.flat(py.literal(tool))}]", 1)
        yield from [""] * bool(self._tools)
        yield from routine
        yield f"\n    return {self._function}"

    def _routine(self, constants: list[str]) -> Iterator[str]:
        steps = list(self._plan.steps.values())
        options: list[Code] = ["as_data=True"]
        if self._function != self._name:
            options.append(After("name=", py.literal(self._name)))
        if steps and all(step.spec.read_only for step in steps):
            options.append("read_only=True")
        head = py.lines(Group(f"@{self._ts}.routine(", options, ")"), 1)
        parameters = sorted(self._parameters.values(), key=lambda each: not each.required)
        declared = [f"{self._steps}: {self._ts}.Steps"]
        declared += [self._declared(each, constants) for each in parameters]
        returns = self._type(annotation(steps[-1].spec.returns)) if steps else "None"
        head += py.lines(Group(f"def {self._function}(", declared, f") -> {returns}:"), 1)
        yield from head[:-1]
        yield head[-1] + "  # fmt: skip" * py.overflows(head)
        yield from self._docstring(parameters)
        yield from self._body

    def _declared(self, parameter: _Parameter, constants: list[str]) -> str:
        declared = f"{parameter.name}: {self._type(parameter.type)}"
        if parameter.required:
            return declared
        if parameter.value is None and not re.search("(^Any|None)$", parameter.type):
            declared += " | None"
        default = py.flat(py.literal(parameter.value))
        if isinstance(parameter.value, dict | list) or len(default) > 30:
            default = self._names.new(parameter.name.upper(), f"DEFAULT_{parameter.name.upper()}")
            constants += py.statement(After(f"{default} = ", py.literal(parameter.value)), 0)
        return f"{declared} = {default}"

    def _docstring(self, parameters: list[_Parameter]) -> Iterator[str]:
        indent, tools = "    " * _BODY, [py.escaped(tool) for tool in self._tools]
        if len(tools) > 6:
            tools[5:] = [f"{len(tools) - 5} other tools"]
        listed = " and ".join(filter(None, [", ".join(tools[:-1]), *tools[-1:]]))
        summary = f"Call {listed}." if tools else "Do nothing: no call of the run succeeded."
        lines = py.wrapped(f'{summary}"""', f'{indent}"""', indent)
        described = [each for each in parameters if each.description]
        if len(lines) == 1 and not described:
            yield lines[0]
            return
        yield from [*lines[:-1], lines[-1].removesuffix('"""')]
        yield from ["", f"{indent}Args:"] * bool(described)
        for each in described:
            text = f"{each.name}: {py.escaped(brief(each.description, 300))}"
            yield from py.wrapped(text, indent + "    ", indent + "        ")
        yield f'{indent}"""'

    def _write_steps(self) -> None:
        steps, phase = self._plan.steps, None
        used = {t.source.index for step in steps.values() for t in taken_in(step.arguments)}
        for index, step in steps.items():
            if step.phase != phase:
                phase = step.phase
                self._body += [""] * bool(self._body)
                self._body += py.comment(f"In the phase {py.quoted(str(phase))}:", _BODY)
            self._notes = ["This step still asks a model."] * step.asks_a_model
            call: Code = Group(f"{self._steps}.call(", list(self._arguments(step)), ")")
            last = index == next(reversed(steps))
            if index in used or step.gate:
                self._results[index] = self._result_name(step.entry.tool)
                call = After(f"{self._results[index]} = ", call)
            elif last:
                call = After("return ", call)
            for note in dict.fromkeys(self._notes):
                self._body += py.comment(note, _BODY)
            self._body += py.statement(call, _BODY)
            if step.gate:
                self._write_check(step, self._results[index])
                self._body += py.statement(f"return {self._results[index]}", _BODY) * last

    def _result_name(self, tool: str) -> str:
        """Such as `customer` for find_customer, and then `customer_2`."""
        if tool in self._first_results:
            return self._names.new(self._first_results[tool])
        wishes = [*re.findall(r"^[^_]+_([^\W\d].*)", _snake(tool)), f"{_snake(tool)}_result"]
        return self._first_results.setdefault(tool, self._names.new(*wishes))

    def _write_check(self, step: PlannedCall, result: str) -> None:
        check = self._names.new(f"check_{_snake(step.entry.tool)}")
        todo = f"write the condition in {check}"
        self._definitions += [
            f"\n\ndef {check}(result: {self._type('Any')}) -> None:",
            *py.comment(
                f"The run went on to the phase {py.quoted(str(step.gate))} because of what a "
                "move's `when` made of this result, and a journal does not hold that condition. "
                "Write it here, and raise unless it holds.",
                1,
            ),
            *py.statement(Group("raise NotImplementedError(", [py.literal(todo)], ")"), 1),
        ]
        self._body += py.statement(Group(f"{check}(", [result], ")"), _BODY)

    def _arguments(self, step: PlannedCall) -> Iterator[Code]:
        yield self._tools[step.entry.tool]
        odd = []
        for name, flow in step.arguments.items():
            code = self._code(step, flow, (name,))
            if py.identifier(name) == name:
                yield After(f"{name}=", code)
            else:
                odd.append(After(f"{py.flat(self._text([name]))}: ", code))
        if odd:
            yield Group("**{", odd, "}")

    def _code(self, step: PlannedCall, flow: Flow, path: Path) -> Code:
        match flow:
            case list() if column := self._column(flow):
                return column
            case list():
                items = [self._code(step, item, (*path, at)) for at, item in enumerate(flow)]
                return Group("[", items, "]")
            case dict():
                items = [
                    After(f"{py.flat(self._text([key]))}: ", self._code(step, item, (*path, key)))
                    for key, item in flow.items()
                ]
                return Group("{", items, "}")
            case Joined(pieces):
                if sum([len(piece.split()) for piece in pieces if isinstance(piece, str)]) > 3:
                    name = py.quoted(last_key(path))
                    self._notes.append(f"The words of {name} were written for that one run.")
                return self._text([self._piece(step, piece, path) for piece in pieces])
        self._note(flow, path)
        if isinstance(flow, Taken):
            was_text = flow.copied and isinstance(value_at(step.entry.arguments, path), str)
            if was_text and not isinstance(self._value(flow.source), str):
                return String([self._field(flow.source)])
            return self._expression(flow.source)
        if len(path) > 1 and not (flow.said or self._is_hidden(flow.value)):
            return py.literal(flow.value)
        part = part_at(step.spec.parameters, path)
        parameter = self._parameter(
            last_key(path),
            flow.value,
            annotation(step.spec.parameters, path),
            " ".join(str(part.get("description", "")).split()),
        )
        parameter.required |= flow.said or not step.spec.read_only or self._is_hidden(flow.value)
        return parameter.name

    def _column(self, flows: list[Flow]) -> str | None:
        """One field of every item of a list, in order, is taken to mean all of them."""
        sources = [flow.source for flow in flows if isinstance(flow, Taken)]
        if len(sources) < max(2, len(flows)):
            return None
        index, path = sources[0].index, sources[0].path
        for depth in range(len(path)):
            whole, rest = Source(index, path[:depth]), path[depth + 1 :]
            each = [Source(index, (*whole.path, at, *rest)) for at in range(len(sources))]
            if each == sources and len(self._value(whole)) == len(sources):
                items = self._expression(whole)
                loop = f"[{self._item}{self._keys(rest)} for {self._item} in {items}]"
                return loop if rest else items
        return None

    def _piece(self, step: PlannedCall, piece: str | Taken | Given, path: Path) -> str | Field:
        if isinstance(piece, str):
            return piece
        self._note(piece, path)
        if isinstance(piece, Taken):
            return self._field(piece.source)
        return self._supplied(f"{last_key(path)}_part", piece.value)

    def _text(self, pieces: list[str | Field]) -> Code:
        """What redaction took out of a text must come from the caller."""
        parts: list[str | Field] = []
        for piece in pieces:
            if isinstance(piece, Field) or not self._is_hidden(piece):
                parts.append(piece)
                continue
            for at, part in enumerate(re.split(f"({PLACEHOLDER.pattern})", piece)):
                parts += [self._supplied(part, part) if at % 2 else part] if part else []
        return String(parts)

    def _supplied(self, name: str, value: Any) -> Field:
        """A required parameter within a text: the one that has this value, if there is one."""
        parameter = self._by_value.get(dumps(value)) or self._parameter(
            name, value, type(value).__name__, ""
        )
        parameter.required = True
        return Field(parameter.name)

    def _parameter(self, name: str, value: Any, type: str, description: str) -> _Parameter:
        """Arguments of one name share a parameter if they had one value."""
        wish, data = py.identifier(name), dumps(value)
        if (wish, data) not in self._parameters:
            given = wish if self._owners.get(wish) == data else self._names.new(wish)
            made = self._parameters[wish, data] = _Parameter(given, value, type, description)
            self._by_value.setdefault(data, made)
        return self._parameters[wish, data]

    def _field(self, source: Source) -> Field:
        """A text holds only names, since Python 3.11 allows no escape in an f-string's field."""
        if source not in self._fields:
            code: Code = self._expression(source)
            if isinstance(self._value(source), dict | list | bool | None):
                self._imports.add("json")
                code = Group(f"{self._json}.dumps(", [code, "ensure_ascii=False"], ")")
            result = name = self._results[source.index]
            if code != result:
                key = _snake(last_key(source.path) or "text")
                name = self._names.new(key, f"{result}_{key}" if len(result + key) < 30 else key)
                self._body += py.statement(After(f"{name} = ", code), _BODY)
            self._fields[source] = name
        return Field(self._fields[source])

    def _expression(self, source: Source) -> str:
        return self._results[source.index] + self._keys(source.path)

    def _keys(self, path: Path) -> str:
        keys = [self._text([step]) if isinstance(step, str) else str(step) for step in path]
        return "".join([f"[{py.flat(key)}]" for key in keys])

    def _note(self, flow: Taken | Given, path: Path) -> None:
        name = py.quoted(last_key(path))
        if rivals := [rival for rival in flow.rivals if rival.index in self._plan.steps]:
            places = [self._place(rival) for rival in rivals[:_RIVALS]]
            places += ["more"] * (len(rivals) > _RIVALS)
            self._notes.append(f"Another possible source of {name} is {' or '.join(places)}.")
        if not isinstance(flow, Taken):
            return
        for depth, at in enumerate(flow.source.path):
            items = self._value(Source(flow.source.index, flow.source.path[:depth]))
            if isinstance(at, int) and len(items) > 1:
                self._notes.append(
                    f"For {name} the run took item {at} of {len(items)}, and does not show why."
                )

    def _place(self, source: Source) -> str:
        keys = [py.quoted(step) if isinstance(step, str) else step for step in source.path]
        tool = self._tools[self._plan.steps[source.index].entry.tool]
        result = self._results.get(source.index, f"{tool}(...)")
        return result + "".join([f"[{key}]" for key in keys])

    def _value(self, source: Source) -> Any:
        return value_at(self._plan.steps[source.index].entry.result, source.path)

    def _is_hidden(self, value: Any) -> bool:
        return self._plan.redacted and bool(PLACEHOLDER.search(dumps(value)))

    def _type(self, written: str) -> str:
        outside_strings = re.sub(r""""(\\.|[^"\\])*"|'(\\.|[^'\\])*'""", "", written)
        self._imports |= {*re.findall("Any|Literal", outside_strings)}
        return written


def _wishes(flow: Flow, name: str = "", depth: int = 0) -> Iterator[tuple[str, Given]]:
    """The names that parameters want."""
    if isinstance(flow, Given) and (depth == 1 or flow.said):
        yield name, flow
    elif isinstance(flow, dict | list):
        for key, item in flow.items() if isinstance(flow, dict) else [(name, i) for i in flow]:
            yield from _wishes(item, key, depth + 1)


def _snake(name: str) -> str:
    return "_".join(words_of(name))[:_LONGEST_NAME].rstrip("_")
