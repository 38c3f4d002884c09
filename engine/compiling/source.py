"""The source of a routine that does what a run did."""

import re
from collections.abc import Iterator
from typing import Any

from attrs import define

from toolstate.engine.compiling import python as py
from toolstate.engine.compiling.conversions import WHOLE, Conversion, conversion_for
from toolstate.engine.compiling.plan import PlannedCall, RoutinePlan, plan_of, value_at
from toolstate.engine.compiling.python import Variable
from toolstate.engine.compiling.types import annotation, part_at
from toolstate.engine.journal.protocol import JournalLike
from toolstate.engine.journal.reading import load
from toolstate.engine.journal.redaction import PLACEHOLDER
from toolstate.states.origins import (
    Flow,
    Given,
    Joined,
    Path,
    Reused,
    Source,
    last_key,
    reused_in,
    words_of,
)
from toolstate.states.run import OrchestrationState
from toolstate.states.values import brief, dumps
from toolstate.tools.tool import Tool

_HEADER = '''"""A routine, compiled from one run.

A run shows one path, and not why it was taken. Where the model might have done
otherwise, this code does not, so read it and add the conditions before you rely on it.'''
_INDENT = "    "
_BODY = 2 * _INDENT  # The routine's statements stand within `make` and within the routine.
_LONGEST_NAME = 40  # A variable's name is cut to this length before it gets a number.
_RIVALS = 3  # One comment names at most this many other sources.


def to_routine(run: OrchestrationState | JournalLike, name: str = "compiled") -> str:
    """Python source that defines `make(tools)`, which takes a ToolRegistry and returns a routine.

    The routine makes the successful calls of `run`, which is a state or a journal.
    """
    Tool(name, "", {}, lambda: None)  # This refuses a name that no tool can have.
    state = run if isinstance(run, OrchestrationState) else load(run)
    return py.formatted("\n".join(_Composer(plan_of(state), name).module()))


@define
class _RoutineParameter:
    name: str
    value: Any
    type: str
    description: str
    required: bool = False


class _Composer:
    def __init__(self, plan: RoutinePlan, name: str) -> None:
        self._plan, self._name = plan, name
        steps = plan.steps.values()
        # Parameters are the routine's interface, so they have the first choice of names.
        wishes = [wish for step in steps for wish in _wishes(step.arguments)]
        self._owners: dict[str, str] = {}  # Each name goes to this value with no number after it.
        for wish, given in sorted(wishes, key=lambda pair: not pair[1].said):
            self._owners.setdefault(py.identifier(wish), dumps(given.value))
        self._names = py.Identifiers({*self._owners, "make", "tools", "Any", "Literal"})
        self._ts = self._names.new("ts", "toolstate")
        self._json = self._names.new("json", "json_module")
        self._builtins = self._names.new("builtins", "builtins_module")
        self._steps, self._function = self._names.new("steps", "steps_"), self._names.new(name)
        self._tools = {
            tool: self._names.new(_snake(tool), f"{_snake(tool)}_tool")
            for tool in dict.fromkeys(step.entry.tool for step in steps)
        }
        self._item = self._names.new("item", "each")
        self._parameters: dict[
            tuple[str, str], _RoutineParameter
        ] = {}  # The key is a wish and a value.
        self._by_value: dict[str, _RoutineParameter] = {}
        self._results: dict[int, str] = {}  # This is the variable of each step that has one.
        self._first_results: dict[str, str] = {}  # This is each tool's first such variable.
        self._variables: dict[str, str] = {}  # This is the variable of each expression in a text.
        self._whole = ""  # This is the name of the function in WHOLE, once the source has it.
        self._imports: set[str] = set()
        self._definitions: list[str] = []
        self._body: list[str] = []
        self._notes: list[str] = []  # These comments go above the step that is being written.

    def module(self) -> Iterator[str]:
        self._write_steps()
        routine = list(self._routine())
        yield _HEADER
        for count, what in ((self._plan.failed, "failed"), (self._plan.unfinished, "did not end")):
            if count:
                yield f"\nLeft out: {count} {'call' if count == 1 else 'calls'} that {what}."
        yield '"""\n'
        for module, name in ("builtins", self._builtins), ("json", self._json):
            if module in self._imports:
                yield _import(module, name)
        if typing := sorted(self._imports & {"Any", "Literal"}):
            yield f"from typing import {', '.join(typing)}"
        yield f"\n{_import('toolstate', self._ts)}\n"
        yield from self._definitions
        yield f"def make(tools: {self._ts}.ToolRegistry) -> {self._ts}.Tool:"
        for tool, variable in self._tools.items():
            yield f"{_INDENT}{variable} = tools[{py.literal(tool)}]"
        yield from routine
        yield f"{_INDENT}return {self._function}"

    def _routine(self) -> Iterator[str]:
        steps = list(self._plan.steps.values())
        options = ["as_data=True"]
        if self._function != self._name:
            options.append(f"name={py.literal(self._name)}")
        if steps and all(step.spec.read_only for step in steps):
            options.append("read_only=True")
        parameters = sorted(self._parameters.values(), key=lambda each: not each.required)
        declared = [f"{self._steps}: {self._ts}.Steps", *map(self._declared, parameters)]
        returns = self._type(annotation(steps[-1].spec.returns)) if steps else "None"
        yield f"{_INDENT}@{self._ts}.routine({', '.join(options)})"
        yield f"{_INDENT}def {self._function}({', '.join(declared)}) -> {returns}:"
        yield from self._docstring(parameters)
        yield from self._body

    def _declared(self, parameter: _RoutineParameter) -> str:
        declared = f"{parameter.name}: {self._type(parameter.type)}"
        if parameter.required:
            return declared
        if parameter.value is None and not re.search("(^Any|None)$", parameter.type):
            declared += " | None"
        default = py.literal(parameter.value)
        if isinstance(parameter.value, dict | list) or len(default) > 30:
            constant = self._names.new(parameter.name.upper(), f"DEFAULT_{parameter.name.upper()}")
            self._definitions.append(f"{constant} = {default}")
            default = constant
        return f"{declared} = {default}"

    def _docstring(self, parameters: list[_RoutineParameter]) -> Iterator[str]:
        tools = [py.escaped(tool) for tool in self._tools]
        if len(tools) > 6:
            tools[5:] = [f"{len(tools) - 5} other tools"]
        listed = " and ".join(filter(None, [", ".join(tools[:-1]), *tools[-1:]]))
        summary = f"Call {listed}." if tools else "Do nothing: no call of the run succeeded."
        lines = py.wrapped(summary, f'{_BODY}"""', _BODY)
        if described := [each for each in parameters if each.description]:
            lines += ["", f"{_BODY}Args:"]
        for each in described:
            text = f"{each.name}: {py.escaped(brief(each.description, 300))}"
            lines += py.wrapped(text, _BODY + _INDENT, _BODY + 2 * _INDENT)
        yield "\n".join(lines) + ('"""' if len(lines) == 1 else f'\n{_BODY}"""')

    def _write_steps(self) -> None:
        steps, phase = self._plan.steps, None
        used = {t.source.index for step in steps.values() for t in reused_in(step.arguments)}
        for index, step in steps.items():
            for gate in step.gates_before:
                self._write_check(gate, f"before_{_snake(step.entry.tool)}")
            if step.phase != phase:
                phase = step.phase
                if self._body:
                    self._body.append("")
                self._body += py.comment(f"In the phase {py.quoted(str(phase))}:", _BODY)
            self._write_step(step, used=index in used, last=index == next(reversed(steps)))

    def _write_step(self, step: PlannedCall, *, used: bool, last: bool) -> None:
        self._notes = ["This step still asks a model."] if step.asks_a_model else []
        call = f"{self._steps}.call({', '.join(self._arguments(step))})"
        for note in dict.fromkeys(self._notes):
            self._body += py.comment(note, _BODY)
        opens_the_way = step.moved and not last
        if not (used or step.gate or opens_the_way):
            self._write(f"return {call}" if last else call)
            return
        result = self._results[step.entry.index] = self._result_name(step.entry.tool)
        self._write(f"{result} = {call}")
        if step.gate:
            self._write_check(step.gate, _snake(step.entry.tool), result)
        elif opens_the_way:
            problem = f"{step.entry.tool} returned False, so the workflow would not move on"
            self._write(f"if {result} is False: raise RuntimeError({py.literal(problem)})")
        if last:
            self._write(f"return {result}")

    def _write(self, statement: str) -> None:
        self._body.append(_BODY + statement)

    def _result_name(self, tool: str) -> str:
        """A name such as `customer` for the first result of find_customer, then `customer_2`."""
        if tool in self._first_results:
            return self._names.new(self._first_results[tool])
        wishes = [*re.findall(r"^[^_]+_([^\W\d].*)", _snake(tool)), f"{_snake(tool)}_result"]
        return self._first_results.setdefault(tool, self._names.new(*wishes))

    def _write_check(self, gate: str, subject: str, result: str = "") -> None:
        """Define and call a function that raises until the user has written a gate's condition."""
        check = self._names.new(f"check_{subject}")
        parameter = f"result: {self._type('Any')}" if result else ""
        advice = "A journal does not hold the condition. Write it here, and raise unless it holds."
        self._definitions += [
            f"def {check}({parameter}) -> None:",
            *py.comment(f"{gate} {advice}", _INDENT),
            f"{_INDENT}raise NotImplementedError({py.literal(f'write the condition in {check}')})",
        ]
        self._write(f"{check}({result})")

    def _arguments(self, step: PlannedCall) -> Iterator[str]:
        yield self._tools[step.entry.tool]
        odd = []
        for name, flow in step.arguments.items():
            code = self._code(step, flow, (name,))
            if py.identifier(name) == name:
                yield f"{name}={code}"
            else:
                odd.append(f"{self._text([name])}: {code}")
        if odd:
            yield f"**{{{', '.join(odd)}}}"

    def _code(self, step: PlannedCall, flow: Flow, path: Path) -> str:
        """An expression for the value at `path` in the arguments of `step`."""
        match flow:
            case list() if column := self._column(flow, value_at(step.entry.arguments, path)):
                return column
            case list():
                items = [self._code(step, item, (*path, at)) for at, item in enumerate(flow)]
                return f"[{', '.join(items)}]"
            case dict():
                items = [
                    f"{self._text([key])}: {self._code(step, item, (*path, key))}"
                    for key, item in flow.items()
                ]
                return f"{{{', '.join(items)}}}"
            case Joined(pieces):
                if sum([len(piece.split()) for piece in pieces if isinstance(piece, str)]) > 3:
                    name = py.quoted(last_key(path))
                    self._notes.append(f"The words of {name} were written for that one run.")
                return self._text([self._piece(step, piece, path) for piece in pieces])
        self._note(flow, path)
        if isinstance(flow, Reused):
            return self._taken(step, flow, path)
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

    def _taken(self, step: PlannedCall, flow: Reused, path: Path) -> str:
        source = flow.source
        if (
            not flow.copied
        ):  # A reference passed the value as it is, and the tool's check mended it.
            return self._expression(source)
        recorded, passed = self._value(source), value_at(step.entry.arguments, path)
        if (conversion := conversion_for([recorded], [passed])) is not None:
            return self._converted(self._expression(source), conversion)
        # The copy of a list or an object differs in its parts, so each is converted by itself.
        parts: Flow = Given(passed, said=True)
        if isinstance(recorded, dict):
            parts = {key: _part(source, key) for key in recorded}
        elif isinstance(recorded, list):
            parts = [_part(source, at) for at in range(len(recorded))]
        return self._code(step, parts, path)

    def _converted(self, code: str, conversion: Conversion) -> str:
        for function in conversion:
            if function == "loads":
                self._imports.add("json")
                function = f"{self._json}.loads"
            elif function == "whole":
                if not self._whole:
                    self._whole = self._names.new("whole")
                    self._imports.add("Any")
                    self._definitions.append(WHOLE.format(name=self._whole))
                function = self._whole
            elif function in self._owners:  # A parameter of the routine hides the built-in.
                self._imports.add("builtins")
                function = f"{self._builtins}.{function}"
            code = f"{function}({code})"
        return code

    def _column(self, flows: list[Flow], passed: Any) -> str | None:
        """One field of every item of a list, in order, is taken to mean all of them."""
        reused = [flow for flow in flows if isinstance(flow, Reused)]
        if len(reused) < max(2, len(flows)):
            return None
        sources = [flow.source for flow in reused]
        conversion: Conversion | None = ()
        if any(flow.copied for flow in reused):
            conversion = conversion_for(list(map(self._value, sources)), passed)
        if conversion is None:
            return None
        index, path = sources[0].index, sources[0].path
        for depth in range(len(path)):
            whole, rest = Source(index, path[:depth]), path[depth + 1 :]
            each = [Source(index, (*whole.path, at, *rest)) for at in range(len(sources))]
            if each == sources and len(self._value(whole)) == len(sources):
                items = self._expression(whole)
                item = self._converted(self._item + self._keys(rest), conversion)
                return items if item == self._item else f"[{item} for {self._item} in {items}]"
        return None

    def _piece(self, step: PlannedCall, piece: str | Reused | Given, path: Path) -> str | Variable:
        if isinstance(piece, str):
            return piece
        self._note(piece, path)
        if isinstance(piece, Given):
            variable = self._supplied(f"{last_key(path)}_part", piece.value)
            text = str(value_at(step.entry.arguments, path))
            if isinstance(piece.value, float) and str(piece.value) not in text:
                return self._variable(self._converted(variable.name, ("whole",)), variable.name)
            return variable
        code, value = self._expression(piece.source), self._value(piece.source)
        if isinstance(value, dict | list | bool | None):
            self._imports.add("json")
            code = f"{self._json}.dumps({code}, ensure_ascii=False)"
        elif piece.copied and isinstance(value, float) and value.is_integer():
            code = self._converted(code, ("whole",))
        key, result = (
            _snake(last_key(piece.source.path) or "text"),
            self._results[piece.source.index],
        )
        return self._variable(code, key, f"{result}_{key}" if len(result + key) < 30 else key)

    def _text(self, pieces: list[str | Variable]) -> str:
        """What redaction took out of a text must come from the caller."""
        parts: list[str | Variable] = []
        for piece in pieces:
            if isinstance(piece, Variable) or not self._is_hidden(piece):
                parts.append(piece)
                continue
            for at, part in enumerate(re.split(f"({PLACEHOLDER.pattern})", piece)):
                parts += [self._supplied(part, part) if at % 2 else part] if part else []
        return py.string(parts)

    def _supplied(self, name: str, value: Any) -> Variable:
        """A required parameter for use in a text. One that already has this value is reused."""
        parameter = self._by_value.get(dumps(value)) or self._parameter(
            name, value, type(value).__name__, ""
        )
        parameter.required = True
        return Variable(parameter.name)

    def _parameter(self, name: str, value: Any, type: str, description: str) -> _RoutineParameter:
        """Arguments of one name share a parameter if they had one value."""
        wish, data = py.identifier(name), dumps(value)
        if (wish, data) not in self._parameters:
            given = wish if self._owners.get(wish) == data else self._names.new(wish)
            made = self._parameters[wish, data] = _RoutineParameter(given, value, type, description)
            self._by_value.setdefault(data, made)
        return self._parameters[wish, data]

    def _variable(self, code: str, *wishes: str) -> Variable:
        """A text holds only names, since Python 3.11 allows no escape in an f-string's field."""
        if code.isidentifier():
            return Variable(code)
        if code not in self._variables:
            self._variables[code] = self._names.new(*wishes)
            self._write(f"{self._variables[code]} = {code}")
        return Variable(self._variables[code])

    def _expression(self, source: Source) -> str:
        return self._results[source.index] + self._keys(source.path)

    def _keys(self, path: Path) -> str:
        keys = [self._text([step]) if isinstance(step, str) else str(step) for step in path]
        return "".join([f"[{key}]" for key in keys])

    def _note(self, flow: Reused | Given, path: Path) -> None:
        name = py.quoted(last_key(path))
        if rivals := [rival for rival in flow.rivals if rival.index in self._plan.steps]:
            places = [self._place(rival) for rival in rivals[:_RIVALS]]
            if len(rivals) > _RIVALS:
                places.append("more")
            self._notes.append(f"Another possible source of {name} is {' or '.join(places)}.")
        if not isinstance(flow, Reused):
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


def _import(module: str, name: str) -> str:
    return f"import {module}" if name == module else f"import {module} as {name}"


def _part(source: Source, step: str | int) -> Reused:
    return Reused(Source(source.index, (*source.path, step)), copied=True)


def _wishes(flow: Flow, name: str = "", depth: int = 0) -> Iterator[tuple[str, Given]]:
    """The names that parameters want."""
    if isinstance(flow, Given) and (depth == 1 or flow.said):
        yield name, flow
    elif isinstance(flow, dict | list):
        for key, item in flow.items() if isinstance(flow, dict) else [(name, i) for i in flow]:
            yield from _wishes(item, key, depth + 1)


def _snake(name: str) -> str:
    return "_".join(words_of(name))[:_LONGEST_NAME].rstrip("_")
