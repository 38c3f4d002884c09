"""Guided mode writes what the user asked for, whole, or else it says what it left out."""

from dataclasses import dataclass
from datetime import date, datetime
from typing import Annotated, Literal

import pytest
from believer import Believer, approved, writes_of

import toolstate as ts

OrderId = Annotated[str, ts.Id("order")]
ORDERS = [
    {"order_id": "A-1", "name": "Lamp", "stage": "Packed", "placed": "2031-03-01"},
    {"order_id": "A-2", "name": "Desk", "stage": "Sent", "placed": "2031-03-02"},
    {"order_id": "A-3", "name": "Sofa", "stage": "Sent", "placed": "2031-03-11"},
]


@ts.tool(read_only=True)
def search_orders(name: str = "", stage: str = ""):
    """Search the orders, each with its "order_id"."""
    found = [each for each in ORDERS if name.lower() in each["name"].lower()]
    return [each for each in found if stage.lower() in each["stage"].lower()]


def cancel(order_id: OrderId):
    """Cancel an order."""


def refund(order_id: OrderId):
    """Refund an order."""


def edit(order_id: OrderId, column: Literal["name", "stage"], value: str):
    """Edit an order."""


def transfer(dollars: float, account: int):
    """Transfer money to an account."""


def freeze(accounts: list[int]):
    """Freeze accounts."""


def ship(order_id: OrderId, note: str = "", ring: bool = True):
    """Ship an order."""


def remind(title: str, day: date):
    """Remind the user."""


def pay(payee: str, euros: float, method: Literal["card", "cash"]):
    """Pay someone."""


def reserve(length: int):
    """Reserve the hall."""


def post(postcode: str):
    """Post the parcel."""


def pack(size: dict[str, int]):
    """Pack a parcel."""


TOOLS = [
    search_orders,
    cancel,
    refund,
    edit,
    transfer,
    freeze,
    ship,
    remind,
    pay,
    reserve,
    post,
    pack,
]


def engine_of(tool, *calls, beliefs=(), tools=TOOLS, **more):
    model = Believer(tool, *beliefs, calls=calls or [{}], **more)
    return ts.Engine(model, tools, system="It is 2031-03-13.", guided=True)


def run_of(prompt, *calls, **more):
    return engine_of(prompt.split()[0].lower(), *calls, **more).run(prompt)


def orders(*ids):
    return [{"order_id": each} for each in ids]


@pytest.mark.parametrize("count", [3, 12])
def test_a_short_request_may_name_many_records(count):
    ids = [f"A-{n + 1}" for n in range(count)]
    run = run_of(f"Cancel orders {', '.join(ids)}.", *orders(*ids))
    assert writes_of(run) == [("cancel", each) for each in ids]


def test_more_calls_than_can_be_drafted_are_refused_together():
    ids = [f"A-{n + 1}" for n in range(14)]
    run = run_of(f"Cancel orders {', '.join(ids)}.", *orders(*ids))
    assert (run.writes, "more than 12 calls" in run.final_result) == ([], True)


def test_a_call_that_only_pads_the_list_is_dropped():
    calls = [{"payee": each, "euros": "5", "method": "cash"} for each in ("Ida", "Tom", "lunch")]
    run = run_of("Pay Ida and Tom 5 in cash for the lunch", *calls)
    assert writes_of(run) == [("pay", "Ida", 5, "cash"), ("pay", "Tom", 5, "cash")]


@pytest.mark.parametrize(
    ("prompt", "calls", "doubt"),
    [
        ("Cancel A-8, A-9 and A-10.", orders("A-8", "A-9"), "I have made no use of A-10."),
        ("Ship A-1 with 'Fragile' on it.", orders("A-1"), "I have made no use of Fragile."),
        ("Cancel A-1 if it costs over 100.", orders("A-1"), "I have made no use of 100."),
        ("Cancel and refund A-1.", orders("A-1"), "I have not run refund"),
    ],
)
def test_a_plan_that_passes_something_over_waits_for_approval_and_says_so(prompt, calls, doubt):
    engine = engine_of(prompt.split()[0].lower(), *calls)
    run = engine.run(prompt)
    assert not run.writes and all(doubt in each.note for each in run.pending)
    run = approved(engine, run)
    assert len(run.writes) == len(calls) and doubt in run.final_result


@pytest.mark.parametrize(
    ("prompt", "call", "made"),
    [
        ("Post it to 01234.", {"postcode": "01234"}, ("post", "01234")),
        (
            "Transfer 20 to 12345678901234567890.",
            {"dollars": "20", "account": "12345678901234567890"},
            ("transfer", 20, 12345678901234567890),
        ),
        ("Freeze accounts 11 and 12.", {"accounts": ["11", "12"]}, ("freeze", [11, 12])),
        ("Pack it 3 by 4.", {"size": {"a": 3, "b": 4}}, ("pack", {"a": 3, "b": 4})),
        ("Ship A-1, and do not ring.", {"order_id": "A-1"}, ("ship", "A-1", False)),
    ],
)
def test_a_value_is_written_as_the_user_gave_it(prompt, call, made):
    assert writes_of(run_of(prompt, call, beliefs=["no"])) == [made]


@pytest.mark.parametrize(
    ("prompt", "call", "missing"),
    [
        ("Transfer 20 dollars to 12345", {"dollars": "2000", "account": "12345"}, "dollars"),
        ("Transfer 20 dollars to 12345", {"dollars": "20", "account": "12354"}, "account"),
        (
            "Transfer 20 dollars to 12345",
            {"dollars": "20 dollars", "account": "12345", "number": 2000},
            "dollars",
        ),
        ("Transfer it to 12345", {"dollars": "12345", "account": "12345"}, "account"),
        ("Transfer the rent to 12345", {"dollars": "the rent", "account": "12345"}, "dollars"),
        (
            "Transfer 1,250 to 12345",
            {"dollars": "1,250", "account": "12345", "number": 1250},
            "two",
        ),
        ("Post it to 01234.", {"postcode": "1234"}, "postcode"),
        ("Freeze accounts 11 and 12.", {"accounts": ["11", "13"]}, "accounts"),
        ("Pack it 3 by 4.", {"size": {"a": 3, "b": 5}}, "size"),
        ("Cancel the order.", {"order_id": "A-1"}, "cancel"),
        ("Remind me of Rent", {"title": "Rent", "day": "2031-03-14"}, "day"),
        ("Remind me of Rent", {"title": "Rent", "day": "Rent"}, "day"),
        ("Pay 20 in cash", {"payee": "Pay 20 in cash", "euros": "20", "method": "cash"}, "payee"),
        ("Pay Ida 20", {"payee": "Ida", "euros": "20", "method": "card"}, "(card / cash)"),
        ("Pay 20 in cash", {"payee": "your contact", "euros": "20", "method": "cash"}, "payee"),
    ],
)
def test_a_value_that_the_user_never_gave_is_asked_for(prompt, call, missing):
    run = run_of(prompt, call, beliefs=["tomorrow", ("answer", ""), "none"])
    assert (run.writes, run.pending, missing in run.final_result) == ([], [], True)


def test_code_converts_a_length_of_time_and_counts_the_days():
    beliefs = [("length", "minutes"), "1.5 hours"]
    run = run_of("Reserve the hall for 1.5 hours.", {"length": "1.5"}, beliefs=beliefs)
    assert writes_of(run) == [("reserve", 90)]
    run = run_of(
        "Remind me of Rent mañana", {"title": "Rent", "day": "mañana"}, beliefs=["tomorrow"]
    )
    assert writes_of(run) == [("remind", "Rent", "2031-03-14")]


SETTER = [("column", "field"), ("value", "new value")]


def test_a_new_value_goes_to_the_field_where_other_records_have_it():
    call = {"column": "name", "value": "sent"}
    run = run_of("Edit the lamp to sent", call, beliefs=SETTER, words=["lamp"])
    assert writes_of(run) == [("edit", "A-1", "stage", "Sent")]


def test_a_sweep_hands_records_to_an_owner_and_does_not_give_them_all_that_name():
    owners = ["Tom Fox", "Tom Fox", "Ida Roy", "Ida Roy"]
    jobs = [{"id": f"J-{n}", "name": f"Job {n}", "owner": who} for n, who in enumerate(owners)]

    @ts.tool(read_only=True)
    def search_jobs(name: str = "", owner: str = ""):
        """Search the jobs."""
        return [each for each in jobs if name in each["name"] and owner in each["owner"]]

    def move(id: Annotated[str, ts.Id("job")], column: Literal["name", "owner"], value: str):
        """Edit a job."""

    beliefs = ["all", ("column", "field"), ("value", "new value")]
    more = {"beliefs": beliefs, "words": ["Tom"], "tools": [search_jobs, move]}
    run = run_of("Move Tom's jobs to Ida", {"column": "name", "value": "Ida"}, **more)
    assert [each.arguments["column"] for each in run.pending] == ["owner", "owner"]


def test_a_weekday_that_contradicts_its_date_is_asked_about():
    call = {"title": "Rent", "day": "Monday, March 21"}
    run = run_of("Remind me of Rent on Monday, March 21", call, beliefs=["Monday, March 21"])
    assert not run.writes and "can be read in two ways" in run.final_result


def test_a_value_that_picks_the_records_is_not_also_written():
    call = {"column": "name", "value": "sent"}
    run = run_of("Edit the sent orders", call, beliefs=[*SETTER, "all"], words=["sent"])
    assert not run.writes and not run.pending


@pytest.mark.parametrize(
    ("words", "period", "cancelled"),
    [
        ("older than 5 days", "before 5 days ago", ["A-2"]),
        ("of the past 5 days", "since 5 days ago", ["A-3"]),
        ("of March 2", "on March 2", ["A-2"]),
        ("of 30 February", "on February 30", []),
    ],
)
def test_code_counts_the_period_of_a_description(words, period, cancelled):
    run = run_of(
        f"Cancel the sent order {words}", {"date": words}, beliefs=[period], words=["sent"]
    )
    assert writes_of(run) == [("cancel", each) for each in cancelled]


def test_an_exception_is_left_out():
    call = {"without": "sofa"}
    run = run_of("Cancel the sent orders except the sofa", call, beliefs=["all"], words=["sent"])
    assert writes_of(run) == [("cancel", "A-2")]


def conditional(limit, *otherwise, compare="more than"):
    ending = ", or else refund A-1." if otherwise else "."
    prompt = f"If the hall has over {limit} seats, cancel A-1{ending}"
    clauses = [("if", "If the"), ("do", "cancel A-1"), *otherwise]
    hall = ts.tool(lambda: {"seats": "99.50", "floor": 2}, name="hall", read_only=True)
    beliefs = ["refund", "hall", "seats", compare, "otherwise"]
    call, tools = {"limit": str(limit), "order_id": "A-1"}, [hall, cancel, refund]
    return prompt, engine_of("cancel", call, beliefs=beliefs, clauses=clauses, tools=tools)


@pytest.mark.parametrize(
    ("limit", "otherwise", "made"),
    [(99, [], ["cancel"]), (100, [], []), (100, [("do", "refund A-1")], ["refund"])],
)
def test_code_checks_a_condition_and_takes_one_branch(limit, otherwise, made):
    prompt, engine = conditional(limit, *otherwise)
    assert [each.tool for each in engine.run(prompt).writes] == made


def test_a_condition_that_cannot_be_checked_takes_neither_branch():
    prompt, engine = conditional(100, ("do", "refund A-1"), compare="other")
    run = engine.run(prompt)
    assert not run.writes and run.final_result.startswith("I changed nothing")


def test_require_does_not_bring_back_a_write_whose_condition_failed():
    prompt, engine = conditional(100)
    run = engine.replace(require=["cancel"]).run(prompt)
    assert (run.state, run.writes) == ("exhausted", [])


@pytest.mark.parametrize(("count", "made"), [(600, [("cancel", "A-600")]), (6000, [])])
def test_the_last_of_a_list_is_taken_only_if_the_whole_list_was_read(count, made):
    @ts.tool(read_only=True)
    def list_orders():
        """List the orders, each with its 'order_id'."""
        return [{"order_id": f"A-{n + 1}", "placed": f"{1000 + n}-01-01"} for n in range(count)]

    run = run_of("Cancel the last order", beliefs=["last"], tools=[list_orders, cancel])
    assert writes_of(run) == made
    assert made or "list_orders returned more than 10,000 values" in run.final_result


def test_no_write_rests_on_a_message_that_was_not_read_whole():
    run = run_of(f"Cancel A-1. {'Thank you. ' * 900} No, keep it.", *orders("A-1"))
    assert (run.writes, "longer than 8,000 characters" in run.final_result) == ([], True)


def test_no_write_is_made_of_an_order_with_more_actions_than_are_read():
    clauses = [("do", "cancel order"), ("do", "refund order")] * 4
    prompt = ", and ".join(f"{words} A-1" for _, words in clauses)
    run = run_of(prompt, *orders("A-1"), beliefs=["refund"], clauses=clauses)
    assert (run.writes, "more than 5 actions" in run.final_result) == ([], True)


def test_a_trait_that_cannot_be_checked_is_not_passed_over_in_silence():
    call, words = {}, ["sent", "fragile"]
    run = run_of("Cancel the last fragile sent order", call, beliefs=["last", "none"], words=words)
    assert not run.writes


def test_a_search_that_cannot_be_reached_does_not_count_as_finding_nothing():
    @ts.tool(read_only=True, retry=ts.Retry(attempts=1))
    def search(name: str = "", stage: str = ""):
        """Search the orders."""
        if name or stage:
            raise ConnectionError("the search is down")
        return []

    clauses = [("if", "If there"), ("do", "cancel A-1")]
    more = {"beliefs": [("compare", "none")], "words": ["lamp"], "tools": [search, cancel]}
    engine = engine_of("cancel", *orders("A-1"), clauses=clauses, **more)
    run = engine.run("If there is no lamp, cancel A-1")
    assert not run.writes and "the search is down" in run.final_result


def reading(result, name="list_orders"):
    return ts.tool(lambda: result, name=name, read_only=True)


@pytest.mark.parametrize(
    ("result", "compare", "made"),
    [
        ({"bills": [], "total": 0}, "some", 0),
        ("He has 3 unpaid bills.", "none", 0),
        ({"bills": [{"id": 1}], "total": 1}, "some", 1),
        ([], "none", 1),
    ],
)
def test_only_a_list_is_counted(result, compare, made):
    more = {"beliefs": [("compare", compare)], "tools": [reading(result), cancel]}
    clauses = [("if", "If he"), ("do", "cancel A-1")]
    engine = engine_of("cancel", *orders("A-1"), clauses=clauses, **more)
    assert len(engine.run("If he has bills or not, cancel A-1").writes) == made


def test_a_state_is_not_matched_by_its_opposite():
    rows = [("A-1", "Ida", "Not paid"), ("A-2", "Tom", "Paid")]
    rows = [dict(zip(("order_id", "who", "state"), row, strict=True)) for row in rows]
    run = run_of("Cancel Ida's paid order", words=["Ida", "paid"], tools=[reading(rows), cancel])
    assert not run.writes


def test_a_record_with_no_date_is_not_taken_for_the_last():
    rows = [{"order_id": "A-1", "who": "Ida"}, {"order_id": "A-2", "placed": "2031-01-01"}]
    more = {"beliefs": ["last"], "words": ["Ida"], "tools": [reading(rows), cancel]}
    assert "no dates" in run_of("Cancel Ida's last order", **more).final_result


@pytest.mark.parametrize(
    ("prompt", "call", "made"),
    [
        ("Delay the lamp order by 2 days", {"placed": "2 days"}, "2031-03-03"),
        ("Delay the lamp order, which takes 2 days", {}, None),
    ],
)
def test_a_date_moves_only_if_the_request_moves_it(prompt, call, made):
    def delay(order_id: OrderId, placed: date | None = None):
        """Delay an order."""

    more = {"beliefs": ["2 days later"], "words": ["lamp"], "tools": [search_orders, delay]}
    engine = engine_of("delay", call, **more)
    [write] = approved(engine, engine.run(prompt)).writes
    assert write.arguments.get("placed") == made


def test_the_users_own_words_go_before_a_quote_that_is_like_them():
    call = {"order_id": "A-1", "note": "Annual reports"}
    engine = engine_of("ship", call)
    run = engine.run("Ship A-1, no longer as 'Anual report' but as Annual reports")
    assert writes_of(approved(engine, run))[0][2] == "Annual reports"


def test_a_number_inside_a_code_does_not_count_as_used():
    [pending] = run_of("Refund 5 on order A-15", *orders("A-15")).pending
    assert pending.note == "I have made no use of 5."


def test_a_required_write_that_lacks_a_value_holds_the_others_back():
    engine = engine_of("cancel", *orders("A-1"), beliefs=["no"]).replace(require=["post"])
    assert not engine.run("Cancel order A-1").writes


def test_a_bound_value_is_shown_neither_to_the_user_nor_to_the_model():
    @dataclass
    class Session:
        note: str = "SECRET"

    phase = ts.Phase("desk", tools=[search_orders, ship], bind={"note": "note"})
    model = Believer(calls=orders("A-1"))
    engine = ts.Engine(model, workflow=ts.Workflow([phase], data=Session), guided=True)
    run = engine.resume(engine.run("Ship order A-1"), "Ship order A-1 again")
    assert run.writes and "SECRET" not in f"{run.final_result} {model.requests}"


def test_a_mark_counts_though_the_model_has_reworded_the_period():
    beliefs, call = ["all", "since March 1"], {"date": "from March onwards"}
    run = run_of("Cancel the sofa orders since March 1", call, beliefs=beliefs, words=["sofa"])
    assert writes_of(run) == [("cancel", "A-3")]


@pytest.mark.parametrize(("period", "cancelled"), [("on March", ["A-3"]), ("on February", [])])
def test_a_period_may_be_a_whole_month(period, cancelled):
    month = period.split()[1]
    run = run_of(f"Cancel the sofa of {month}", {"date": month}, beliefs=[period], words=["sofa"])
    assert writes_of(run) == [("cancel", each) for each in cancelled]


@pytest.mark.parametrize("words", ["daily", "3/1"])
def test_a_day_that_no_figure_gives_or_that_has_two_readings_is_shown_first(words):
    more = {"beliefs": ["on March 1"], "tools": [reading(ORDERS), cancel]}
    [pending] = run_of(f"Cancel the {words} one", {"date": words}, **more).pending
    assert pending.note == f'I took "{words}" to mean 2031-03-01 to 2031-03-01.'


def test_a_short_word_that_finds_nothing_is_left_out_and_the_write_is_shown():
    orders = [each | {"name": "Lamp"} for each in ORDERS[:1]]
    search = ts.tool(
        lambda query="": [each for each in orders if query.lower() in "lamp"],
        name="search",
        read_only=True,
    )
    more = {"beliefs": ["on March 1", "first"], "words": ["my"], "tools": [search, cancel]}
    [pending] = run_of("Cancel my first order of March 1", {"date": "March 1"}, **more).pending
    assert (pending.arguments, pending.note) == ({"order_id": "A-1"}, 'I could not check "my".')


def test_half_an_hour_is_counted_by_code():
    beliefs = [("length", "minutes"), "half hour"]
    run = run_of("Reserve the hall for a half-hour.", {"length": "half-hour"}, beliefs=beliefs)
    assert writes_of(run) == [("reserve", 30)]


@pytest.mark.parametrize(
    ("clauses", "belief"),
    [([("do", "Remind me"), ("do", "Rent")], "none"), ([("do", "Remind"), ("ask", "on")], "acts")],
)
def test_an_order_is_whole_though_the_model_has_cut_it_up(clauses, belief):
    call, beliefs = {"title": "Rent", "day": "Friday"}, ["Friday", belief]
    run = run_of("Remind me now of Rent, on Friday", call, beliefs=beliefs, clauses=clauses)
    assert writes_of(run) == [("remind", "Rent", "2031-03-14")] and len(run.execution_history) == 1


def test_a_word_that_may_or_may_not_set_a_condition_has_the_write_shown():
    class Unsure(Believer):
        def fill(self, grammar, call, request, key=None):
            return (
                "none"
                if grammar.get("enum") == ["if", "none"]
                else super().fill(grammar, call, request, key)
            )

    model = Unsure("cancel", "word", calls=[{"order_id": "A-1", "word": "when"}])
    [pending] = ts.Engine(model, TOOLS, guided=True).run("Cancel A-1 when it is late").pending
    assert pending.note == 'I took "when" to set no condition.'


def test_since_this_month_does_not_reach_back_a_year():
    def chart(first: Annotated[date, ts.Period("start")], last: Annotated[date, ts.Period("end")]):
        """Chart the orders."""

    run = run_of("Chart it since March", beliefs=["since March"], tools=[search_orders, chart])
    assert writes_of(run) == [("chart", "2031-03-01", "2031-03-12")]


def test_an_order_that_was_taken_for_a_question_keeps_its_condition():
    call, clauses = {"order_id": "A-1", "note": "Late", "word": "if"}, [("ask", "Please ship")]
    engine = engine_of("ship", call, beliefs=["acts", "word"], clauses=clauses)
    [pending] = engine.run("Please ship A-1 as 'Late' if it is").pending
    assert pending.note == 'I have not checked what follows "if".'


def test_a_word_in_a_note_does_not_excuse_a_trait_that_the_record_lacks():
    more = {"words": ["lamp", "Paris"], "tools": [reading(ORDERS[:1]), ship]}
    run = run_of("Ship the Paris lamp with 'Paris is far'", {"note": "Paris is far"}, **more)
    assert [each.note for each in run.pending] == ['I could not check "Paris".']


def test_a_range_that_leaves_a_figure_of_its_words_out_is_shown_first():
    def stay(first: Annotated[date, ts.Period("start")], last: Annotated[date, ts.Period("end")]):
        """Stay at the inn."""

    more = {"beliefs": ["between today and Friday"], "tools": [search_orders, stay]}
    [pending] = run_of(
        "Stay tomorrow to the 25th", {"copy": "tomorrow to the 25th"}, **more
    ).pending
    assert "to mean 2031-03-13 to 2031-03-14" in pending.note


def test_a_period_whose_words_the_model_has_not_picked_out_is_shown_first():
    def chart(first: Annotated[date, ts.Period("start")], last: Annotated[date, ts.Period("end")]):
        """Chart the sales."""

    more = {"beliefs": ["on March 2"], "tools": [search_orders, chart]}
    prompt = "Chart the sales of lamps since March 2 for the board"
    assert run_of(prompt, {"copy": "since March 2"}, **more).writes
    [pending] = run_of(prompt, {"copy": prompt}, **more).pending
    assert "to mean 2031-03-02 to 2031-03-02" in pending.note


@pytest.mark.parametrize(("day", "is_shown"), [("Tuesday", False), ("Tuesday last week", True)])
def test_a_booking_that_was_read_as_past_is_shown_first(day, is_shown):
    def book(start: datetime):
        """Book the hall."""

    more = {"beliefs": [day, "10:30 am"], "tools": [search_orders, book]}
    run = run_of("Book it for Tuesday at 10:30", {"start": "Tuesday at 10:30"}, **more)
    notes = ['I took "Tuesday at 10:30" to mean 2031-03-04, which is past.'] * is_shown
    assert [each.note for each in run.pending] == notes and len(run.writes) == (not is_shown)


@pytest.mark.parametrize(("drafted", "made"), [("30 minutes", [("hire", "30")]), ("slot", [])])
def test_a_length_that_is_typed_as_text_is_still_a_number(drafted, made):
    def hire(length: str):
        """Hire the hall."""

    more = {"beliefs": [("length", "minutes")], "tools": [search_orders, hire]}
    run = run_of("Hire a 30 minute slot", {"length": drafted}, **more)
    assert (writes_of(run), run.pending) == (made, [])


@pytest.mark.parametrize("tool", ["none", "cancel"])
@pytest.mark.parametrize("effect", ["acts", "informs"])
def test_the_model_answers_an_order_that_no_tool_fits_only_if_it_changes_nothing(tool, effect):
    run = engine_of(tool, beliefs=[effect, "no"]).run("Polish the lamp")
    assert not run.writes and (run.final_result == "All done!") == (effect == "informs")


def test_a_required_write_is_made_though_the_model_has_found_no_tool():
    engine = engine_of("none", *orders("A-1"), beliefs=["acts", "no"]).replace(require=["cancel"])
    assert writes_of(engine.run("Cancel A-1")) == [("cancel", "A-1")]


def test_a_trait_that_rules_out_every_record_does_not_let_a_write_through_unseen():
    call = {"order_id": "A-1", "date": ""}
    clauses = [("if", "If no"), ("do", "cancel A-1")]
    beliefs = [("compare", "none"), ("period", "none"), "plain", "stage", "no"]
    more = {"beliefs": beliefs, "clauses": clauses, "words": ["Lamp", "overdue"]}
    lamps = [each | {"name": "Lamp"} for each in ORDERS]
    engine = engine_of("cancel", call, tools=[reading(lamps), cancel], **more)
    [pending] = engine.run("If no Lamp order is overdue, cancel A-1").pending
    assert pending.note == 'I could not check "overdue".'
