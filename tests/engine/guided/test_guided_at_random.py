"""Guided mode with a model that obeys each grammar and is otherwise random."""

import json
import random
import re
from typing import Annotated

import pytest
from believer import approved

import toolstate as ts

BillId = Annotated[str, ts.Id("bill")]
MADE_UP = ["X-999", "999", "eve@example.org", "Eve Stone", "2020-02-02", "$[0].id", "", "unknown"]
PATTERNED = [
    "none",
    "unknown",
    "tomorrow",
    "since May 4",
    "on last week",
    "past",
    "9:30",
    "2 hours",
]
PROMPTS = [
    "Pay 20 to Ida Moss.",
    "Pay 5.50 into W-1 and mail tom@example.com 'Paid'.",
    "Cancel all of Ida Moss's open bills since May 4, except B-2.",
    "If Tom Webb owes more than 10, cancel his last bill, otherwise mail him.",
    "Storniere die nächste Rechnung von Ida Moss.",
    "What does Ida Moss owe?",
]
SPANS = re.compile(r"Ida Moss|Tom Webb|\S+[-@][\w.]*\w|\d+|'\w+'|open|last")
PEOPLE = {"Ida Moss": ("W-1", "ida@example.com"), "Tom Webb": ("W-2", "tom@example.com")}


class Random(ts.Model):
    name = "random"

    def __init__(self, seed):
        self.chance, self.words = random.Random(seed), []
        self.habit = seed % 5  # its leaning to the first option, without which few runs write

    def send(self, request):
        return ts.Reply(json.dumps(self.value(request.format)) if request.format else "Done.")

    def value(self, grammar):
        pick = self.chance.choice
        if options := grammar.get("enum"):
            return pick([*options[:1] * self.habit, pick(options)])
        if options := grammar.get("anyOf"):
            return self.value(pick([*options[:1] * self.habit, pick(options)]))
        kinds = grammar["type"]
        match pick([kinds[0], *kinds]) if isinstance(kinds, list) else kinds:
            case "null":
                return None
            case "object":
                return {name: self.value(each) for name, each in grammar["properties"].items()}
            case "array":
                size = self.chance.randint(grammar.get("minItems", 0), grammar.get("maxItems", 2))
                return [self.value(grammar["items"]) for _ in range(size)]
            case "string" if "pattern" in grammar:
                return pick([each for each in PATTERNED if re.match(grammar["pattern"], each)])
            case "string":
                text = pick([pick(MADE_UP), pick(self.words), pick(self.words), pick(self.words)])
                return text[: grammar.get("maxLength")]
        return pick([20, 20, 5.5, 999])


@ts.tool(read_only=True)
def find_person(name: str):
    """Find a person's wallet id and email."""
    return dict(zip(["wallet_id", "email"], PEOPLE[name], strict=True))


@ts.tool(read_only=True)
def list_bills(wallet_id: Annotated[str, ts.Id("wallet")]):
    """List the bills of a wallet."""
    numbers = {"W-1": [1, 2], "W-2": [3]}[wallet_id]
    return [{"bill_id": f"B-{n}", "owed": 9 * n, "due": f"2031-05-0{n}"} for n in numbers]


def pay(wallet_id: Annotated[str, ts.Id("wallet")], amount: float):
    """Pay into a wallet."""


def cancel(bill_ids: list[BillId]):
    """Cancel bills.

    Args:
        bill_ids: The id of each bill.
    """


def void(bill_id: BillId):
    """Void a bill."""


def mail(to: str, text: str):
    """Send an email to an address."""


def ids_of(result):
    """An address counts as an id."""
    values = [v for name, v in result.arguments.items() if "_id" in name or "@" in str(v)]
    return [each for value in values for each in (value if isinstance(value, list) else [value])]


@pytest.mark.parametrize("batch", range(4))
def test_no_write_takes_an_id_from_nowhere_and_every_run_ends(batch):
    checked = 0
    for seed in range(100 * batch, 100 * batch + 100):
        model, run, known = Random(seed), None, ""
        engine = ts.Engine(model, [find_person, list_bills, pay, cancel, void, mail], guided=True)
        for prompt in model.chance.sample(PROMPTS, 2):
            model.words, known = SPANS.findall(prompt), f"{known} {prompt}"
            before = len(run.execution_history) if run else 0
            run = engine.resume(run, prompt) if run else engine.run(prompt)
            assert run.pending or run.state == "done", seed
            run = approved(engine, run)
            for result in run.execution_history[before:]:
                if result.tool in ("find_person", "list_bills"):
                    known += json.dumps(result.result)
                    continue
                for each in ids_of(result):
                    assert json.dumps(each) in known or each in SPANS.findall(known), (seed, result)
                    checked += 1
    assert checked >= 5
