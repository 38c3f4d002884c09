"""Which writes guided mode takes an order to ask for."""

import pytest
from careless import Careless, calls_of

import toolstate as ts


@ts.tool(read_only=True)
def balance(account_id: str):
    """Get the balance of an account."""


def transfer(account_id: str, euros: int):
    """Transfer money out of an account."""


def close(account_id: str):
    """Close an account."""


TRANSFER = "transfer", {"account_id": "A-1", "euros": 50}
CLOSE = "close", {"account_id": "A-1"}


def made(prompt, model):
    return calls_of(ts.Engine(model, [balance, transfer, close], guided=True).run(prompt))


@pytest.mark.parametrize(
    ("wants", "answer", "runs"),
    [("move money", "same", True), ("move money", "different", False), ("paint", "same", False)],
)
def test_a_tool_that_the_request_does_not_name_must_be_what_it_wants(wants, answer, runs):
    model = Careless(TRANSFER, meant={"verb": "Shift", "wants": wants, "answer": answer})
    assert made("Shift 50 euros off A-1", model) == ([("transfer", "A-1", 50)] if runs else [])


def test_each_action_of_an_order_takes_its_own_tool():
    calls = made("Transfer 50 euros off A-1 and close it", Careless(TRANSFER, CLOSE))
    assert calls == [("transfer", "A-1", 50), ("close", "A-1")]


def test_a_detail_that_the_model_takes_for_an_action_adds_no_tool():
    starts = {"starts": ["Close A-1", "with its"]}
    model = Careless(CLOSE, TRANSFER, actions=starts, another="enough")
    assert made("Close A-1 with its 50 euros", model) == [("close", "A-1")]


@pytest.mark.parametrize(("second", "paid"), [("by wire", [50]), ("then 20", [50, 20])])
def test_a_second_payment_needs_an_amount_in_its_own_words(second, paid):
    class Redrafting(Careless):
        def send(self, request):
            euros = 20 if f"part: {second}" in request.messages[-1].text else 50
            self.calls = [("transfer", {"account_id": "A-1", "euros": euros}), CLOSE]
            return super().send(request)

    model = Redrafting(actions={"starts": ["Transfer", second]}, another="enough")
    calls = made(f"Transfer 50 euros off A-1 for room 20, {second}", model)
    assert [euros for _, _, euros in calls] == paid


def test_words_that_order_nothing_go_back_to_the_action_before_them():
    def remind(text: str, day: str):
        """Set a reminder.

        Args:
            day: As YYYY-MM-DD.
        """

    def date(text):
        day = "tomorrow" if "tomorrow" in text else "none"
        return {"when": day, "relation": "on", "day": day}

    call = "remind", {"text": "Rent", "day": ""}
    starts = {"starts": ["Remind me", "due tomorrow"]}
    model = Careless(call, CLOSE, actions=starts, another="enough", date=date)
    engine = ts.Engine(model, [balance, remind, close], system="It is 2031-03-13.", guided=True)
    run = engine.run("Remind me of 'Rent', due tomorrow")
    assert calls_of(run) == [("remind", "Rent", "2031-03-14")]
