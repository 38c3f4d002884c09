"""Guided mode in the loop: lookups, turns, pauses, and a model that slips."""

import asyncio
import json
from dataclasses import dataclass
from typing import Annotated

import pytest
from believer import Believer, approved, calls_of, is_a_question, writes_of

import toolstate as ts

MemberId, LoanId = Annotated[str, ts.Id("member")], Annotated[int, ts.Id("loan")]


@dataclass
class Member:
    card: MemberId
    email: str


@dataclass
class Loan:
    number: LoanId
    title: str


MEMBERS = {
    "Ada Byrne": Member("M-1", "ada@example.com"),
    "Leo Marsh": Member("M-2", "leo@example.com"),
}
LOANS = {"M-1": [Loan(71, "Emma")], "M-2": [Loan(81, "Dune"), Loan(82, "Ulysses")]}


@ts.tool(read_only=True)
def find_member(name: str) -> Member:
    """Find a library member by name."""
    return MEMBERS[name]


@ts.tool(read_only=True)
def list_loans(member: MemberId) -> list[Loan]:
    """List the loans of a member."""
    return LOANS[member]


@ts.tool(read_only=True)
def due_date(loan: LoanId) -> str:
    """When a loan is due."""
    return f"May {loan - 70}"


@ts.tool(read_only=True)
def copies(title: str) -> int:
    """Count the copies of a book on the shelf."""
    return {"emma": 2, "atlas": 9}[title.lower()]


def renew(loan: LoanId, weeks: int, urgent: bool = False):
    """Renew a loan."""


def send_notice(to: str, text: str):
    """Send an email to an address."""


TOOLS = [find_member, list_loans, due_date, copies, renew, send_notice]
ADDRESS = ("to", "address")


def guided(model, tools=TOOLS, **options):
    return ts.Engine(model, tools, guided=True, **options)


def renewing(*words, beliefs=(), loan=None, **options):
    calls = [{"loan": loan, "weeks": "2"}]
    return guided(Believer("renew", *beliefs, calls=calls, words=words), **options)


def counting(model=Believer, **options):
    return model("ask", "copies", calls=[{"title": "Emma"}], **options)


def test_a_name_leads_to_an_id_through_the_tools_that_declare_it():
    run = renewing("Ada Byrne").run("Renew Ada Byrne's loan for 2 weeks.")
    assert [call.arguments for message in run.messages for call in message.calls] == [
        {"name": "Ada Byrne"},
        {"member": "$[0].card"},
        {"loan": "$[1][0].number", "weeks": 2},
    ]
    assert run.final_result == "I ran renew(loan=71, weeks=2), which returned null."


def test_the_model_is_asked_what_a_parameter_is_only_once_for_an_engine():
    engine, prompt = renewing("Ada Byrne"), "Renew Ada Byrne's loan for 2 weeks."
    first = engine.run(prompt)
    sent = len(engine.model.requests)
    second = engine.run(prompt)
    assert len(engine.model.requests) - sent < sent
    assert [each.type for each in first.events] == [each.type for each in second.events]


def test_a_marker_is_not_sent_to_a_server_and_needs_its_argument():
    from toolstate.engine.models.schemas import parameters_of

    assert parameters_of(list_loans._spec)["properties"] == {"member": {"type": "string"}}

    def bare(loan: Annotated[int, ts.Id]): ...

    for wrong in (lambda: ts.tool(bare), lambda: ts.Id(""), lambda: ts.Period("from")):
        with pytest.raises(ts.ToolstateError, match=r"Id|Period"):
            wrong()


@pytest.mark.parametrize("drafted", ["Ada Byrne", "ada.byrne@example.org"])
def test_an_address_is_looked_up_from_the_name(drafted):
    calls = [{"to": drafted, "text": "we close at five"}]
    engine = guided(Believer("send_notice", "find_member", ADDRESS, calls=calls))
    run = engine.run('Send Ada Byrne "We close at five".')
    assert not any(request.tools for request in engine.model.requests)
    assert writes_of(run) == [("send_notice", "ada@example.com", "We close at five")]


def test_a_part_of_an_address_is_not_the_address():
    model = Believer("send_notice", ADDRESS, calls=[{"to": "ann@b.org", "text": "Hi"}])
    assert not guided(model).run('Send jo.ann@b.org "Hi".').writes


def test_the_id_of_one_thing_is_not_passed_as_the_id_of_another():
    run = renewing(loan="M-1").run("Renew the loan of member M-1 by 2 weeks.")
    assert writes_of(run) == [("renew", 71, 2)]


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
    model = Believer("renew", calls=[{"loan": "71", "weeks": "2", "urgent": "true"}])
    assert writes_of(guided(model).run(prompt)) == [("renew", 71, 2)]


def test_no_write_is_made_where_the_model_sees_a_question():
    run = renewing(loan="71", beliefs=["ask"]).run("Should I renew loan 71 for 2 weeks?")
    assert (run.state, run.writes) == ("done", [])


@pytest.mark.parametrize(
    ("prompt", "words", "which", "renewed"),
    [
        ("Leo Marsh's loan of Ulysses", ["Ulysses"], "one", [82]),
        ("Leo Marsh's loan of Ulysses", [], "one", [82]),
        ("Leo Marsh's loans", [], "all", [81, 82]),
        ("Leo Marsh's loan of Emma", ["Emma"], "one", []),
        ("Leo Marsh's loan", [], "one", []),
    ],
)
def test_a_write_takes_the_records_that_the_request_describes(prompt, words, which, renewed):
    engine = renewing("Leo Marsh", *words, beliefs=[which, "no"])
    run = approved(engine, engine.run(f"Renew {prompt} for 2 weeks."))
    assert [each[:3] for each in writes_of(run)] == [("renew", each, 2) for each in renewed]


@pytest.mark.parametrize(("completes", "renewed"), [("yes", [("renew", 82, 2)]), ("no", [])])
def test_the_next_message_may_complete_the_order_that_lacked_it(completes, renewed):
    first = renewing("Leo Marsh", beliefs=["no"]).run("Renew Leo Marsh's loan for 2 weeks.")
    assert "81, 82" in first.final_result
    engine = renewing("Leo Marsh", "Ulysses", beliefs=[completes])
    assert writes_of(engine.resume(first, "The Ulysses one.")) == renewed


def test_a_missing_value_is_asked_for_as_a_form_asks():
    first = guided(Believer("renew", calls=[{"loan": "71"}])).run("Renew loan 71.")
    assert first.final_result.endswith("a value for weeks. What should I put for weeks?")
    assert writes_of(renewing(loan="71").resume(first, "2")) == [("renew", 71, 2)]


def test_a_doubtful_write_asks_the_user_if_it_can():
    engine = renewing("Leo Marsh", beliefs=["no"], tools=[*TOOLS, ts.ask_user])
    run = engine.run("Renew Leo Marsh's loan for 2 weeks.")
    (pending,) = run.pending
    assert (run.writes, "81, 82" in pending.arguments["question"]) == ([], True)
    run = engine.resume(run, decisions={pending.id: ts.Resolve("Ulysses")})
    assert writes_of(run) == [("renew", 82, 2)]


def listed(member):
    model = Believer("ask", "list_loans", calls=[{"member": member}])
    return guided(model).run(f"List the loans of member {member}.")


def test_a_follow_up_is_about_the_last_result_unless_it_gives_an_id_or_names_someone_else():
    assert writes_of(renewing(loan="71").resume(listed("M-1"), "Renew it for 2 weeks.")) == [
        ("renew", 71, 2)
    ]
    run = renewing(loan="82").resume(listed("M-1"), "Renew loan 82 for 2 weeks.")
    assert writes_of(run) == [("renew", 82, 2)]
    assert (
        not renewing("Max Ode", loan="71")
        .resume(listed("M-1"), "Renew Max Ode's for 2 weeks.")
        .writes
    )


@pytest.mark.parametrize(("kind", "ran"), [("informs", ["add"]), ("acts", [])])
def test_the_model_says_which_tools_write_where_none_is_declared_read_only(kind, ran):
    def add(a: int, b: int) -> int:
        """Add two numbers."""
        return a + b

    model = Believer("ask", kind, calls=[{"a": "2", "b": "3"}])
    assert guided(model, [add]).run("What is 2 plus 3?").get_successful_tools() == ran


def test_a_write_that_the_limit_on_calls_cuts_off_is_not_called_done():
    engine = renewing("Ada Byrne", limits=ts.Limits(max_tool_calls=1))
    run = engine.run("Renew Ada Byrne's loan for 2 weeks.")
    assert (run.writes, "no more calls could be made" in run.final_result) == ([], True)


def test_a_schema_may_allow_any_item():
    schema = {"type": "object", "properties": {"of": {"type": "array", "items": True}}}
    count = ts.Tool("count", "Count things.", schema, lambda of: len(of), read_only=True)
    run = guided(Believer(calls=[{"of": ["4", "5"]}]), [count]).run("Count the things 4 and 5.")
    assert run.execution_history[0].result == 2


def test_a_question_that_the_model_can_answer_gets_no_call():
    engine = guided(Believer("ask", calls=[{"answer": "Paris"}]))
    assert engine.run("What is the capital of France?").execution_history == []


def test_after_a_failed_lookup_the_answer_says_so_and_the_model_has_no_say():
    run = renewing("Max Ode").run("Renew Max Ode's loan for 2 weeks.")
    assert not run.writes
    assert "could not find" in run.final_result and "Max Ode" in run.final_result
    assert "Guided mode answers" in ts.report(run)


def test_a_read_is_made_for_each_item_that_a_lookup_finds():
    engine = guided(Believer("ask", "due_date", words=["Leo Marsh"]))
    run = engine.run("When are Leo Marsh's loans due?")
    assert [e.result for e in run.execution_history if e.tool == "due_date"] == ["May 11", "May 12"]


def test_a_guards_refusal_brings_the_lookup_that_it_asks_for():
    def checked(arguments, history):
        return None if any(e.tool == "due_date" for e in history) else "call due_date first"

    engine = renewing(loan="71", tools=[due_date, ts.tool(renew, guard=checked)])
    assert engine.run("Renew loan 71 for 2 weeks.").get_successful_tools() == ["due_date", "renew"]


def test_what_looks_like_a_reference_in_the_users_text_stays_text():
    calls = [{"to": "Ada Byrne", "text": "$[0].card"}]
    engine = guided(Believer("send_notice", "find_member", ADDRESS, calls=calls))
    run = engine.run('Send Ada Byrne "$[0].card"')
    assert writes_of(run) == [("send_notice", "ada@example.com", "$[0].card")]


def test_a_run_goes_on_from_its_recorded_plan_whatever_the_model_now_says(tmp_path):
    tools = [find_member, list_loans, ts.tool(renew, approval=True), send_notice]
    model = Believer(
        *("renew", "send_notice", "find_member", ADDRESS),
        calls=[{"weeks": "2", "to": "Ada Byrne", "text": "Renewed"}],
        words=["Ada Byrne"],
        clauses=[("do", "Renew Ada"), ("do", "send her")],
    )
    journal, prompt = (
        tmp_path / "run.jsonl",
        'Renew Ada Byrne\'s loan for 2 weeks, send her "Renewed".',
    )
    (pending,) = guided(model, tools).run(prompt, journal=journal).pending
    assert pending.arguments == {"loan": 71, "weeks": 2, "urgent": False}
    engine = guided(Believer("ask"), tools)
    run = engine.resume(journal, decisions={pending.id: ts.Approve()})
    assert writes_of(run) == [
        ("renew", 71, 2, False),
        ("send_notice", "ada@example.com", "Renewed"),
    ]
    assert not engine.model.requests
    assert ts.replay(journal, engine) == run
    assert "number" in ts.diagram(run, view="dataflow")


@pytest.mark.parametrize("native_tools", [True, False])
def test_it_is_on_by_default_for_a_model_with_no_tool_support(native_tools):
    model = counting(native_tools=native_tools)
    run = asyncio.run(ts.Engine(model, TOOLS).arun("How many copies of Emma are there?"))
    assert bool(model.requests[0].tools) == native_tools
    assert run.get_successful_tools() == ([] if native_tools else ["copies"])
    assert run.usage.requests == len(model.requests)


def slipping(slips, in_a_question=True, **options):
    """An engine whose model gives `slips` in place of its first replies of one kind."""
    slips = list(slips)

    class Slipping(Believer):
        def send(self, request):
            if slips and is_a_question(request) == in_a_question:
                return ts.Scripted([slips.pop(0)]).send(request)
            return super().send(request)

    return guided(counting(Slipping), retry=ts.Retry(base_delay=0), **options)


@pytest.mark.parametrize("bad", ["Sure!", "[]", "{}", ConnectionError])
def test_a_reply_that_ignores_the_grammar_is_retried(bad):
    run = slipping([bad]).run("How many copies of Emma are there?")
    assert "retrying" in run.path
    assert (calls_of(run), run.final_result) == ([("copies", "Emma")], "All done!")


def test_a_call_written_into_the_answer_does_not_run():
    stray = json.dumps({"name": "renew", "arguments": {"loan": 1, "weeks": 1}})
    run = slipping([stray], in_a_question=False).run("How many copies of Emma are there?")
    assert (run.writes, run.final_result) == ([], "All done!")


def test_resuming_after_bad_answers_asks_the_model_afresh():
    engine = slipping(["Sure!"] * 3)
    run = engine.run("How many copies of Emma are there?")
    assert run.exhausted_reason == "bad_replies"
    assert engine.resume(run).final_result == "All done!"


def test_a_typed_answer_follows_the_calls():
    @dataclass
    class Stock:
        count: int

    run = guided(counting(), output=Stock).run("How many copies of Emma are there?")
    assert (run.get_successful_tools(), run.output) == (["copies"], Stock(1))


def test_a_real_server_enforces_the_grammar(ollama_host, ollama_model):
    options = {"temperature": 0, "num_predict": 400}
    with ts.Ollama(ollama_model, host=ollama_host, options=options) as model:
        engine = guided(model, [find_member], limits=ts.Limits(max_iterations=1))
        run = engine.run("Find the library member Ada Byrne.")
    assert any(event.type == "consulted" for event in run.events)
    assert "retrying" not in run.path


def test_a_question_is_an_event_and_is_not_asked_again_after_a_crash(tmp_path):
    engine, journal = renewing("Ada Byrne"), tmp_path / "run.jsonl"
    items = engine.stream("Renew Ada Byrne's loan for 2 weeks.", journal=journal)
    next(item for item in items if getattr(item, "type", "") == "consulted")
    items.close()
    run = engine.resume(journal)
    assert writes_of(run) == [("renew", 71, 2)]
    assert len({str(each) for each in engine.model.requests}) == len(engine.model.requests)
    assert len(engine.model.requests) == run.usage.requests
    assert ts.replay(journal, engine) == run


def test_a_question_counts_against_the_limit_on_tokens():
    class Wordy(Believer):
        def send(self, request):
            return ts.Reply(super().send(request).text, usage=ts.Usage(500, 20, 1))

    engine = guided(counting(Wordy), limits=ts.Limits(max_total_tokens=100))
    run = engine.run("How many copies of Emma are there?")
    assert (run.exhausted_reason, run.execution_history) == ("max_total_tokens", [])


def test_a_model_that_thinks_first_gets_room_to_answer():
    class Thinker(Believer):
        def send(self, request):
            if request.max_tokens:
                return ts.Reply("<think>The user", "max_tokens")
            return ts.Reply(f"<think>Easy.</think>{super().send(request).text}")

    run = guided(counting(Thinker)).run("Is Emma in?")
    assert (calls_of(run), run.final_result) == ([("copies", "Emma")], "All done!")


def test_only_what_is_sent_of_the_tools_counts_against_the_window():
    class Small(Believer):
        def describe(self):
            return ts.Profile(window=8192)

    tools = [ts.tool(renew, name=f"renew_{n}") for n in range(101)]
    assert guided(Small("ask", calls=[{"answer": "Hello"}]), tools).run("hi").state == "done"


def test_a_tool_that_the_request_does_not_name_must_be_what_it_wants():
    prompt = "Translate loan 71 in 2 days"
    assert not renewing(loan="71", beliefs=["no"]).run(prompt).writes


def test_each_phase_and_child_plans_with_its_own_tools():
    phases = [ts.Phase("look", tools=[due_date]), ts.Phase("act", tools=[renew])]
    workflow = ts.Workflow(phases, [ts.Move("look", "act", after="due_date")])
    child, task = renewing(loan="71", tools=[], workflow=workflow), "Renew loan 71 for 2 weeks."
    engine = guided(Believer("acts", calls=[{"task": task}]), [child.as_tool("desk", "Renews.")])
    ran = [event.tool for event in engine.run(task).events if event.type == "call_started"]
    assert ran == ["desk", "due_date", "renew"]


def test_a_forms_id_is_looked_up_among_the_bound_customers_records_and_shown():
    @dataclass
    class Visit:
        member: str = "M-2"

    def extend(member: MemberId, loan: LoanId):
        """Extend a loan."""

    class Reading(Believer):
        def fill(self, grammar, call, request, key=None):
            if "items" in grammar and "properties" in grammar["items"]:
                return [super().fill(grammar["items"], call, request)]
            return super().fill(grammar, call, request, key)

    model = Reading("loan", calls=[{"copy": "my Dune loan"}], words=["Dune"])
    workflow = ts.Workflow([ts.Form(extend, bind={"member": "member"})], data=Visit)
    engine = ts.Engine(model, [find_member, list_loans], workflow=workflow)
    run = engine.run("Extend my Dune loan")
    assert calls_of(run) == [("list_loans", "M-2")]
    assert run.final_result == "Extend a loan:\n- Loan: 81\nShall I go ahead?"
    run = engine.resume(run, ts.Fill(agree=True))
    assert writes_of(run) == [("extend", 81, "M-2")]
    assert "M-2" not in str(model.requests)

    # A read that could be given another member is not used.
    renamed = ts.tool(lambda who: LOANS["M-1"], name="loans_of", read_only=True)
    run = engine.replace(tools=[renamed]).run("Extend my Dune loan")
    assert (calls_of(run), run.form.missing) == ([], ["loan"])
