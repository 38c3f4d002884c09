"""Guided mode, with a model that is as careless as a small one."""

import asyncio
import json
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from typing import Literal

import jsonschema
import pytest
from careless import Careless, offer

import toolstate as ts


@dataclass
class Member:
    id: str
    email: str


MEMBERS = {
    "Ada Byrne": Member("M-1", "ada@example.com"),
    "Leo Marsh": Member("M-2", "leo@example.com"),
}
LOANS = {
    "M-1": [{"loan_id": 71, "title": "Emma"}],
    "M-2": [{"loan_id": 81, "title": "Dune"}, {"loan_id": 82, "title": "Ulysses"}],
}


@ts.tool(read_only=True)
def find_member(name: str) -> Member:
    """Find a library member by name."""
    return MEMBERS[name]


@ts.tool(read_only=True)
def list_loans(member_id: str):
    """List the loans of a member."""
    return LOANS[member_id]


@ts.tool(read_only=True)
def due_date(loan_id: int) -> str:
    """When a loan is due."""
    return f"May {loan_id - 70}"


@ts.tool(read_only=True)
def copies(title: str) -> int:
    """Count the copies of a book on the shelf."""
    return {"emma": 2, "atlas": 9}[title.lower()]


def renew(loan: int, weeks: int, urgent: bool = False):
    """Renew a loan.

    Args:
        loan: The loan's id.
    """


def send_notice(to: str, text: str):
    """Send an email to an address."""


def buy_books(titles: list[str], binding: Literal["paper", "cloth"]):
    """Buy books for the shelves."""


TOOLS = [find_member, list_loans, due_date, copies, renew, send_notice, buy_books]
WRITES = {"renew", "send_notice", "buy_books"}


def guided(*calls, tools=TOOLS, knows=False, **options):
    return ts.Engine(Careless(*calls, knows=knows), tools, guided=True, **options)


def writes(run):
    return [(e.tool, e.arguments) for e in run.execution_history if e.tool in WRITES and e.attempts]


def test_a_name_in_place_of_an_id_is_looked_up_through_typed_and_untyped_tools():
    run = guided(("renew", {"loan": "Ada Byrne", "weeks": 2})).run(
        "Renew Ada Byrne's loan for two weeks."
    )
    asked = [call.arguments for message in run.messages for call in message.calls]
    assert asked == [
        {"name": "Ada Byrne"},
        {"member_id": "$[0].id"},
        {"loan": "$[1][0].loan_id", "weeks": 2},
    ]
    assert writes(run) == [("renew", {"loan": 71, "weeks": 2})]
    assert run.final_result == "All done!"


def test_the_grammar_allows_only_the_users_words_for_a_key_and_a_quoted_text():
    engine = guided(("send_notice", {"to": "Ada Byrne", "text": "We close at five"}))
    run = engine.run('Email Ada Byrne "We close at five".')
    request = engine.model.requests[0]
    assert not request.tools
    grammar = offer(request)["send_notice"]
    assert jsonschema.Draft202012Validator(grammar).is_valid(
        {"to": "Ada Byrne", "text": "We close at five"}
    )
    assert not jsonschema.Draft202012Validator(grammar).is_valid(
        {"to": "a@b.org", "text": "We close at five"}
    )
    assert writes(run) == [("send_notice", {"to": "ada@example.com", "text": "We close at five"})]


@pytest.mark.parametrize(
    ("prompt", "arguments", "missing"),
    [
        ("Renew the loan for 2 weeks.", {"loan": 12345, "weeks": 2}, "loan"),
        ("Renew loan 71.", {"loan": 71, "weeks": 3}, "weeks"),
        ("Renew loan 71.", {"loan": 71, "weeks": 71}, "weeks"),
        ("Renew loan 1234567.", {"loan": 1234567, "weeks": 1234567}, "weeks"),
        ("Renew loan 71 for 2 weeks.", {"loan": 71, "weeks": 14}, "weeks"),
        ("Renew loan 71 for 2 weeks.", {"loan": 71, "weeks": -2}, "weeks"),
        ("Renew loan 71 for 2 weeks.", {"loan": 71, "weeks": 10**400}, "weeks"),
        ("Renew the loan for 2 weeks.", {"loan": 2, "weeks": 2}, "weeks"),
    ],
)
def test_a_write_does_not_run_on_a_value_that_the_model_made_up(prompt, arguments, missing):
    run = guided(("renew", arguments)).run(prompt)
    assert writes(run) == []
    assert "I did not run renew" in run.final_result
    assert missing in run.final_result


def test_the_id_of_one_thing_is_not_passed_as_the_id_of_another():
    run = guided(("renew", {"loan": "M-1", "weeks": 1})).run(
        "Renew the loan of member M-1 by 1 week."
    )
    assert writes(run) == [("renew", {"loan": 71, "weeks": 1})]


@pytest.mark.parametrize(
    "prompt",
    [
        "Should I renew loan 71 for 2 weeks?",
        "Do not renew loan 71 for 2 weeks.",
        "Tell me when loan 71 is due, but don't renew it for 2 weeks yet.",
        "I may renew loan 71 for 2 weeks.",
        "I renewed loan 71 for 2 weeks yesterday.",
        "What would happen if you were to renew loan 71 for 2 weeks?",
        "How do I find loan 71 and renew it for 2 weeks?",
        "Delete loan 71 in 2 weeks.",
        'What does "Renew loan 71 for 2 weeks" mean?',
        "Can you tell me how to find and renew loan 71 for 2 weeks?",
        "Never cancel, renew or change loan 71 for 2 weeks.",
        "Renew loan 71 for 2 weeks. Wait, don't renew it.",
        "Renew loan 71 for 2 weeks. Actually, never mind.",
        "She asked me to call her and renew loan 71 for 2 weeks, but I refused.",
        "Renew loan 71 for 2 weeks, provided that nobody has reserved it.",
        "Renew loan 71 for 2 weeks only when it is late.",
    ],
)
def test_a_write_that_was_not_ordered_does_not_run(prompt):
    run = guided(("renew", {"loan": 71, "weeks": 2})).run(prompt)
    assert (run.state, writes(run)) == ("done", [])


@pytest.mark.parametrize(
    "prompt",
    [
        "Could you please renew loan 71 for 2 weeks?",
        "I'd like to renew loan 71 for two weeks.",
        "Loan 71 is nearly due. Renew it for 2 weeks, and don't email anyone.",
        "renew loan 71, 2 weeks",
        "Quickly extend loan 71 by 2 weeks.",
        "Don't forget to renew loan 71 for 2 weeks.",
        "Don't email anyone, renew loan 71 for 2 weeks.",
    ],
)
def test_an_order_is_known_in_its_usual_forms(prompt):
    run = guided(("renew", {"loan": 71, "weeks": 2, "urgent": True})).run(prompt)
    assert writes(run) == [("renew", {"loan": 71, "weeks": 2})]


def renewals(*loans):
    return [("renew", {"loan": loan, "weeks": 2}) for loan in loans]


@pytest.mark.parametrize(
    "prompt",
    [
        "Renew loan 71 for 2 weeks, not loan 81.",
        "Renew loan 71 for 2 weeks, but do not renew loan 81.",
        "Renew loan 71 for 2 weeks. When is loan 81 due?",
    ],
)
def test_an_order_allows_a_write_only_on_what_it_names(prompt):
    assert writes(guided(*renewals(71, 81)).run(prompt)) == renewals(71)


def test_an_id_that_the_model_left_out_is_reported():
    prompt = "Renew loan 71 and loan 81 for 2 weeks."
    assert writes(guided(*renewals(71, 81)).run(prompt)) == renewals(71, 81)
    assert "I did nothing about 81" in guided(*renewals(71)).run(prompt).final_result


@pytest.mark.parametrize(
    ("prompt", "who", "renewed"),
    [
        ("Renew Leo Marsh's loans except Dune for 2 weeks.", "Leo Marsh", [82]),
        ("Renew Ada Byrne's loan of Ulysses for 2 weeks.", "Ada Byrne", []),
        ("Renew Ada Byrne's loan 99 for 2 weeks.", "Ada Byrne", []),
    ],
)
def test_a_write_does_not_take_a_record_that_the_request_contradicts(prompt, who, renewed):
    assert writes(guided(*renewals(who)).run(prompt)) == renewals(*renewed)


def test_a_write_that_the_model_spells_in_two_ways_runs_once():
    run = guided(*renewals("Ada Byrne", 71)).run("Renew Ada Byrne's loan 71 for 2 weeks.")
    assert (writes(run), run.final_result) == (renewals(71), "All done!")


def test_a_part_of_an_address_is_not_the_address():
    engine = guided(("send_notice", {"to": "ann@b.org", "text": "Hi"}))
    assert writes(engine.run('Email jo.ann@b.org "Hi".')) == []


def test_a_bare_answer_completes_the_order_that_lacked_it():
    first = guided(*renewals("Leo Marsh")).run("Renew Leo Marsh's loan for 2 weeks.")
    assert writes(guided(*renewals("Leo Marsh")).resume(first, "The Ulysses one.")) == renewals(82)
    assert writes(guided(*renewals("Leo Marsh")).resume(first, "Ulysses is lost.")) == []


def test_an_id_in_a_follow_up_is_not_replaced_by_the_last_result():
    first = guided(("list_loans", {"member_id": "M-1"})).run("List the loans of member M-1.")
    run = guided(*renewals(82)).resume(first, "Renew loan 82 for 2 weeks, it is overdue.")
    assert writes(run) == renewals(82)


def test_a_write_is_known_by_its_verb_where_no_tool_is_declared_read_only():
    def withdraw(account: int, amount: float) -> float:
        """Withdraw money."""

    def add(a: int, b: int) -> int:
        """Add two numbers."""
        return a + b

    calls = ("withdraw", {"account": 1234, "amount": 50}), ("add", {"a": 2, "b": 3})
    engine = guided(*calls, tools=[withdraw, add])
    asked = engine.run("Should I withdraw 50 from account 1234?")
    assert "withdraw" not in asked.get_successful_tools()
    assert engine.run("What is 2 plus 3?").get_successful_tools() == ["add"]


def test_a_write_that_the_limit_on_calls_cuts_off_is_not_called_done():
    engine = guided(*renewals("Ada Byrne"), limits=ts.Limits(max_tool_calls=1))
    assert "I did not run renew" in engine.run("Renew Ada Byrne's loan for 2 weeks.").final_result


@pytest.mark.parametrize(
    "returned", [False, {"status": "failed"}, "Cannot renew: it is reserved", "Loan 71 not found"]
)
def test_a_write_that_returns_its_failure_is_not_called_done(returned):
    def renew(loan_id: int):
        """Renew a loan."""
        return returned

    *items, run = guided(("renew", {"loan_id": 71}), tools=[renew]).stream("Renew loan 71.")
    assert run.final_result.startswith("I could not complete renew")
    assert [each.text for each in items if isinstance(each, ts.Delta)] == [run.final_result]


def test_require_does_not_bring_back_a_write_whose_condition_failed():
    calls = ("copies", {"title": "Atlas"}), ("buy_books", {"titles": ["Atlas"], "binding": "cloth"})
    engine = guided(*calls, require=["buy_books"])
    run = engine.run("If there are fewer than 3 copies of Atlas, buy it in cloth.")
    assert (run.state, writes(run)) == ("exhausted", [])


def test_a_schema_may_allow_any_item():
    schema = {"type": "object", "properties": {"of": {"type": "array", "items": True}}}
    count = ts.Tool("count", "Count things.", schema, lambda of: len(of), read_only=True)
    run = guided(("count", {"of": [4, 5]}), tools=[count]).run("Count the things 4 and 5.")
    assert run.execution_history[0].result == 2


def test_a_question_that_the_model_can_answer_gets_no_call():
    engine = guided(("find_member", {"name": "France"}), knows=True)
    assert engine.run("What is the capital of France?").execution_history == []


@pytest.mark.parametrize(
    ("prompt", "calls"),
    [
        ("Is the atlas on the shelf?", 1),
        ("Are there copies of the atlas?", 1),
        ("What is a loan?", 0),
        ("Why do libraries keep several copies?", 0),
        ("Write a poem about a library member.", 0),
        ("Which shelf is the deepest under the Pacific?", 0),
    ],
)
def test_a_model_that_thinks_it_knows_is_believed_only_on_general_questions(prompt, calls):
    run = guided(("copies", {"title": "atlas"}), knows=True).run(prompt)
    assert len(run.execution_history) == calls


def test_the_word_after_how_is_not_taken_for_a_name():
    engine = guided(("due_date", {"loan_id": 71}))
    engine.run("How overdue is loan 71, and when was it due?")
    assert offer(engine.model.requests[0])["due_date"]["properties"]["loan_id"] == {"enum": ["71"]}


def test_each_part_of_a_request_has_its_tool_in_the_first_offer():
    engine = guided(("renew", {"loan": 71, "weeks": 2}), ("copies", {"title": "Emma"}))
    engine.run("Renew loan 71 for two weeks. How many copies of Emma are on the shelf?")
    assert offer(engine.model.requests[0]).keys() == {"renew", "copies"}


def test_after_a_failed_lookup_the_answer_says_so_and_the_model_has_no_say():
    run = guided(("renew", {"loan": "Max Ode", "weeks": 2})).run(
        "Renew Max Ode's loan for 2 weeks."
    )
    assert writes(run) == []
    assert "could not find" in run.final_result
    assert "Max Ode" in run.final_result
    assert "All done" not in run.final_result
    assert "Guided mode answers" in ts.report(run)
    assert "Model a" not in ts.report(run)


def test_a_write_waits_for_the_user_when_a_lookup_finds_several():
    engine = guided(("renew", {"loan": "Leo Marsh", "weeks": 2}))
    run = engine.run("Renew Leo Marsh's loan for 2 weeks.")
    assert writes(run) == []
    assert "81, 82" in run.final_result
    run = engine.run("Renew Leo Marsh's loan of Ulysses for 2 weeks.")
    assert writes(run) == [("renew", {"loan": 82, "weeks": 2})]


def test_a_read_is_made_for_each_item_that_a_lookup_finds():
    run = guided(("due_date", {"loan_id": "Leo Marsh"})).run("When are Leo Marsh's loans due?")
    assert [e.result for e in run.execution_history if e.tool == "due_date"] == ["May 11", "May 12"]


@pytest.mark.parametrize(("title", "bought"), [("Emma", 1), ("Atlas", 0)])
def test_a_condition_on_a_number_is_checked_before_the_write(title, bought):
    engine = guided(
        ("copies", {"title": title}), ("buy_books", {"titles": [title], "binding": "cloth"})
    )
    run = engine.run(f"If there are fewer than 3 copies of {title}, buy it in cloth.")
    assert run.execution_history[0].tool == "copies"
    assert len(writes(run)) == bought


def test_calls_of_one_item_each_become_the_list_that_the_tool_takes():
    calls = [("buy_books", {"titles": [title], "binding": "paper"}) for title in ("Emma", "Dune")]
    run = guided(*calls).run("Buy Emma and Dune in paper.")
    assert writes(run) == [("buy_books", {"titles": ["Emma", "Dune"], "binding": "paper"})]


def test_a_follow_up_is_about_the_last_result_unless_it_names_someone_else():
    first = guided(("list_loans", {"member_id": "M-1"})).run("List the loans of member M-1.")
    run = guided(("renew", {"loan": "M-1", "weeks": 3})).resume(first, "Renew it for 3 weeks.")
    assert writes(run) == [("renew", {"loan": 71, "weeks": 3})]
    run = guided(("renew", {"loan": 71, "weeks": 3})).resume(first, "Renew Max Ode's for 3 weeks.")
    assert writes(run) == []


def test_a_guards_refusal_brings_the_lookup_that_it_asks_for():
    def checked(arguments, history):
        return None if any(e.tool == "due_date" for e in history) else "call due_date first"

    tools = [due_date, ts.tool(renew, guard=checked)]
    engine = guided(("renew", {"loan": 71, "weeks": 1}), ("due_date", {"loan_id": 71}), tools=tools)
    run = engine.run("Renew loan 71 for 1 week.")
    assert run.get_successful_tools() == ["due_date", "renew"]


def test_what_looks_like_a_reference_in_the_users_text_stays_text():
    run = guided(("send_notice", {"to": "Ada Byrne", "text": "$[0].id"})).run(
        'Email Ada Byrne "$[0].id"'
    )
    assert writes(run) == [("send_notice", {"to": "ada@example.com", "text": "$[0].id"})]


def test_a_plan_outlives_a_pause_in_its_journal_and_replays(tmp_path):
    tools = [find_member, list_loans, ts.tool(renew, approval=True), send_notice]
    calls = (
        ("renew", {"loan": "Ada Byrne", "weeks": 2}),
        ("send_notice", {"to": "Ada Byrne", "text": "Renewed"}),
    )
    journal = tmp_path / "run.jsonl"
    prompt = 'Renew Ada Byrne\'s loan for 2 weeks, then email her "Renewed".'
    (pending,) = guided(*calls, tools=tools).run(prompt, journal=journal).pending
    assert pending.arguments == {"loan": 71, "weeks": 2}
    engine = guided(tools=tools)
    run = engine.resume(journal, decisions={pending.id: ts.Approve()})
    assert [name for name, _ in writes(run)] == ["renew", "send_notice"]
    assert ts.replay(journal, engine) == run
    assert "loan_id" in ts.diagram(run, view="dataflow")


def test_a_write_after_one_that_failed_is_not_made():
    def renew(loan_id: int):
        """Renew a loan."""
        raise ValueError("the book is reserved")

    calls = ("renew", {"loan_id": 71}), ("send_notice", {"to": "a@b.org", "text": "Renewed"})
    run = guided(*calls, tools=[renew, send_notice]).run(
        'Renew loan 71 and email a@b.org "Renewed".'
    )
    assert [name for name, _ in writes(run)] == ["renew"]
    assert "the book is reserved" in run.final_result


@pytest.mark.parametrize("native_tools", [True, False])
def test_it_is_on_by_default_for_a_model_with_no_tool_support(native_tools):
    model = Careless(("copies", {"title": "Emma"}), native_tools=native_tools)
    run = asyncio.run(ts.Engine(model, TOOLS).arun("How many copies of Emma are there?"))
    assert bool(model.requests[0].tools) == native_tools
    assert run.get_successful_tools() == ([] if native_tools else ["copies"])
    assert run.usage.requests == len(model.requests)


@pytest.mark.parametrize(
    "bad", ["Sure!", "[]", '{"calls": []}', '{"calls": [{"name": "rm"}]}', ConnectionError]
)
def test_a_reply_that_ignores_the_grammar_is_retried(bad):
    plan = json.dumps({"calls": [{"name": "copies", "arguments": {"title": "Emma"}}]})
    engine = ts.Engine(
        ts.Scripted([bad, plan, "Two."]), TOOLS, guided=True, retry=ts.Retry(base_delay=0)
    )
    run = engine.run("How many copies of Emma are there?")
    assert "retrying" in run.path
    assert run.final_result == "Two."


def test_a_call_written_into_the_answer_does_not_run():
    plan = json.dumps({"calls": [{"name": "copies", "arguments": {"title": "Emma"}}]})
    stray = json.dumps({"name": "renew", "arguments": {"loan": 1, "weeks": 1}})
    engine = ts.Engine(
        ts.Scripted([plan, stray, "Two."]), TOOLS, guided=True, retry=ts.Retry(base_delay=0)
    )
    run = engine.run("How many copies of Emma are there?")
    assert (writes(run), run.final_result) == ([], "Two.")


@pytest.mark.parametrize(("day", "runs"), [("2026-05-14", True), ("2026-05-15", False)])
def test_a_write_takes_only_a_date_that_the_user_gave(day, runs):
    def renew(loan_id: int, until: date):
        """Renew a loan."""

    engine = guided(("renew", {"loan_id": 71, "until": day}), tools=[renew])
    assert bool(writes(engine.run("Renew loan 71 until 14 May 2026."))) == runs
    assert offer(engine.model.requests[0])["renew"]["properties"]["until"] == {
        "enum": ["2026-05-14"]
    }


def test_a_typed_answer_follows_the_calls():
    @dataclass
    class Stock:
        count: int

    run = guided(("copies", {"title": "Emma"}), output=Stock).run(
        "How many copies of Emma are there?"
    )
    assert (run.get_successful_tools(), run.output) == (["copies"], Stock(1))


def test_a_real_server_enforces_the_grammar(ollama_host, ollama_model):
    options = {"temperature": 0, "num_predict": 400}
    with ts.Ollama(ollama_model, host=ollama_host, options=options) as model:
        engine = ts.Engine(
            model, [find_member, list_loans], guided=True, limits=ts.Limits(max_iterations=1)
        )
        run = engine.run("List the loans of Ada Byrne.")
    assert run.execution_history[0].tool == "find_member"


def questions(run):
    return [event for event in run.events if event.type == "consulted"]


def test_a_question_is_an_event_and_is_not_asked_again_after_a_crash(tmp_path):
    engine = guided(*renewals("Ada Byrne"))
    prompt, journal = "Renew Ada Byrne's loan for 2 weeks.", tmp_path / "run.jsonl"
    items = engine.stream(prompt, journal=journal)
    next(item for item in items if getattr(item, "type", "") == "consulted")
    items.close()
    run = engine.resume(journal)
    assert writes(run) == renewals(71)
    assert [bool(each.format) for each in engine.model.requests] == [True, False]
    assert (len(questions(run)), run.usage.requests) == (1, 2)
    assert ts.replay(journal, engine) == run
    assert "Write the function calls" in ts.report(run)


def test_a_question_counts_against_the_limit_on_tokens():
    plan = json.dumps({"calls": [{"name": "copies", "arguments": {"title": "Emma"}}]})
    model = ts.Scripted([ts.Reply(plan, usage=ts.Usage(500, 20, 1))])
    engine = ts.Engine(model, TOOLS, guided=True, limits=ts.Limits(max_total_tokens=100))
    run = engine.run("How many copies of Emma are there?")
    assert (run.exhausted_reason, run.execution_history) == ("max_total_tokens", [])


def test_resuming_after_bad_answers_asks_the_model_afresh():
    plan = json.dumps({"calls": [{"name": "copies", "arguments": {"title": "Emma"}}]})
    model = ts.Scripted(["Sure!"] * 3 + [plan, "Two."])
    engine = ts.Engine(model, TOOLS, guided=True, retry=ts.Retry(base_delay=0))
    run = engine.run("How many copies of Emma are there?")
    assert run.exhausted_reason == "bad_replies"
    assert engine.resume(run).final_result == "Two."


def test_a_model_that_thinks_first_gets_room_to_answer():
    class Thinker(Careless):
        def send(self, request):
            if request.max_tokens:
                return ts.Reply("<think>The user", "max_tokens")
            return ts.Reply("<think>Easy.</think>Paris")

    run = ts.Engine(Thinker(), TOOLS, guided=True).run("Who wrote Emma?")
    assert (run.final_result, run.execution_history) == ("Paris", [])


def test_only_what_is_sent_of_the_tools_counts_against_the_window():
    class Small(Careless):
        def describe(self):
            return ts.Profile(window=8192)

    tools = [ts.tool(renew, name=f"renew_{n}") for n in range(101)]
    assert ts.Engine(Small(knows=True), tools, guided=True).run("hi").state == "done"


@pytest.mark.parametrize(("balance", "closed"), [("5000.00", False), ("99.50", True)])
def test_a_condition_compares_the_decimal_that_it_names(balance, closed):
    @ts.tool(read_only=True)
    def get_account(account_id: str):
        """Get an account's balance and age."""
        return {"balance": Decimal(balance), "age_days": 12}

    def close_account(account_id: str):
        """Close an account."""

    calls = [(name, {"account_id": "A-1"}) for name in ("get_account", "close_account")]
    engine = guided(*calls, tools=[get_account, close_account])
    run = engine.run("Close account A-1 if its balance is below 100")
    assert ("close_account" in run.get_successful_tools()) == closed


def test_a_write_whose_result_quotes_a_failure_has_not_failed():
    def send_notice(to: str, text: str):
        """Send an email to an address."""
        return f"sent: {text}"

    call = "send_notice", {"to": "a@b.org", "text": "Keys not found"}
    run = guided(call, tools=[send_notice]).run('Email a@b.org "Keys not found".')
    assert run.final_result == "All done!"


def test_a_verb_is_not_taken_for_another_that_starts_alike():
    def transfer(account_id: str, euros: float):
        """Transfer money out of an account."""

    engine = guided(("transfer", {"account_id": "A-1", "euros": 50}), tools=[copies, transfer])
    assert not engine.run("Transform the 50 euros on A-1 into dollars").get_successful_tools()
    assert engine.run("Transfer the 50 euros on A-1").get_successful_tools() == ["transfer"]
