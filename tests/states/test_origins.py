import pytest

import toolstate as ts
from toolstate.states.origins import Given, Joined, Reused, Source, origins, reused_in


def flows(results, arguments, prompt="Go.", **options):
    """Those of a call that is made once the model has seen each of `results`."""
    tools = [ts.Tool(name, "", {}, lambda value=value: value) for name, value in results.items()]
    tools.append(ts.Tool("use", "", {}, lambda **_: None, **options))
    script = [*([ts.call(name, {})] for name in results), [ts.call("use", arguments)], "Done."]
    return origins(ts.Engine(ts.Scripted(script), tools).run(prompt))[len(results)]


def copied(index, *path, rivals=()):
    return Reused(Source(index, path), True, rivals)


@pytest.mark.parametrize(
    ("result", "value", "flow"),
    [
        ({"items": [{"id": 1}]}, "$[0].result.items.0.id", Reused(Source(0, ("items", 0, "id")))),
        ({"0": "a"}, "$[0][0]", Reused(Source(0, ("0",)))),
        ({"id": "A-7"}, "A-7", copied(0, "id")),
        ({"total": 20.0}, 20, copied(0, "total")),
        ({"tags": ["a", "b"]}, ["a", "b"], copied(0, "tags")),
        ({"id": "A-7"}, ["A-7", "B"], [copied(0, "id"), Given("B")]),
        ({"id": "A-7"}, "Order A-7.", Joined(("Order ", copied(0, "id"), "."))),
        ({"id": 4}, "No. $[0].id", Joined(("No. ", Reused(Source(0, ("id",)))))),
        ({"day": 15}, "2026-08-15", Given("2026-08-15")),
        ({"id": 4}, "$$[0].id", Given("$[0].id")),
        ({"ok": True}, True, Given(True)),
        ({"x": True}, True, copied(0, "x")),
        ({"x": 1}, True, Given(True)),
        ({"page": 1}, 1, Given(1, rivals=(Source(0, ("page",)),))),
        (5, 5, copied(0)),
        ({"note": None}, None, Given(None)),
        ("Your code is K-9.", "K-9", Given("K-9", rivals=(Source(0),))),
    ],
)
def test_an_argument_is_traced_to_its_place_in_a_result(result, value, flow):
    assert flows({"look": result}, {"x": value}) == {"x": flow}


@pytest.mark.parametrize(
    ("prompt", "value", "said"),
    [
        ("Where is maya okafor's parcel?", "Maya Okafor", True),
        ("Pay $1,200.00 now.", 1200, True),
        ("请给张三退款", "张三", True),
        ("Ask Adam.", "Ada", False),
        ("On 2026-08-15.", 15, False),
    ],
)
def test_a_value_was_said_if_it_stands_whole_in_a_message(prompt, value, said):
    assert flows({}, {"x": value}, prompt) == {"x": Given(value, said)}


def test_the_users_word_outranks_a_result_that_holds_it_too():
    found = flows({"orders": ["A-1", "A-2"]}, {"id": "A-2"}, "Refund A-2.")
    assert found == {"id": Given("A-2", True, (Source(0, (1,)),))}


def test_of_two_sources_the_one_named_like_the_parameter_wins():
    results = {"find_customer": {"id": 7}, "latest_order": {"id": 7}}
    customer, order = Source(0, ("id",)), Source(1, ("id",))
    assert flows(results, {"customerId": 7, "order_id": 7}) == {
        "customerId": Reused(customer, True, (order,)),
        "order_id": Reused(order, True, (customer,)),
    }


def test_a_tool_without_references_gets_plain_text():
    assert flows({"look": [1]}, {"x": "$[0]"}, references=False) == {"x": Given("$[0]")}


def test_a_result_that_the_model_has_not_seen_is_no_source():
    look = ts.Tool("look", "", {}, lambda **_: "A-7")
    script = [[ts.call("look", {}), ts.call("look", {"x": "A-7"})], "Done."]
    assert not list(reused_in(origins(ts.Engine(ts.Scripted(script), [look]).run("Go."))[1]))
