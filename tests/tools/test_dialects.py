import pytest
from scripting import entry_of

import toolstate as ts

DRAFT_3 = "http://json-schema.org/draft-03/schema#"
DRAFT_4 = "http://json-schema.org/draft-04/schema#"
DRAFT_7 = "http://json-schema.org/draft-07/schema#"
NAME = {"$ref": "#/components/schemas/default"}
PAIR = {"type": "array", "items": [{"type": "string"}, {"type": "integer"}]}


def taking(schema, dialect=None):
    parameters = {
        "properties": {"x": schema},
        "required": ["x"],
        "components": {"schemas": {"default": {"type": "string", "minLength": 2}}},
    }
    return ts.Tool("f", "", parameters | ({"$schema": dialect} if dialect else {}), dict)


@pytest.mark.parametrize("dialect", [None, DRAFT_3, DRAFT_4, DRAFT_7])
@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        ({"type": "string", "nullable": True}, None, [1]),
        ({"type": "string", "x-nullable": True}, None, [1]),
        ({"type": "string", "nullable": False}, "a", None),
        ({"type": "string", "enum": ["a"], "nullable": True}, None, "b"),
        ({"allOf": [NAME], "nullable": True}, None, "a"),
        ({**NAME, "nullable": True}, None, "a"),
        ({"oneOf": [NAME, {"type": "boolean"}], "nullable": True}, None, "a"),
        ({"items": {"type": "integer", "nullable": True}}, [1, None], ["a"]),
        ({"minimum": 0, "exclusiveMinimum": True}, 0.5, 0),
        ({"maximum": 5, "exclusiveMaximum": True}, 4, 5),
        ({"maximum": 5, "exclusiveMaximum": False}, 5, 6),
        (PAIR, ["a", 1, None], ["a", "b"]),
        ({**PAIR, "additionalItems": False}, ["a", 1], ["a", 1, 2]),
        ({"items": [{"const": 1}, {"$ref": "#/properties/x/items/0"}]}, [1, 1], [1, 2]),
        ({"dependencies": {"card": ["cvc"]}}, {"card": 1, "cvc": 2}, {"card": 1}),
        ({"dependencies": {"type": {"required": ["a"]}}}, {"type": 1, "a": 2}, {"type": 1}),
        ({"properties": {"a": {"required": True}, "b": {"required": False}}}, {"a": 1}, {"b": 1}),
        ({"type": "file"}, "text", [1]),
        ({"type": "INTEGER"}, 1, "a"),
        ({"type": "any", "disallow": "string"}, 1, "a"),
        ({"divisibleBy": 5, "extends": {"minimum": 6}}, 10, 5),
        ({"$id": "#x", "type": "object", "example": {"$ref": "a.json"}}, {}, 1),
        ({"type": "integer", "examples": {"one": {"value": 1}}}, 1, "a"),
        ({"properties": {"nullable": {"type": "boolean"}}}, {"nullable": True}, {"nullable": 2}),
    ],
    ids=str,
)
def test_a_spelling_of_an_older_dialect_means_what_it_meant(schema, good, bad, dialect):
    tool = taking(schema, dialect)
    assert entry_of(tool, {"x": good}).result == {"x": good}
    assert entry_of(tool, {"x": bad}).error_type == "BadArguments"


def test_slips_are_mended_under_an_older_spelling_and_the_schema_is_kept_as_given():
    tool = taking({**PAIR, "nullable": True})
    assert entry_of(tool, {"x": [7, "8"]}).result == {"x": ["7", 8]}
    assert tool.parameters["properties"]["x"] == {**PAIR, "nullable": True}


def test_a_null_for_an_optional_nullable_parameter_reaches_the_tool():
    tool = ts.Tool("f", "", {"properties": {"x": {"type": "string", "nullable": True}}}, dict)
    assert entry_of(tool, {"x": None}).result == {"x": None}


@pytest.mark.parametrize(
    "link", [{"$recursiveRef": "#"}, {"$dynamicRef": "#node"}, {"$ref": "#"}], ids=str
)
def test_a_schema_may_refer_to_itself_as_any_draft_does(link):
    schema = {"$dynamicAnchor": "node", "properties": {"n": {"type": "integer"}, "next": link}}
    tool = ts.Tool("f", "", schema, dict)
    assert entry_of(tool, {"next": {"n": "1"}}).result == {"next": {"n": 1}}
    assert "next.n: must be of type integer" in entry_of(tool, {"next": {"n": "a"}}).error


@pytest.mark.parametrize("union", ["anyOf", "oneOf"])
@pytest.mark.parametrize(("leaf", "fits"), [("1", True), ("one", False)])
def test_a_deep_tree_of_unions_gets_its_verdict_whichever_key_tells_them_apart(union, leaf, fits):
    term = {"$ref": "#/$defs/term"}
    nodes = [{"type": "object", "properties": {"of": term}, "required": [key]} for key in "ab"]
    schema = {"properties": {"x": term}, "$defs": {"term": {union: [*nodes, {"type": "integer"}]}}}
    for _ in range(40):
        leaf = {"of": leaf, "b": {}}
    entry = entry_of(ts.Tool("f", "", schema, dict), {"x": leaf})
    assert entry.success == fits and "too deeply" not in (entry.error or "")
