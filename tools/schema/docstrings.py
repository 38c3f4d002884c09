"""What a function's docstring tells a model: its prose, and each parameter's meaning and type.

docstring_parser reads the entries on parameters. It is given one block of the docstring at a time,
because given the whole it drops the prose that follows an entry, and such sections as "Note:" and
"Warning:". The model must read those, and replay compares the description with the recorded one.
"""

import ast
import inspect
import re
import textwrap
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from types import ModuleType
from typing import Any, Literal, NamedTuple, Union, get_origin

from toolstate.states.errors import UsageError
from toolstate.tools.schema.annotations import schema_of

# A block is a line at the margin with the indented lines below it, or a NumPy title and its rule.
_BLOCK = re.compile(r"^.+\n(?:-{3,}[ \t]*\n)?(?:[ \t].*\n|\n)*", re.MULTILINE)
_GOOGLE_ARGUMENTS = re.compile(
    r"(Keyword |Other )?(Args|Arguments|Params|Parameters): *\n(?=\s+\S)"
)
_NUMPY_TITLE = re.compile(r"(.+)\n-{3,}\s*")
_NUMPY_ENTRY = re.compile(r"[*\w]+(, *[*\w]+)* *(\n| :)|.*\n[ \t]+\S")
_TYPES: dict[str, Any] = {
    **{kind.__name__: kind for kind in (str, int, float, bool, list, tuple, set, frozenset, dict)},
    "string": str,
    "integer": int,
    "number": float,
    "boolean": bool,
    "sequence": list,
    "mapping": dict,
    "none": None,
}


class Docstring(NamedTuple):
    description: str
    meanings: dict[str, str]
    types: dict[str, str]


def read_docstring(thing: Any, parameters: Collection[str]) -> Docstring:
    """The description is all the text but the entries on `parameters`, results and exceptions."""
    text = inspect.getdoc(thing) or ""
    if "\n" not in text and not text.startswith(":"):
        return Docstring(text, {}, {})
    from docstring_parser import parse

    prose, meanings, types = "", {}, {}
    entries: list[tuple[Any, str]] = []
    for style, block in _blocks(text):
        if style is None:
            prose += block
            continue
        prose = prose.rstrip() + "\n\n"
        # Sphinx's fields are parsed together, because a `:type` means nothing without its `:param`.
        if entries and style is entries[-1][0] and block[0] in ":@":
            block = entries.pop()[1] + block
        entries.append((style, block))
    for style, block in entries:
        for entry in parse("\n" + block, style).params:
            meaning = " ".join((entry.description or "").split())
            for name in map(str.strip, entry.arg_name.split(",")):  # NumPy allows "x, y : int".
                meanings[name], types[name] = meaning, entry.type_name or ""
                if meaning and name not in parameters:
                    prose = f"{prose.rstrip()}\n\n{name}: {meaning}"
    return Docstring(prose.strip(), meanings, types)


def _blocks(text: str) -> Iterator[tuple[Any, str]]:
    """Each block of a docstring, with its style if it is an entry, or with None if it is prose."""
    from docstring_parser import DocstringStyle as Style

    title, adjoins = "", False
    for block in _BLOCK.findall(text + "\n"):
        if heading := _NUMPY_TITLE.fullmatch(block):
            title, adjoins = f"{heading[1].strip()}\n{'-' * len(heading[1].strip())}\n", True
            if _is_entry(f"{title}x\n", Style.NUMPYDOC):
                continue
            title = ""
        elif title and (adjoins or _NUMPY_ENTRY.match(block)):
            adjoins = not block.endswith("\n\n")
            yield Style.NUMPYDOC, title + block
            continue
        if arguments := _GOOGLE_ARGUMENTS.match(block):
            for inner in _BLOCK.findall(textwrap.dedent(block[arguments.end() :])):
                entry = "Args:\n" + textwrap.indent(inner, "    ")
                yield (Style.GOOGLE, entry) if _is_entry(entry, Style.GOOGLE) else (None, inner)
            continue
        style = {":": Style.REST, "@": Style.EPYDOC}.get(block[0], Style.GOOGLE)
        yield (style if _is_entry(block, style) else None), block


def _is_entry(block: str, style: Any) -> bool:
    import docstring_parser as parser

    try:
        parsed = parser.parse("\n" + block, style)
    except parser.ParseError:
        return False
    kinds = parser.DocstringParam | parser.DocstringReturns | parser.DocstringRaises
    return not parsed.description and all(isinstance(entry, kinds) for entry in parsed.meta)


def documented_type(text: str, scope: Mapping[str, Any], *, or_none: bool = False) -> Any:
    """The type that a docstring spells, with Any for whatever is not understood."""
    text = re.sub(r",? *\(?\b(optional|default)\b(?!\[).*|:\w+:|[`~]", "", text, flags=re.DOTALL)
    members = [_phrase(part, scope) for part in re.split(r",?\s+or\s+", text)]
    found = _union([*members, None] if or_none else members)
    try:
        schema_of(found)
    except UsageError:
        return Any
    return found


def _phrase(text: str, scope: Mapping[str, Any]) -> Any:
    """`int`, `list[int]`, `list of int` or `{"a", "b"}`. It is parsed, and never evaluated."""
    outer, _, inner = text.partition(" of ")
    with suppress(SyntaxError, ValueError, TypeError):
        found = _node(ast.parse(outer.strip(), mode="eval").body, scope)
        if inner and found in (list, set, frozenset, tuple):
            item = documented_type(inner, scope)
            return found[item, ...] if found is tuple else found[item]
        return found
    return Any


def _node(node: ast.expr, scope: Mapping[str, Any]) -> Any:
    match node:
        case ast.Constant(None):
            return None
        case ast.Name(name):
            return _TYPES.get(name.lower(), _if_type(scope.get(name)))
        case ast.Attribute(owner, name):
            return _if_type(getattr(_node(owner, scope), name, None))
        case ast.Set(items) | ast.Subscript(ast.Name("Literal"), ast.Tuple(items)):
            return Literal[*map(ast.literal_eval, items)]
        case ast.BinOp(left, ast.BitOr(), right):
            return _union([_node(left, scope), _node(right, scope)])
        case ast.Tuple(items) | ast.Subscript(ast.Name("Union"), ast.Tuple(items)):
            return _union([_node(item, scope) for item in items])
        case ast.Subscript(ast.Name("Optional"), item):
            return _union([_node(item, scope), None])
        case ast.Subscript(outer, inner):
            items = inner.elts if isinstance(inner, ast.Tuple) else [inner]
            args = [... if ast.unparse(item) == "..." else _node(item, scope) for item in items]
            return _node(outer, scope)[*args]
    return Any


def _if_type(found: Any) -> Any:
    return found if isinstance(found, type | ModuleType) or get_origin(found) else Any


def _union(members: list[Any]) -> Any:
    with suppress(TypeError):
        return Any if Any in members else Union[*members]
    return Any
