"""Guided mode, with a model that is as careless as a small one."""

import asyncio
import json
from dataclasses import dataclass
from typing import Literal

import pytest
from careless import Careless, calls_of, question_of, with_sweeps_approved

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


def guided(*calls, tools=TOOLS, answers=(), **options):
    return ts.Engine(Careless(*calls, **dict(answers)), tools, guided=True, **options)


class Slipping(Careless):
    """Gives `slips` in place of its first replies to the question `at`, or to the last request."""

    def __init__(self, slips, at="draft"):
        super().__init__(("copies", {"title": "Emma"}))
        self.slips, self.at = list(slips), at

    def send(self, request):
        if self.slips and question_of(request) == self.at:
            return ts.Scripted([self.slips.pop(0)]).send(request)
        return super().send(request)


def writes(run):
    return [(e.tool, e.arguments) for e in run.execution_history if e.tool in WRITES and e.attempts]


def test_a_name_in_place_of_an_id_is_looked_up_through_typed_and_untyped_tools():
    run = guided(("renew", {"loan": "Ada Byrne", "weeks": 2})).run(
        "Renew Ada Byrne's loan for 2 weeks."
    )
    asked = [call.arguments for message in run.messages for call in message.calls]
    assert asked == [
        {"name": "Ada Byrne"},
        {"member_id": "$[0].id"},
        {"loan": "$[1][0].loan_id", "weeks": 2},
    ]
    assert writes(run) == [("renew", {"loan": 71, "weeks": 2})]
    assert run.final_result == "I ran renew(loan=71, weeks=2), which returned null."


@pytest.mark.parametrize(("drafted", "made"), [("latest", [71]), ("Zoe Hart", [])])
def test_words_that_lead_nowhere_give_way_to_the_request_unless_they_are_a_name(drafted, made):
    engine = guided(("renew", {"loan": drafted, "weeks": 2}), answers={"copy": "Ada Byrne"})
    run = engine.run("Zoe Hart says to renew Ada Byrne's latest loan for 2 weeks.")
    assert writes(run) == renewals(*made)


def test_an_address_that_the_model_made_from_a_name_is_looked_up():
    engine = guided(("send_notice", {"to": "ada.byrne@example.org", "text": "we close at five"}))
    run = engine.run('Email Ada Byrne "We close at five".')
    assert not any(request.tools for request in engine.model.requests)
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


def test_no_write_is_offered_where_the_model_sees_no_order():
    engine = guided(("renew", {"loan": 71, "weeks": 2}), answers={"intent": "ask"})
    run = engine.run("Do not renew loan 71 for 2 weeks.")
    assert (run.state, writes(run)) == ("done", [])


@pytest.mark.parametrize(
    "prompt",
    [
        "Renew loan 71 for 2 weeks.",
        "Renueva el préstamo 71 por 2 semanas.",
        "Verlängere die Ausleihe 71 um 2 Wochen.",
        "请把71号借阅续借2周。",
    ],
)
def test_an_order_in_any_language_runs_with_only_what_it_speaks_of(prompt):
    run = guided(("renew", {"loan": 71, "weeks": 2, "urgent": True})).run(prompt)
    assert writes(run) == [("renew", {"loan": 71, "weeks": 2})]


def test_a_number_in_words_counts_if_the_model_can_point_at_them():
    prompt, call = "Renew loan 71 for two weeks.", ("renew", {"loan": 71, "weeks": 2})
    for words, made in ("two weeks", [call]), ("a fortnight", []):
        engine = guided(call, answers={"number": {"words": words, "number": "2"}})
        assert writes(engine.run(prompt)) == made


def test_a_step_that_the_model_only_padded_its_plan_with_is_dropped():
    calls = ("renew", {"loan": 71, "weeks": 2}), ("send_notice", {"to": "a@b.org", "text": "71"})
    engine = guided(*calls, answers={"another": "enough"})
    assert writes(engine.run("Renew loan 71 of a@b.org for 2 weeks.")) == renewals(71)


def renewals(*loans):
    return [("renew", {"loan": loan, "weeks": 2}) for loan in loans]


@pytest.mark.parametrize(
    ("prompt", "described", "renewed"),
    [
        ("Leo Marsh's loan of Ulysses", {"title": "Ulysses"}, [82]),
        ("Leo Marsh's loans", {"which": "all"}, [81, 82]),
        ("Leo Marsh's loans except Dune", {"which": "all", "except": "Dune"}, [82]),
        ("Leo Marsh's loans except Emma", {"which": "all", "except": "Emma"}, []),
        ("Leo Marsh's loan of Emma", {"title": "Emma"}, []),
    ],
)
def test_a_write_takes_the_records_that_the_request_describes(prompt, described, renewed):
    engine = guided(*renewals("Leo Marsh"), answers={"select": described})
    run = with_sweeps_approved(engine, f"Renew {prompt} for 2 weeks.")
    assert [(call["loan"], call["weeks"]) for _, call in writes(run)] == [(n, 2) for n in renewed]


def test_a_write_that_the_model_spells_in_two_ways_runs_once():
    run = guided(*renewals("Ada Byrne", 71)).run("Renew Ada Byrne's loan 71 for 2 weeks.")
    assert writes(run) == renewals(71)


def test_a_part_of_an_address_is_not_the_address():
    engine = guided(("send_notice", {"to": "ann@b.org", "text": "Hi"}))
    assert writes(engine.run('Email jo.ann@b.org "Hi".')) == []


@pytest.mark.parametrize(("completes", "renewed"), [("yes", [82]), ("no", [])])
def test_the_next_message_may_complete_the_order_that_lacked_it(completes, renewed):
    first = guided(*renewals("Leo Marsh")).run("Renew Leo Marsh's loan for 2 weeks.")
    answers = {"select": {"title": "Ulysses"}, "completes": completes}
    answers["intent"] = lambda text: "do" if "Renew" in text else "ask"
    run = guided(*renewals("Leo Marsh"), answers=answers).resume(first, "The Ulysses one.")
    assert writes(run) == renewals(*renewed)


def test_a_doubtful_write_asks_the_user_if_it_can():
    answers = {"select": lambda text: {"title": "Ulysses" if "Ulysses" in text else ""}}
    engine = guided(*renewals("Leo Marsh"), tools=[*TOOLS, ts.ask_user], answers=answers)
    run = engine.run("Renew Leo Marsh's loan for 2 weeks.")
    (pending,) = run.pending
    assert (writes(run), "81, 82" in pending.arguments["question"]) == ([], True)
    run = engine.resume(run, decisions={pending.id: ts.Resolve("Ulysses")})
    assert writes(run) == renewals(82)


def test_an_id_in_a_follow_up_is_not_replaced_by_the_last_result():
    first = guided(("list_loans", {"member_id": "M-1"})).run("List the loans of member M-1.")
    run = guided(*renewals(82)).resume(first, "Renew loan 82 for 2 weeks, it is overdue.")
    assert writes(run) == renewals(82)


def test_the_model_says_which_tools_write_where_none_is_declared_read_only():
    def withdraw(account: int, amount: float) -> float:
        """Withdraw money."""

    def add(a: int, b: int) -> int:
        """Add two numbers."""
        return a + b

    calls = ("withdraw", {"account": 1234, "amount": 50}), ("add", {"a": 2, "b": 3})
    answers = {
        "changes": lambda text: {"verb": "", "answer": "acts" if "money" in text else "informs"}
    }
    engine = guided(*calls, tools=[withdraw, add], answers=answers)
    asked = engine.run("Should I withdraw 50 from account 1234, and what is 2 plus 3?")
    assert asked.get_successful_tools() == ["add"]


def test_a_write_that_the_limit_on_calls_cuts_off_is_not_called_done():
    engine = guided(*renewals("Ada Byrne"), limits=ts.Limits(max_tool_calls=1))
    run = engine.run("Renew Ada Byrne's loan for 2 weeks.")
    assert (writes(run), "no more calls could be made" in run.final_result) == ([], True)


@pytest.mark.parametrize(
    "returned", [False, {"status": "failed"}, "Cannot renew: it is reserved", "Loan 71 not found"]
)
def test_a_write_that_returns_its_failure_is_not_called_done(returned):
    def renew(loan_id: int):
        """Renew a loan."""
        return returned

    engine = guided(("renew", {"loan_id": 71}), tools=[renew], answers={"outcome": "failed"})
    *items, run = engine.stream("Renew loan 71.")
    assert run.final_result.startswith("I could not complete renew")
    assert [each.text for each in items if isinstance(each, ts.Delta)] == [run.final_result]


def test_a_schema_may_allow_any_item():
    schema = {"type": "object", "properties": {"of": {"type": "array", "items": True}}}
    count = ts.Tool("count", "Count things.", schema, lambda of: len(of), read_only=True)
    run = guided(("count", {"of": [4, 5]}), tools=[count]).run("Count the things 4 and 5.")
    assert run.execution_history[0].result == 2


def test_a_question_that_the_model_can_answer_gets_no_call():
    engine = guided(("find_member", {"name": "France"}), answers={"quiz": "Paris"})
    assert engine.run("What is the capital of France?").execution_history == []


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


def test_a_read_is_made_for_each_item_that_a_lookup_finds():
    run = guided(("due_date", {"loan_id": "Leo Marsh"})).run("When are Leo Marsh's loans due?")
    assert [e.result for e in run.execution_history if e.tool == "due_date"] == ["May 11", "May 12"]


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
    assert pending.arguments == {"loan": 71, "weeks": 2, "urgent": False}
    engine = guided(*calls, tools=tools)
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
    engine = ts.Engine(Slipping([bad]), TOOLS, guided=True, retry=ts.Retry(base_delay=0))
    run = engine.run("How many copies of Emma are there?")
    assert "retrying" in run.path
    assert (calls_of(run), run.final_result) == ([("copies", "Emma")], "All done!")


def test_a_call_written_into_the_answer_does_not_run():
    stray = json.dumps({"name": "renew", "arguments": {"loan": 1, "weeks": 1}})
    engine = ts.Engine(Slipping([stray], None), TOOLS, guided=True, retry=ts.Retry(base_delay=0))
    run = engine.run("How many copies of Emma are there?")
    assert (writes(run), run.final_result) == ([], "All done!")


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
    assert len(engine.model.requests) == len(questions(run)) == run.usage.requests
    assert ts.replay(journal, engine) == run
    assert "Functions:" in ts.report(run)


def test_a_question_counts_against_the_limit_on_tokens():
    model = Slipping([ts.Reply('{"answer": "ask"}', usage=ts.Usage(500, 20, 1))], "intent")
    engine = ts.Engine(model, TOOLS, guided=True, limits=ts.Limits(max_total_tokens=100))
    run = engine.run("How many copies of Emma are there?")
    assert (run.exhausted_reason, run.execution_history) == ("max_total_tokens", [])


def test_resuming_after_bad_answers_asks_the_model_afresh():
    engine = ts.Engine(Slipping(["Sure!"] * 3), TOOLS, guided=True, retry=ts.Retry(base_delay=0))
    run = engine.run("How many copies of Emma are there?")
    assert run.exhausted_reason == "bad_replies"
    assert engine.resume(run).final_result == "All done!"


def test_a_model_that_thinks_first_gets_room_to_answer():
    class Thinker(Careless):
        def send(self, request):
            if request.max_tokens:
                return ts.Reply("<think>The user", "max_tokens")
            return ts.Reply(f"<think>Easy.</think>{super().send(request).text}")

    model = Thinker(("copies", {"title": "Emma"}))
    run = ts.Engine(model, TOOLS, guided=True).run("Is Emma in?")
    assert (calls_of(run), run.final_result) == ([("copies", "Emma")], "All done!")


def test_only_what_is_sent_of_the_tools_counts_against_the_window():
    class Small(Careless):
        def describe(self):
            return ts.Profile(window=8192)

    tools = [ts.tool(renew, name=f"renew_{n}") for n in range(101)]
    assert ts.Engine(Small(quiz="Hello"), tools, guided=True).run("hi").state == "done"


def test_a_write_whose_result_quotes_a_failure_has_not_failed():
    def send_notice(to: str, text: str):
        """Send an email to an address."""
        return f"sent: {text}"

    call = "send_notice", {"to": "a@b.org", "text": "Keys not found"}
    answers = {"outcome": lambda text: "failed" if "not found" in text else "done"}
    run = guided(call, tools=[send_notice], answers=answers).run('Email a@b.org "Keys not found".')
    assert run.final_result == "All done!"


def test_an_order_that_no_tool_carries_out_runs_none():
    def transfer(account_id: str, euros: float):
        """Transfer money out of an account."""

    run = guided(tools=[copies, transfer]).run("Transform the 50 euros on A-1 into dollars")
    assert (run.state, "transfer" in run.get_successful_tools()) == ("done", False)


def test_each_phase_and_child_plans_with_its_own_tools():
    phases = [ts.Phase("look", tools=[due_date]), ts.Phase("act", tools=[renew])]
    workflow = ts.Workflow(phases, [ts.Move("look", "act", after="due_date")])
    child = guided(("due_date", {"loan_id": 71}), *renewals(71), tools=[], workflow=workflow)
    task = "Renew loan 71 for 2 weeks."
    run = guided(("desk", {"task": task}), tools=[child.as_tool("desk", "Renews.")]).run(task)
    ran = [event.tool for event in run.events if event.type == "call_started"]
    assert ran == ["desk", "due_date", "renew"]
