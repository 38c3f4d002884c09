"""Guided mode on searches, dates and conditions: the model describes, and code computes."""

from decimal import Decimal

import pytest
from careless import Careless, calls_of, with_sweeps_approved

import toolstate as ts

TODAY = "Today is Thursday, 2031-03-13."
JOBS = [
    {"job_id": f"J-{n}", "assignee": f"{who}@example.com", "state": state, "due": f"2031-03-{day}"}
    for n, (who, state, day) in enumerate(
        [("ida", "Open", 20), ("ida", "Open", 11), ("ida", "Done", 15), ("tom", "Open", 14)]
    )
]


@ts.tool(read_only=True)
def find_email(name: str) -> str:
    """Find the email of a colleague."""
    return f"{name.lower()}@example.com"


@ts.tool(read_only=True)
def search_jobs(assignee: str = "", state: str = "") -> list:
    """Search the jobs, and return each 'job_id' with its details.

    Args:
        state: One of "Open", "Done".
    """
    return [j for j in JOBS if assignee in ("", j["assignee"]) and state in ("", j["state"])]


@ts.tool(read_only=True)
def get_account(account_id: str):
    """Get an account's balance and age."""
    return {"balance": Decimal({"A-1": "5000.00", "A-2": "99.50"}[account_id]), "age_days": 12}


def drop_job(job_id: str):
    """Drop a job."""


def add_job(title: str, due: str, state: str):
    """Add a job.

    Args:
        due: The day, as YYYY-MM-DD.
    """


def close_account(account_id: str):
    """Close an account."""


def flag_account(account_id: str):
    """Flag an account."""


WRITES = [drop_job, add_job, close_account, flag_account]


def run_of(prompt, *calls, require=(), **answers):
    tools = [find_email, search_jobs, get_account, *WRITES]
    model = Careless(*calls, **answers)
    engine = ts.Engine(model, tools, system=TODAY, guided=True, require=require)
    return with_sweeps_approved(engine, prompt)


def written(*args, **answers):
    names = [each.__name__ for each in WRITES]
    return [call for call in calls_of(run_of(*args, **answers)) if call[0] in names]


@pytest.mark.parametrize(
    ("words", "described", "dropped"),
    [
        ("Ida's open jobs", {"which": "all", "traits": ["open"]}, [0, 1]),
        ("Ida's first job", {"which": "first"}, [1]),
        ("Ida's last job", {"which": "last"}, [0]),
        ("Ida's next job", {"which": "next"}, [2]),
        ("Ida's overdue jobs", {"which": "all", "when": "overdue"}, [1]),
        ("Ida's job", {}, []),
        ("all jobs", {"which": "all"}, []),
    ],
)
def test_code_picks_the_rows_that_the_model_describes(words, described, dropped):
    answers = {
        "select": {"things": "jobs", "person": "Ida"} | described,
        "date": {"when": "overdue", "relation": "past", "day": "none"},
    }
    made = written(f"Drop {words}.", ("drop_job", {"job_id": "J-3"}), **answers)
    assert made == [("drop_job", f"J-{n}") for n in dropped]


@pytest.mark.parametrize(
    ("words", "day", "due"),
    [
        ("mañana", "tomorrow", "2031-03-14"),
        ("on Monday", "Monday", "2031-03-17"),
        ("next Friday", "next Friday", "2031-03-21"),
        ("in three weeks", "3 weeks", "2031-04-03"),
        ("am 4. Mai", "May 4", "2031-05-04"),
        ("on 4 May 2032", "May 4 2032", "2032-05-04"),
        ("on 4 May", "May 5", None),
        ("on 30 February", "February 30", None),
        ("some day", "none", None),
    ],
)
def test_code_counts_the_days_and_spells_a_choice_as_its_description_does(words, day, due):
    call = "add_job", {"title": "Paint", "due": "2020-01-01", "state": "open"}
    date = {"when": words, "relation": "on", "day": day}
    made = written(f"Add the open job 'Paint', due {words}.", call, date=date)
    assert made == ([("add_job", "Paint", due, "Open")] if due else [])


def conditional(account, otherwise="", **changes):
    condition = "if its balance is below 100"
    calls = [(name, {"account_id": account}) for name in ("get_account", "close_account")]
    answers = {
        "condition": {"order": "if", "word": "if", "condition": condition, "otherwise": otherwise},
        "test": {"subject": "balance", "operator": "<", "value": "100"} | changes,
    }
    return [f"Close account {account} {condition}. {otherwise}".strip(), *calls], answers


@pytest.mark.parametrize(("account", "closed"), [("A-1", False), ("A-2", True)])
def test_a_condition_compares_the_decimal_that_it_names(account, closed):
    args, answers = conditional(account)
    assert written(*args, **answers) == ([("close_account", account)] if closed else [])


@pytest.mark.parametrize("slip", [{"operator": "other"}, {"value": "9000"}])
def test_a_condition_that_cannot_be_checked_changes_nothing(slip):
    args, answers = conditional("A-2", **slip)
    assert "I changed nothing" in run_of(*args, **answers).final_result
    assert written(*args, **answers) == []


def test_a_condition_that_the_model_overlooks_shows_in_its_spare_number():
    args, answers = conditional("A-1")
    assert written(*args, test=answers["test"]) == []


def test_what_is_ordered_otherwise_runs_when_the_condition_fails():
    (prompt, read, _), answers = conditional("A-1", "Otherwise flag it.")
    flag = "flag_account", {"account_id": "A-1"}
    assert written(prompt, read, flag, **answers) == [("flag_account", "A-1")]


def test_require_does_not_bring_back_a_write_whose_condition_failed():
    args, answers = conditional("A-1")
    run = run_of(*args, require=["close_account"], **answers)
    assert (run.state, run.get_successful_tools()) == ("exhausted", ["get_account"])


@pytest.mark.parametrize(
    ("words", "relation", "day", "dropped"),
    [
        ("between March 11 and March 15", "between", "March 11 and March 15", [1, 2]),
        ("between March 11 and March 15", "on", "March 11", []),
        ("on March 15 before 9:00", "before", "March 15 at 9:00", [2]),
        ("from now on", "none", "none", [2, 0]),
    ],
)
def test_a_period_is_never_wider_or_narrower_than_its_words(words, relation, day, dropped):
    answers = {
        "select": {"things": "jobs", "which": "all", "person": "Ida", "when": words},
        "date": {"when": words, "relation": relation, "day": day},
        "tense": "future",
    }
    made = written(f"Drop Ida's jobs {words}.", ("drop_job", {"job_id": ""}), **answers)
    assert made == [("drop_job", f"J-{n}") for n in dropped]


def test_two_calls_do_not_share_a_date_that_is_meant_for_one():
    days = {"Paint": "2031-03-17", "Sweep": "2031-03-18"}
    calls = [("add_job", {"title": t, "due": day, "state": "Open"}) for t, day in days.items()]
    date = {"when": "on Monday", "relation": "on", "day": "Monday"}
    assert written("Add 'Paint' on Monday and 'Sweep' on Tuesday.", *calls, date=date) == []


@pytest.mark.parametrize(("more", "tools"), [("", []), (", then drop it", ["drop_job"])])
def test_a_second_write_to_a_record_that_was_found_needs_its_own_word(more, tools):
    def finish_job(job_id: str):
        """Finish a job."""

    calls = [(name, {"job_id": "Tom"}) for name in ("finish_job", "drop_job")]
    model = Careless(*calls, select={"person": "Tom"})
    engine = ts.Engine(model, [find_email, search_jobs, finish_job, drop_job], guided=True)
    run = engine.run(f"Finish Tom's job{more}.")
    assert run.get_successful_tools() == ["search_jobs", "finish_job", *tools]


@pytest.mark.parametrize(("receiver", "passed"), [("Ida", True), ("Tom", False)])
def test_someone_named_once_does_not_both_have_a_record_and_get_it(receiver, passed):
    def pass_job(job_id: str, to: str):
        """Pass a job on."""

    model = Careless(
        ("pass_job", {"job_id": "", "to": "Ida"}),
        select={"person": "Ida", "traits": ["done"]},
        named={"words": receiver, "answer": "named"},
    )
    engine = ts.Engine(model, [find_email, search_jobs, pass_job], guided=True)
    run = engine.run("Tom, Ida: pass the done job on.")
    assert ("pass_job" in run.get_successful_tools()) == passed


@pytest.mark.parametrize("drafted", ["sky-blue", "sky"])
def test_a_choice_that_a_tool_refuses_is_respelt_from_its_refusal(drafted):
    def paint(colour: str):
        """Paint the wall."""
        if colour != "Sky blue":
            raise ValueError("Colour not valid. Choose from 'Red', 'Sky blue'.")

    model = Careless(("paint", {"colour": drafted}), field="Sky blue")
    run = ts.Engine(model, [find_email, paint], guided=True).run("Paint the red wall sky-blue.")
    assert calls_of(run) == [("paint", drafted), ("paint", "Sky blue")]


@pytest.mark.parametrize(
    ("words", "answers", "dropped"),
    [
        ("Ida's open or done jobs", {}, [2, 0, 1]),
        ("Ida's done jobs", {}, [2]),
        ("Ida's newest job", {"select": {"person": "Ida"}, "order": "last"}, [0]),
        ("Ida's newest job", {"select": {"person": "Ida"}, "order": "one"}, []),
    ],
)
def test_what_the_model_misses_in_a_description_still_counts(words, answers, dropped):
    usual = {
        "select": {"person": "Ida", "which": "all"},
        "which": {"answer": "all", "word": "newest"},
    }
    made = written(f"Drop {words}.", ("drop_job", {"job_id": "J-3"}), **usual | answers)
    assert made == [("drop_job", f"J-{n}") for n in dropped]


def test_a_trait_that_no_record_spells_is_judged_by_state_and_date():
    answers = {
        "select": {"person": "Ida", "which": "all", "traits": ["pending"]},
        "tense": "future",
        "field": "state",
        "fits": lambda text: "yes" if text.startswith("Open") else "no",
    }
    made = written("Drop Ida's pending jobs.", ("drop_job", {"job_id": "J-3"}), **answers)
    assert made == [("drop_job", "J-0")]


@pytest.mark.parametrize(("week", "due"), [("next", "2031-03-21"), ("none", "2031-03-14")])
def test_a_weekday_keeps_the_week_that_the_model_dropped(week, due):
    call = "add_job", {"title": "Paint", "due": "", "state": "Open"}
    date = {"when": "next Friday", "relation": "on", "day": "Friday"}
    made = written("Add the open job 'Paint', due next Friday.", call, date=date, week=week)
    assert made == [("add_job", "Paint", due, "Open")]


def test_a_quote_that_one_argument_has_taken_is_not_given_to_another():
    def invite(title: str, guest: str):
        """Invite a guest."""

    model = Careless(("invite", {"title": "Tea for Ida Moss", "guest": "Ida Moss"}))
    run = ts.Engine(model, [search_jobs, invite], guided=True).run("Invite to 'Tea for Ida Moss'.")
    assert calls_of(run) == [("invite", "Tea for Ida Moss", "Ida Moss")]


@pytest.mark.parametrize(
    ("drafted", "made"),
    [({"field": "state", "value": "Done"}, [("edit_job", "J-1", "state", "Done")]), ({}, [])],
)
def test_a_setter_needs_its_field_and_value_though_they_are_optional(drafted, made):
    def edit_job(job_id: str = "", field: str = "", value: str = ""):
        """Change a job.

        Args:
            field: One of "assignee", "state".
        """

    model = Careless(("edit_job", {"job_id": "J-1"} | drafted))
    run = ts.Engine(model, [search_jobs, edit_job], guided=True).run("Edit job J-1 to done.")
    assert calls_of(run) == made


def test_a_question_inside_a_quote_does_not_make_an_order_a_question():
    call = "add_job", {"title": "Why?", "due": "2031-03-17", "state": "Open"}
    prompt = "Put in the open job 'Why?' for 2031-03-17"
    made = written(prompt, call, intent=lambda text: "ask" if "?" in text else "do")
    assert made == [("add_job", "Why?", "2031-03-17", "Open")]


@pytest.mark.parametrize(("decision", "dropped"), [(ts.Approve(), 2), (ts.Deny(), 0)])
def test_writes_to_records_that_were_only_described_are_shown_together_first(decision, dropped):
    select = {"things": "jobs", "person": "Ida", "which": "all", "traits": ["open"]}
    model = Careless(("drop_job", {"job_id": "J-3"}), select=select)
    engine = ts.Engine(model, [find_email, search_jobs, drop_job], system=TODAY, guided=True)
    run = engine.run("Drop Ida's open jobs.")
    assert not run.writes
    note = '2 records that have "Ida" and have "Open": drop_job'
    assert [(each.reason, each.note) for each in run.pending] == [("approval", note)] * 2
    run = engine.resume(run, decisions={each.id: decision for each in run.pending})
    assert (run.state, len(run.writes)) == ("done", dropped)
