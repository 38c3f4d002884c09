"""Guided mode writes what the user asked for, whole, or else it says what it left out."""

from typing import Literal

import pytest
from careless import Careless, calls_of

import toolstate as ts


@ts.tool(read_only=True)
def opening_hours():
    """Get the opening hours."""
    return "9 to 5"


def cancel(order_id: str):
    """Cancel an order."""
    if order_id == "X-0":
        raise ValueError("it has been sent")


def refund(order_id: str):
    """Refund an order."""


def transfer(dollars: float, account: int):
    """Transfer money to an account."""


def freeze(account_ids: list[int]):
    """Freeze accounts."""


def ship(order_id: str, note: str = "", speed: Literal["slow", "fast"] = "slow", ring: bool = True):
    """Ship an order."""


def remind(title: str, day: str):
    """Set a reminder.

    Args:
        day: As YYYY-MM-DD.
    """


def wake(moment: str):
    """Set an alarm.

    Args:
        moment: As YYYY-MM-DD HH:MM.
    """


def label(title: str, time: str):
    """Label a time."""


def pay(payee: str, euros: float, method: Literal["card", "cash"]):
    """Pay someone."""


def settle(euros: float, method: str):
    """Settle the bill.

    Args:
        method: One of "card", "cash".
    """


def order_taxi(destination: str, size: Literal["small", "large"], people: int):
    """Order a taxi."""


def reserve(minutes: int):
    """Reserve the hall."""


def post(postcode: str):
    """Post the parcel."""


WRITES = [cancel, refund, transfer, freeze, ship, remind, wake, label, pay, settle, order_taxi]
TOOLS = [opening_hours, *WRITES, reserve, post]


def outcome(prompt, *calls, tools=TOOLS, **answers):
    """The writes that were made, and the answer."""
    model = Careless(*calls, **answers)
    run = ts.Engine(model, tools, system="It is 2031-03-13.", guided=True).run(prompt)
    reads = [each.name for each in tools if getattr(each, "read_only", False)]
    return [each for each in calls_of(run) if each[0] not in reads], run.final_result


def cancelling(*orders):
    return [("cancel", {"order_id": each}) for each in orders]


@pytest.mark.parametrize("count", [3, 12])
def test_a_short_request_may_name_many_records(count):
    orders = [f"A-{n + 1}" for n in range(count)]
    made, _ = outcome(f"Please cancel orders {', '.join(orders)}.", *cancelling(*orders))
    assert made == [("cancel", each) for each in orders]


def test_more_calls_than_can_be_drafted_are_refused_together():
    orders = [f"A-{n + 1}" for n in range(14)]
    made, answer = outcome(f"Cancel orders {', '.join(orders)}.", *cancelling(*orders))
    assert (made, "more than 12 calls" in answer) == ([], True)


@pytest.mark.parametrize("tools", [TOOLS, [cancel]])
@pytest.mark.parametrize("orders", [["A-8", "A-9", "A-10"], ["101", "102", "103"]])
def test_a_record_that_the_model_passes_over_is_reported(orders, tools):
    prompt = "Cancel orders {}, {} and {}.".format(*orders)
    made, answer = outcome(prompt, *cancelling(*orders[:2]), tools=tools)
    assert len(made) == 2
    assert answer.endswith(f"I did nothing with {orders[2]}.")


@pytest.mark.parametrize(
    ("prompt", "chosen"),
    [("Cancel and refund A-1.", 1), ("Cancel and refund A-1.", 2), ("Cancel and repay A-1.", 2)],
)
def test_a_second_tool_that_is_not_run_is_reported(prompt, chosen):
    calls = [(name, {"order_id": "A-1"}) for name in ("cancel", "refund")][:chosen]
    made, answer = outcome(prompt, *calls, actions={"starts": ["Cancel"]})
    assert (made, "I did not run refund" in answer) == ([("cancel", "A-1")], True)


def test_the_writes_after_one_that_failed_are_reported():
    calls = [(name, {"order_id": "X-0"}) for name in ("cancel", "refund")]
    made, answer = outcome("Cancel X-0, then refund it.", *calls)
    assert (made, "I did not run refund" in answer) == ([("cancel", "X-0")], True)


def test_an_option_that_the_user_turns_off_is_passed():
    call = "ship", {"order_id": "A-1", "ring": False}
    made, _ = outcome("Ship A-1, and do not ring.", call, stated="yes")
    assert made == [("ship", "A-1", False)]


@pytest.mark.parametrize(("given", "slot"), [("with 'Fragile' on it", "note"), ("fast", "speed")])
def test_a_write_does_not_run_without_an_optional_value_that_the_user_gave(given, slot):
    prompt, call = f"Ship A-1 {given}.", ("ship", {"order_id": "A-1"})
    made, answer = outcome(prompt, call, slot=lambda text: "order_id" if "A-1\n" in text else slot)
    assert (made, f"whether {slot} is to be" in answer) == ([], True)
    assert outcome(prompt, call, slot="none")[0] == [("ship", "A-1")]


@pytest.mark.parametrize(
    ("drafted", "words", "number"),
    [
        ({"dollars": 2000}, "20 dollars", "2000"),
        ({"dollars": 2000}, "dollars", "2000"),
        ({"dollars": 1200}, "20", "1200"),
        ({"account": 12354}, "account 12345", "12354"),
        ({"account": 12354}, "account", "12354"),
    ],
)
def test_a_number_in_digits_is_written_as_it_stands_or_not_at_all(drafted, words, number):
    call = "transfer", {"dollars": 20, "account": 12345} | drafted
    answer = {"words": words, "number": number}
    assert outcome("Transfer 20 dollars to account 12345", call, number=answer)[0] == []


@pytest.mark.parametrize(
    ("prompt", "call", "made"),
    [
        ("Post it to 01234.", ("post", {"postcode": "1234"}), ("post", "01234")),
        (
            "Transfer 20 to 12345678901234567890.",
            ("transfer", {"dollars": 20, "account": 12345678901234567809}),
            ("transfer", 20, 12345678901234567890),
        ),
    ],
)
def test_a_number_keeps_every_digit_that_the_user_gave(prompt, call, made):
    assert outcome(prompt, call)[0] == [made]


@pytest.mark.parametrize(("minutes", "made"), [(90, [("reserve", 90)]), (150, [])])
def test_code_checks_a_length_of_time_that_the_model_converts(minutes, made):
    call, number = ("reserve", {"minutes": minutes}), {"words": "1.5 hours", "number": str(minutes)}
    assert outcome("Reserve the hall for 1.5 hours.", call, number=number)[0] == made


@pytest.mark.parametrize(("second", "made"), [(12, [("freeze", [11, 12])]), (13, [])])
def test_a_list_of_ids_takes_none_that_the_model_made_up(second, made):
    call, number = ("freeze", {"account_ids": [11, second]}), {"words": "Freeze", "number": "13"}
    assert outcome("Freeze accounts 11 and 12.", call, number=number)[0] == made


TAXI = {"size": "large", "people": 2}
TWO = {"number": {"words": "two", "number": "2"}}


@pytest.mark.parametrize(
    ("prompt", "call", "answers", "missing"),
    [
        (
            "Set a reminder called Pick up parcel",
            ("remind", {"title": "Pick up parcel", "day": "2031-03-14"}),
            {"date": {"when": "Pick up parcel", "relation": "on", "day": "tomorrow"}},
            "day",
        ),
        (
            "Label it 'Pick up parcel'",
            ("label", {"title": "Pick up parcel", "time": "Pick up parcel"}),
            {"example": lambda text: "10:00" if "typical time" in text else "words"},
            "time",
        ),
        (
            "Wake me tomorrow",
            ("wake", {"moment": "2031-03-14 12:00"}),
            {"date": {"when": "tomorrow", "relation": "on", "day": "tomorrow at 12:00"}},
            "moment",
        ),
        (
            "Pay the landlord 20 euros",
            ("pay", {"payee": "landlord", "euros": 20, "method": "card"}),
            {},
            "method (card, cash)",
        ),
        (
            "Pay the landlord 20 euros",
            ("pay", {"payee": "landlord", "euros": 20, "method": "card"}),
            {"option": {"words": "landlord", "answer": "card"}},
            "method",
        ),
        ("Settle 20 euros", ("settle", {"euros": 20, "method": "card"}), {}, "method"),
        ("A large taxi for two", ("order_taxi", TAXI | {"destination": "two"}), TWO, "destination"),
        (
            "A large taxi for two",
            ("order_taxi", TAXI | {"destination": "taxi"}),
            TWO,
            "destination",
        ),
        (
            "Pay my contact 20 euros in cash",
            ("pay", {"payee": "User's contact", "euros": 20, "method": "cash"}),
            {},
            "payee",
        ),
    ],
)
def test_a_required_value_that_the_user_never_gave_is_asked_for(prompt, call, answers, missing):
    made, answer = outcome(prompt, call, **answers)
    assert (made, missing in answer) == ([], True)


@pytest.mark.parametrize("returned", ["9 to 5", {"time": "09:00"}])
def test_a_value_that_was_not_given_is_not_taken_from_a_lookup_that_nothing_asked_for(returned):
    tools = [ts.tool(lambda: returned, name="opening", read_only=True), label]
    call = "label", {"title": "Rent", "time": "10:00"}
    made, answer = outcome("Label it Rent", call, tools=tools)
    assert (made, "a value for time" in answer) == ([], True)


def test_a_bare_number_from_a_lookup_of_something_else_is_no_amount():
    tools = [ts.tool(lambda: 5000, name="balance", read_only=True), transfer]
    call = "transfer", {"dollars": "the rent", "account": 12345}
    assert outcome("Transfer the rent to 12345", call, tools=tools)[0] == []


def test_each_value_may_have_the_same_word_if_the_user_said_it_twice():
    call = "order_taxi", TAXI | {"destination": "Two"}
    made, _ = outcome("A large taxi for two to Two", call, **TWO)
    assert made == [("order_taxi", "two", "large", 2)]


def test_one_phrase_may_give_two_days_or_a_day_and_its_time():
    def lodge(arrival: str, departure: str, time: str):
        """Lodge a guest.

        Args:
            arrival: As YYYY-MM-DD.
            departure: As YYYY-MM-DD.
        """

    def date(text):
        day = "Monday at 15:00" if text.endswith("arrival") else "Tuesday"
        when = "Monday at 15:00 to Tuesday" if text.endswith("arrival") else "to Tuesday"
        return {"when": when, "relation": "on", "day": day}

    call = "lodge", {"arrival": "", "departure": "", "time": "15:00"}
    made, _ = outcome("Lodge me Monday at 15:00 to Tuesday", call, tools=[lodge], date=date)
    assert made == [("lodge", "2031-03-17", "2031-03-18", "15:00")]


def test_a_choice_may_be_given_in_other_words():
    call = "pay", {"payee": "Ida", "euros": 20, "method": "cash"}
    made, _ = outcome(
        "Pay Ida 20 euros in coins", call, option={"words": "coins", "answer": "cash"}
    )
    assert made == [("pay", "Ida", 20, "cash")]


@pytest.mark.parametrize(("count", "made"), [(600, [("cancel", "A-600")]), (6000, [])])
def test_the_last_of_a_list_is_taken_only_if_the_whole_list_was_read(count, made):
    @ts.tool(read_only=True)
    def list_orders():
        """List the orders, each with its 'order_id'."""
        return [{"order_id": f"A-{n + 1}", "placed": f"{1000 + n}-01-01"} for n in range(count)]

    call, tools = ("cancel", {"order_id": "last order"}), [list_orders, cancel]
    written, answer = outcome("Cancel the last order", call, tools=tools, select={"which": "last"})
    assert written == made
    assert made or "list_orders returned more than 10,000 values" in answer


def test_no_write_rests_on_a_message_whose_middle_was_not_read():
    filler = "Thank you. " * 500
    made, answer = outcome(f"Cancel A-1. {filler} No, keep it. {filler}", *cancelling("A-1"))
    assert (made, "longer than 8,000 characters" in answer) == ([], True)


def test_no_write_is_made_of_an_order_with_more_actions_than_are_read():
    calls = [(name, {"order_id": "A-1"}) for name in ("cancel", "refund")]
    made, answer = outcome(" and ".join(["cancel A-1", "refund A-1"] * 4), *calls)
    assert (made, "more than 5 actions" in answer) == ([], True)
