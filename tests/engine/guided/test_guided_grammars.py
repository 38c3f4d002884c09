"""No question depends on the order of its grammar's keys, which a server may sort."""

import json
from typing import TypedDict

import pytest
from careless import Careless, question_of

import toolstate as ts
from toolstate.engine.guided.questions import _wordings, question


class Size(TypedDict):
    width: int
    height: int


def pack(weight: int, size: Size, fragile: bool, note: str = "", label: str = ""):
    """Pack a parcel."""


@ts.tool(read_only=True)
def search_slots(host: str = "", time_from: str = "", time_to: str = ""):
    """Search the slots.

    Args:
        time_from: As YYYY-MM-DD HH:MM.
        time_to: As YYYY-MM-DD HH:MM.
    """
    return [{"slot_id": f"S-{n}", "host": "ida@example.com"} for n in (1, 2)]


def book(start: str, length: int):
    """Book a slot.

    Args:
        start: As YYYY-MM-DD HH:MM.
    """


def move(slot_id: str, day: str):
    """Move a slot."""


def thank(to: str):
    """Thank someone."""


def examples_of(name):
    return [json.loads(each.text) for each in question(name, "", {}).messages[2::2]]


def objects_in(data):
    if isinstance(data, dict):
        yield data
    if isinstance(data, dict | list):
        for each in data.values() if isinstance(data, dict) else data:
            yield from objects_in(each)


def can_be_written(answer, grammar):
    """Whether the grammar has the answer's keys, in their order."""
    if "anyOf" in grammar:
        return any(can_be_written(answer, each) for each in grammar["anyOf"])
    if isinstance(answer, list):
        return all(can_be_written(each, grammar["items"]) for each in answer)
    if not isinstance(answer, dict):
        return True
    fields = grammar["properties"]
    inner = [key for key in answer if not key.endswith("arguments")]  # Those are of other tools.
    return list(answer) == list(fields) and all(can_be_written(answer[k], fields[k]) for k in inner)


@pytest.fixture(scope="module")
def grammars():
    """The grammars of each question, from requests that lead to all kinds of question."""
    condition = {"order": "if", "word": "If", "condition": "If tea grew", "otherwise": ""}
    tomorrow = {"when": "tomorrow", "relation": "on", "day": "tomorrow"}
    hours = {"opens": "09:00", "closes": "13:00"}
    booking, thanks = ("book", {"start": "", "length": 30}), ("thank", {"to": "a top host"})
    moving = "move", {"slot_id": "Ida", "day": "2031-03-14"}
    parcel = "pack", {"weight": 2, "size": {"width": 3, "height": 4}, "fragile": True}
    scenes = {
        "If tea grew, book a slot for then.": Careless(condition=condition),
        "Book 30 minutes tomorrow.": Careless(booking, date=tomorrow, free="yes", hours=hours),
        "Greet the top host and reserve.": Careless(thanks, booking),
        "Move Ida's slot.": Careless(moving, select={"person": "Ida"}),
        "Pack 2 kg in 3 by 4.": Careless(parcel),
        "Pack it.": Careless(parcel),
    }
    found = {}
    for prompt, model in scenes.items():
        tools = [pack] if "Pack" in prompt else [search_slots, book, move, thank]
        ts.Engine(model, tools, guided=True).run(prompt)
        for request in filter(question_of, model.requests):
            found.setdefault(question_of(request), []).append(request.format)
    return found


@pytest.mark.parametrize("name", _wordings())
def test_a_question_and_its_examples_are_the_same_once_their_keys_are_sorted(name, grammars):
    examples = examples_of(name)
    assert json.dumps(examples) == json.dumps(examples, sort_keys=True)
    if any(len(each) > 1 for each in objects_in(examples)) or not examples:
        assert name in grammars, "add a scene that leads to this question"
    for grammar in grammars.get(name, ()):
        fields = [list(each["properties"]) for each in objects_in(grammar) if "properties" in each]
        assert fields == [sorted(each) for each in fields]
        assert all(can_be_written(each, grammar) for each in examples)


def test_the_model_is_shown_the_parameters_in_the_order_in_which_it_must_write_them():
    model = Careless()
    ts.Engine(model, [pack], guided=True).run("Pack it.")
    asked = next(each for each in model.requests if question_of(each) == "call").messages[-1].text
    shown = [line.split(":")[0].strip() for line in asked.splitlines() if line.startswith("  ")]
    assert shown == ["fragile", "size", "weight", "label?", "note?"]
