"""Finding what is spelt like a call in a text, in one pass. Whether it is meant is not asked."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from attrs import define, field

from toolstate.engine.replies.text_calls.literals import Cursor
from toolstate.states.messages import Call, ToolSpec
from toolstate.states.values import dumps

_TAG = r"(?:[a-z]{1,20}:)?(?:tool|function)[_-]?(?:calls?|code|use|request)"
_NAME = r"[^\W\d][\w.-]{0,200}+"
_BAR = "\N{FULLWIDTH VERTICAL LINE}"
_OPENER = rf"""<{_TAG}> | <\|{_TAG}\|?> | \[{_TAG}\] | <\|tool_call_start\|> | \bfunctools(?=\[)
    | ✿FUNCTION✿:                                                      # Qwen
    | <\|python_(?:tag|start)\|>                                       # Llama
    | <start_function_call>                                            # Gemma
    | (?:<\|channel\|>\w++\ )?\bto=(?=functions\.)                     # gpt-oss
    | <{_BAR}tool▁calls?▁begin{_BAR}> | (?:function)?<{_BAR}tool▁sep{_BAR}>  # DeepSeek
    | (?:<\|?|\[)(?:tool|func|python_)[\w|]*+\Z                        # one that is cut off
"""
_CLOSER = rf"""</{_TAG}> | \[(?:/|END_){_TAG}\] | <tool_call\|> | <end_function_call>
    | <\|(?:python|tool_call)_end\|> | <{_BAR}tool▁calls?▁end{_BAR}> | </(?:tool|func)\w*+\Z"""
_FILLER = r"""</?(?:tools?|function|response|json|xml|s|name|arguments)> | <channel\|>
    | <start_of_turn>model | <end_of_turn> | <\|\w{1,30}\|>(?:assistant)?"""
# What may stand before a tool's name, and between it and its arguments.
_PREFIX = r"print\(\s*+ | await\  | call: | (?:Action|Tool):\ *+ | <"
_LINK = r"""\(
    | \ ?(?:\[CALL_ID\]\w*+)?\[ARGS\]                                  # Mistral
    | \s*+(?:✿ARGS✿|Action\ Input):                                    # Qwen, ReAct
    | \s*+(?=<arg_key>)                                                # GLM
    | \ ?(?:<\|constrain\|>)?(?:json)?<\|message\|>                    # gpt-oss
    | \s++(?:with(?:\ arguments:?)?|Arguments:|Parameters:)\s*+(?=\{)
    | (?:>|</\w++>\s*+(?:<arguments>)?)\s*+(?=\{)
    | :?\s{0,9}+(?=\{)"""
_START = re.compile(
    rf"""(?P<opener>{_OPENER}) | (?P<closer>{_CLOSER}) | (?P<filler>{_FILLER})
    | (?P<fence>(?:`{{3,}}+|~{{3,}}+)(?:\w++(?=\s|[{{\[]))?)
    | (?P<xml><(?:function|invoke)(?:=|\ name=)["']?(?P<xml_name>[\w.-]*+)["']?[>,]?)
    | (?P<deepseek>(?<={_BAR}>)(?P<deepseek_name>{_NAME})\s*+(?:```json|<{_BAR}tool▁sep{_BAR}>))
    | (?P<list>\[(?=\s*+{_NAME}\())
    | (?P<json>\{{ | \[(?=\s*+\{{))
    | (?P<named>(?<![\w.-])(?P<prefix>{_PREFIX})?(?P<name>{_NAME})(?P<link>{_LINK}))""",
    re.VERBOSE | re.IGNORECASE,
)
# What is not prose, and so may stand between the pieces of one block: stray signs, a list's marks.
GLUE = re.compile(r"(?:[\s,;.`\]}\ufeff]|(?<![^\n])(?:[-*]|\d{1,3}[.)]) )*+")
_CALLEE = re.compile(rf"({_NAME})\(")
_KEYWORD = re.compile(r"""["']?([^\W\d][\w-]*+)["']?\s*+[=:]""")
_ARGUMENT = re.compile(r"""\s*+(?:\w++\s*+=|["'\d{\[$]|\w*+\Z)""")  # unlike a signature's
_PARAMETER = re.compile(
    r"""\s*+(?:<parameter(?:=| name=)["']?|<arg_key>)([^<>"']++)"""
    r"""(?:["']?>|</arg_key>\s*+<arg_value>)"""
)
_PARAMETER_END = re.compile(
    r"</parameter>|</arg_value>|(?=<parameter[= ]|</function>\s*+(?:</?tool_call>|\Z))"
)
_FUNCTION_END = re.compile(rf">?\s*+(?:</(?:function|invoke)>|(?=</{_TAG}>))")
_END_TAG = re.compile(r"\s*+</[\w.-]++>")
_RESULT = re.compile(
    r"\s*+(?:Observation:|<\|?tool_response>|\[TOOL_RESULTS\]|✿RESULT✿|```tool_outputs?)"
)
_PARAGRAPH_END = re.compile(rf"\n\r?\n|```|</{_TAG}>|\Z")

_NAME_KEYS = ("name", "tool", "tool_name", "function", "function_name", "action")
ARGUMENT_KEYS = (
    "arguments",
    "parameters",
    "args",
    "params",
    "input",
    "tool_input",
    "action_input",
)
_WRAPPER_KEYS = ("tool_calls", "tool_call", "function_calls", "function_call", "functionCall")
_RESULT_KEYS = {"result", "output", "response", "content", "success", "error"}
_NAMING = re.compile(rf"""\b(?:{"|".join(_NAME_KEYS)})["']?\s*+:\s*+["']([\w.-]*+)(\s*+\Z)?""")
_FIRST_KEY = re.compile(r"""[\[\s]*+\{\s*+["'](?:n|na|nam|name)["']?\s*+:?\s*+""")
_CALL_KEY = re.compile(rf"""["'](?:arguments|{"|".join(_WRAPPER_KEYS)})["']\s*+:""")


@define
class Block:
    """Calls, with the tags and fences around them, that no prose interrupts."""

    start: int
    end: int
    calls: list[Call] = field(factory=list)
    tagged: bool = False  # it has a mark that a model is trained to put on its calls
    expecting: bool = False  # the last such mark opens a call, and none has come
    broken: bool = False  # a call in it is cut off or cannot be read
    cut_off: bool = False  # the text ends inside that call
    in_code: bool = False  # its fence holds something else before it
    answered: bool = False  # the model went on to invent its result


def imitates_a_result(text: str) -> bool:
    """`Observation:` may open an honest answer, so it counts only after a call."""
    return bool(_RESULT.match(text)) and not text.lstrip().startswith("Observation:")


def find_blocks(text: str, tools: Sequence[ToolSpec]) -> Iterator[Block]:
    return _Scanner(text, tools).blocks()


class _Scanner(Cursor):
    def __init__(self, text: str, tools: Sequence[ToolSpec]) -> None:
        super().__init__(text)
        # A server that allows no dots shows the model a name with underscores.
        self._tools = {tool.name.replace(".", "_"): tool for tool in tools}
        self._tools |= {tool.name: tool for tool in tools}
        self._in_fence = False

    def blocks(self) -> Iterator[Block]:
        block, reach = None, -1
        while found := _START.search(self.text, self.at):
            if block and found.start() > reach:
                yield block
                block = None
            in_code = self._in_fence and not found["fence"]
            current = block or Block(found.start(), found.end(), in_code=in_code)
            self.at = found.end()
            if self._read(found, current):
                block, block.end = current, self.at
                whole = block.calls and block.tagged and not self._in_fence
                if whole and _RESULT.match(self.text, self.at):
                    block.answered = True
                    break  # any later call rests on that result
                if self.at > reach:
                    self.take(GLUE)
                    reach, self.at = self.at, block.end  # the glue may have taken a fence
        if block:
            yield block

    def _read(self, found: re.Match[str], block: Block) -> bool:
        """Add what starts with `found` to `block`. False if it turns out to be prose."""
        match found.lastgroup:
            case "opener" | "closer" as kind:
                block.tagged = True
                block.broken |= block.expecting and kind == "closer"
                block.expecting = kind == "opener"
            case "fence":
                self._in_fence = not self._in_fence
                if re.fullmatch(_TAG, found[0].lstrip("`~")):
                    block.tagged = block.expecting = True
            case "filler":
                pass
            case _:
                try:
                    calls = self._calls(found, block)
                except ValueError:
                    if not (block.tagged or block.calls or self._began_a_call(found)):
                        return False
                    block.broken, block.cut_off = True, self.at == len(self.text)
                    self._skip_wreck()
                    return True
                block.calls += calls
                block.expecting &= not calls
                return bool(calls)
        return True

    def _calls(self, found: re.Match[str], block: Block) -> list[Call]:
        if found["xml"]:
            block.tagged = True
            return [self._xml(found["xml_name"])]
        if found["deepseek"]:
            return [self._call(found["deepseek_name"], self.value())]
        if found["list"]:
            return [self._listed() for _ in self.items("]")]
        if found["json"]:
            # Some of Qwen's templates teach it to double the first brace.
            self.at = found.start() + self.text.startswith('{{"', found.start())
            return self._in_data(self.value(), block.expecting)
        name, prefix = found["name"], (found["prefix"] or "").lower()
        block.tagged |= found["link"].endswith(("[ARGS]", "Action Input:"))
        if not (self._tool(name) or block.tagged or (block.calls and name != "print")):
            return []
        if self.text.startswith("<arg_key>", self.at):
            return [self._xml(name)]
        if found["link"] != "(":
            data = self.value()
            if prefix == "<":
                self.take(_END_TAG)
            return self._in_data(data, False) or [self._call(name, data)]
        call = self._python(name)
        if prefix.startswith("print"):
            self.expect(")")
        return [call]

    def _began_a_call(self, found: re.Match[str]) -> bool:
        if found["named"]:
            return found["link"] != "(" or bool(_ARGUMENT.match(self.text, found.end()))
        read = self.text[found.start() : self.at]
        if found["list"]:
            return any(map(self._tool, _CALLEE.findall(read)))
        if _FIRST_KEY.fullmatch(read) and self.at == len(self.text):
            return True
        return bool(_CALL_KEY.search(read)) or any(
            self._tool(name[1])
            or (name[2] is not None and any(each.startswith(name[1]) for each in self._tools))
            for name in _NAMING.finditer(read)
        )

    def _skip_wreck(self) -> None:
        """What is left of a call that cannot be read is not prose. It ends at its last bracket."""
        limit = next(_PARAGRAPH_END.finditer(self.text, self.at)).start()
        last = max(self.text.rfind(bracket, self.at, limit) for bracket in ")]}>")
        self.at = limit if last < 0 else last + 1

    def _tool(self, name: str) -> ToolSpec | None:
        bare = re.sub(r"^(functions?|tools?|default_api)\.|\.call$", "", name)
        return self._tools.get(name) or self._tools.get(bare)

    def _properties(self, name: str) -> dict[str, Any]:
        tool = self._tool(name)
        return (tool.parameters.get("properties") or {}) if tool else {}

    def _call(self, name: str, arguments: Any) -> Call:
        tool = self._tool(name)
        return Call(tool.name if tool else name, arguments, recovered=True)

    def _listed(self) -> Call:
        if not (callee := self.take(_CALLEE)):
            raise ValueError("expected a call")
        if not self._tool(callee[1]) and not _KEYWORD.match(self.text, self.at):
            raise ValueError("it is a list in some program")
        return self._python(callee[1])

    def _python(self, name: str) -> Call:
        properties, by_place, by_name = self._properties(name), [], {}
        for _ in self.items(")"):
            keyword = self.take(_KEYWORD)
            if keyword and keyword[1] not in by_name:
                by_name[keyword[1]] = self.value()
            elif by_name:
                raise ValueError("an argument is repeated or out of place")
            else:
                by_place.append(self.value())
        match by_place:
            case [dict(whole)] if not by_name and whole.keys() <= properties.keys():
                return self._call(name, whole)
        placed = dict(zip(properties, by_place, strict=False))
        if len(placed) < len(by_place) or placed.keys() & by_name.keys():
            raise ValueError("too many arguments")
        return self._call(name, placed | by_name)

    def _xml(self, name: str) -> Call:
        if self.text.startswith(("{", "("), self.skip_space()):
            call = self._python(name) if self.accept("(") else self._call(name, self.value())
            self.take(_FUNCTION_END)
            return call
        properties, arguments = self._properties(name), {}
        while parameter := self.take(_PARAMETER):
            start, end = self.at, _PARAMETER_END.search(self.text, self.at)
            self.at = end.end() if end else len(self.text)
            if not end:
                raise ValueError("a parameter has no end")
            text = re.sub(r"\A\r?\n|\r?\n\Z", "", self.text[start : end.start()])
            arguments[parameter[1]] = _typed(text, properties.get(parameter[1]))
        if not self.take(_FUNCTION_END):
            tool = self._tool(name)
            required = set(tool.parameters.get("required", ()) if tool else ())
            if self.skip_space() < len(self.text) or not arguments or required - arguments.keys():
                raise ValueError("the call has no end")
        return self._call(name, arguments)

    def _in_data(self, data: Any, tagged: bool) -> list[Call]:
        """The calls that a JSON value spells, or none if it is just data."""
        if isinstance(data, list):
            each = [self._in_data(item, tagged) for item in data]
            if any(each) and not all(each):
                raise ValueError("only some items are calls")
            return [call for calls in each for call in calls]
        if not isinstance(data, dict):
            return []
        for key in (*_WRAPPER_KEYS, "function", "tool", "calls"):
            if isinstance(data.get(key), dict | list) and "name" not in data:
                inner = data[key]
                if isinstance(inner, dict):  # the arguments may stand beside the wrapper
                    inner = {k: data[k] for k in ARGUMENT_KEYS if k in data} | inner
                return self._in_data(inner, tagged or key in _WRAPPER_KEYS)
        call = self._in_object(data, tagged)
        return [call] if call else []

    def _in_object(self, data: dict[str, Any], tagged: bool) -> Call | None:
        key = next((key for key in _NAME_KEYS if isinstance(data.get(key), str)), None)
        if key is None:
            match list(data.items()):
                case [(name, dict(fields))] if self._tool(name):
                    fits = fields.keys() <= self._properties(name).keys()
                    return self._call(name, fields) if fits else None
            return None
        name, rest = data[key], {k: value for k, value in data.items() if k != key}
        properties = self._properties(name)
        extras = rest.keys() - {"type", "id", "index"}
        held_in = next((key for key in ARGUMENT_KEYS if key in rest), None)
        if held_in is None or (held_in in properties and not isinstance(rest[held_in], dict)):
            if (tagged or self._tool(name)) and extras <= properties.keys():
                return self._call(name, {k: rest[k] for k in rest if k in properties})
            return None
        match rest[held_in]:
            case {"type": "object", "properties": dict()} if "properties" not in properties:
                return None  # a tool's definition
        if tagged or (self._tool(name) and not extras & _RESULT_KEYS):
            return self._call(name, rest[held_in])
        named = key != "action" and re.fullmatch(r"[a-z_][\w.-]*", name)
        invented = named and isinstance(rest[held_in], dict)
        return self._call(name, rest[held_in]) if invented and extras == {held_in} else None


def _typed(text: str, schema: Any) -> Any:
    """XML has only text, so the schema says whether 007 is a number."""
    if isinstance(schema, dict):
        choices = schema.get("anyOf") or [schema]
        kinds = dumps([each.get("type", "string") for each in choices if isinstance(each, dict)])
        if "string" not in kinds or ("null" in kinds and text in ("null", "None")):
            cursor = Cursor(text)
            with suppress(ValueError):
                value = cursor.value()
                if cursor.skip_space() == len(text):
                    return value
    return text
