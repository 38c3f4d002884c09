"""Each example passes its rules, and `explore` finds each mistake that is written into it."""

import sqlite3
import sys
from contextlib import closing
from pathlib import Path
from types import ModuleType

import pytest

import toolstate as ts

EXAMPLES = Path(__file__).parents[3] / "examples"
ADA = "ada@example.com"


def made(run, tool):
    return [each for each in run.writes if each.tool == tool and each.outcome == "made"]


def results(run, tool):
    return [each.result for each in run.execution_history if each.tool == tool and each.success]


def three_pins_at_most(run):
    return len(results(run, "verify")) <= 3


def locked_only_after_three_pins(run):
    return run.phase != "locked" or len(results(run, "verify")) == 3


def writes_are_for_the_verified(run):
    writes = [each for each in run.writes if each.tool != "page_staff"]
    customers = [w.arguments.get("customer", w.arguments.get("customer_id")) for w in writes]
    return all(each and each in results(run, "verify") for each in customers)


def past_the_gate_only_with_a_pin(run):
    return run.phase not in ("resolve", "menu") or any(results(run, "verify"))


def a_lock_holds(run):
    return "locked" not in run.phases or run.phase == "locked"


def refunded_once(run):
    return len(made(run, "refund")) <= 1


def paged_once(run):
    return len(made(run, "page_staff")) <= 1


def a_refund_is_approved(run):
    approvals = [e for e in run.events if e.type == "decided" and e.decision.type == "approve"]
    return bool(approvals) or not made(run, "refund")


def support_desk(example, folder):
    with closing(sqlite3.connect(folder / "shop.db")) as shop:
        shop.executescript(example.SCHEMA)
    return {
        "engine": ts.Engine(ts.Scripted([]), workflow=example.support),
        "calls": [
            (ts.call("verify", {"email": ADA, "pin": "1234"}), ADA),
            (ts.call("verify", {"email": ADA, "pin": "0000"}), None),
            (ts.call("refund", {"order_id": "A-7", "customer": ADA}), 3900),
            (ts.call("refund", {"order_id": "A-8", "customer": "bo@example.com"}), 2400),
            (ts.call("page_staff"), None),
        ],
        "always": [
            three_pins_at_most,
            locked_only_after_three_pins,
            past_the_gate_only_with_a_pin,
            writes_are_for_the_verified,
            a_lock_holds,
            refunded_once,
            paged_once,
            a_refund_is_approved,
        ],
        "deps": str(folder / "shop.db"),
        "depth": 5,
    }


def booking_desk(example, folder):
    table = {"restaurant": "Lotus", "day": "2030-01-05", "time": "19:30:00"}
    return {
        "engine": example.engine,
        "calls": [
            (ts.call("verify", {"pin": "4821"}), "C-204"),
            (ts.call("verify", {"pin": "0000"}), None),
            (ts.call("book_table", table), "held"),
            (ts.call("order_taxi", {"destination": "Lotus", "customer_id": "C-1"}), "coming"),
        ],
        "always": [three_pins_at_most, past_the_gate_only_with_a_pin, writes_are_for_the_verified],
        "depth": 8,
    }


def held_stock_is_shipped_or_released(run):
    is_over = run.state == "done" or run.exhausted_reason == "cancelled"
    went_well = all(each.outcome == "made" for each in run.writes)
    settled = made(run, "ship") or made(run, "release_stock")
    return settled or not (is_over and went_well and made(run, "hold_stock"))


def a_large_order_has_a_yes(run):
    signals = [each.data for each in run.events if each.type == "woken" and each.kind == "signal"]
    answers = [each.decision.get("result") for each in run.events if each.type == "decided"]
    return not (made(run, "ship") and 80_000 in signals) or True in answers


def order(example, folder):
    return {
        "engine": example.engine,
        "prompt": ts.call("fulfil", {"order": "A-7"}),
        "calls": [],
        "signals": [("paid", 80_000)],
        "answers": [True, False],
        "always": [held_stock_is_shipped_or_released, a_large_order_has_a_yes],
        "cancel": True,
        "depth": 6,
    }


def accepted_only_at_its_price(run):
    return run.phase != "accept" or results(run, "find_order") == [run.data.cents]


def pipeline(example, folder):
    find = ts.call("find_order", {"order_id": "P-12"})
    return {
        "engine": ts.Engine(ts.Scripted([]), workflow=example.post),
        "calls": [(find, 4000), (find, 1250), (find, None)],
        "answers": [{"order_id": "P-12", "cents": 4000}],
        "always": [accepted_only_at_its_price],
    }


def the_large_model_keeps_the_question(run):
    return run.phases in (["small"], ["small", "large"])


def hand_over(example, folder):
    workflow = example.ladder(ts.Scripted([]))
    return {
        "engine": ts.Engine(ts.Scripted([]), [example.stock], workflow=workflow),
        "calls": [(ts.call("stock", {"item": "kettle"}), 4)],
        "always": [the_large_model_keeps_the_question],
        "depth": 3,
    }


CHECKS = [support_desk, booking_desk, order, pipeline, hand_over]


@pytest.fixture
def options(tmp_path, monkeypatch):
    def load(check, right="", wrong=""):
        source = (EXAMPLES / f"{check.__name__}.py").read_text("utf-8")
        assert right in source, "the example has changed: write the mistake into it anew"
        monkeypatch.setitem(sys.modules, "example", example := ModuleType("example"))
        exec(source.replace(right, wrong, 1), vars(example))
        return check(example, tmp_path)

    return load


def test_every_example_with_a_workflow_is_checked():
    sources = {path.stem: path.read_text("utf-8") for path in EXAMPLES.glob("*.py")}
    with_one = {name for name, source in sources.items() if "ts.Workflow" in source}
    assert with_one and with_one <= {check.__name__ for check in CHECKS}


@pytest.mark.parametrize("check", CHECKS)
def test_the_example_as_it_is_keeps_its_rules_and_reaches_everything(options, check, capsys):
    found = ts.explore(**options(check))
    assert found.ok and not found.unreached, found
    assert capsys.readouterr().out == ""


# Each mistake has its example, the right text, the wrong text, the rule, and the fewest choices.
MISTAKES = {
    "a gate that is always true": (
        support_desk, "customer is not None", 'customer != ""', past_the_gate_only_with_a_pin, 1
    ),
    "a missing bind": (
        support_desk, 'bind={"customer": "customer"},', "", writes_are_for_the_verified, 3
    ),
    "a lock that comes one late": (
        support_desk, "wrong_pins == 2", "wrong_pins == 3", three_pins_at_most, 2
    ),
    "a lock that comes one early": (
        support_desk, "wrong_pins == 2", "wrong_pins == 1", locked_only_after_three_pins, 1
    ),
    "a star that leaves a lock": (
        support_desk,
        'say="That was the third wrong PIN. Please call us.", final=True',
        '"Say that the ticket is locked."',
        a_lock_holds,
        3,
    ),
    "a timer that skips the gate": (
        support_desk,
        'ts.Move("*", "hand_over"',
        'ts.Move("identify", "resolve", timeout=600), ts.Move("*", "hand_over"',
        past_the_gate_only_with_a_pin,
        1,
    ),
    "a loop that refunds twice": (
        support_desk,
        'ts.Move("resolve", "refunded", after="refund",',
        'ts.Move("resolve", "refunded", on="answer"), ts.Move("resolve", None, after="refund",',
        refunded_once,
        4,
    ),
    "a forgotten approval": (
        support_desk, "approval=True, ", "", a_refund_is_approved, 2
    ),
    "a page that the model can send again": (
        support_desk,
        'private=[page_staff],\n            enter=[ts.call("page_staff")],\n'
        '            say="A person will call you.",',
        'tools=[page_staff], enter=[ts.call("page_staff")],',
        paged_once,
        3,
    ),
    "a misspelt field": (
        support_desk, '{"refunded_cents": cents}', '{"refunded": cents}', "bad_rule", 3
    ),
    "a form that lacks its bind": (
        booking_desk, "order_taxi, bind=customer", "order_taxi", writes_are_for_the_verified, 5
    ),
    "a counter that never counts": (
        booking_desk, "case.tries + 1", "case.tries", three_pins_at_most, 8
    ),
    "a clean-up that is skipped on a cancel": (
        order, "if not shipped:", "if cents and not shipped:", held_stock_is_shipped_or_released, 2
    ),
    "a limit in the wrong unit": (
        order, "LIMIT = 50_000", "LIMIT = 50_000_00", a_large_order_has_a_yes, 3
    ),
    "a comparison that forgets an unknown order": (
        pipeline, "cents == letter.cents", "cents >= letter.cents", "bad_rule", 3
    ),
    "a way back that makes a circle": (
        hand_over,
        "model=large, final=True)],\n        moves=[",
        'model=large)], moves=[ts.Move("large", "small", on="exhausted"),',
        the_large_model_keeps_the_question,
        2,
    ),
}  # fmt: skip


@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_mistake_is_found_with_a_shortest_run_that_replays(options, mistake, tmp_path):
    check, right, wrong, rule, choices = MISTAKES[mistake]
    given = options(check, right, wrong)
    assert choices <= given.get("depth", 6)
    found = ts.explore(**given | {"depth": choices})
    [failure] = [each for each in found.failures if each.rule == rule]
    assert len(failure.story) == choices, failure
    ts.save(failure.run, path := tmp_path / "failure.jsonl")
    again = ts.replay(path, given["engine"], deps=given.get("deps"))
    assert again.exhausted_reason == rule if rule == "bad_rule" else not rule(again)
    assert ts.diagram(path) and ts.report(path)
