"""A form that is filled in from input fields, with no model, and what becomes of its call."""

from datetime import date, time

import pytest
from desks import Case
from readers import BOOKED, TABLE

import toolstate as ts

OPEN, YES = ts.Fill(TABLE, form="book_table"), ts.Fill(agree=True)


@ts.tool(read_only=True)
def verify(pin: str) -> str | None:
    return "C-1" if pin == "4821" else None


def gated(paid, model=None, **options):
    def refund(customer: str, order: str) -> None:
        """Refund an order."""
        paid.append((customer, order))

    workflow = ts.Workflow(
        data=Case,
        phases=[
            ts.Form(verify, confirm=False, ask={"pin": "Your PIN?"}),
            ts.Phase("menu"),
            ts.Form(ts.tool(refund, **options), bind={"customer": "customer"}),
            ts.Phase("locked", say="Please call us.", final=True),
        ],
        moves=[
            ts.Move("verify", "menu", after="verify", when=bool, set=lambda id: {"customer": id}),
            ts.Move("verify", "locked", after="verify", when=lambda _, case: case.tries == 1),
            ts.Move("verify", None, after="verify", set=lambda _, case: {"tries": case.tries + 1}),
            ts.Move("menu", "refund", choose="Refund an order"),
            ts.Move("refund", "menu", after="refund"),
            ts.Move("refund", None, signal="merged", set=lambda id: {"customer": id}),
        ],
    )
    return ts.Engine(model, workflow=workflow)


def refunding(engine):
    run = engine.run(ts.Fill({"pin": "4821"}))
    assert run.final_result == "What can I do for you?"
    return engine.resume(run, ts.Fill({"order": "A7"}, form="refund"))


def test_fields_and_buttons_need_no_model(desk):
    engine = desk.engine()
    run = engine.run(ts.Fill({"day": date(2030, 3, 9), "at": time(19, 30)}, form="book_table"))
    assert (run.final_result, run.form.missing) == ("Name of the restaurant?", ["place"])
    run = engine.resume(run, ts.Fill({"place": "Lotus"}))
    assert run.form.values == TABLE | {"people": 2}
    run = engine.resume(run, ts.Fill(agree=run.form.confirming))
    assert desk.writes == [BOOKED] and run.usage.requests == 0
    assert engine.resume(run, YES).state == "done" and desk.writes == [BOOKED]


@pytest.mark.parametrize("fill", [ts.Fill({"people": 3}, agree=True), ts.Fill(agree="other")])
def test_agreeing_with_a_change_or_with_another_showing_is_no_yes(desk, fill):
    engine = desk.engine()
    assert engine.resume(engine.run(OPEN), fill).form.confirming and not desk.writes


def test_agreeing_before_the_showing_is_no_yes(desk):
    run = desk.engine().run(ts.Fill(TABLE, form="book_table", agree=True))
    assert run.form.confirming and not desk.writes


def test_the_id_of_a_showing_is_good_only_once(desk):
    engine = desk.engine()
    run = engine.run(OPEN)
    button = ts.Fill(agree=run.form.confirming)
    run = engine.resume(engine.resume(run, button), OPEN)
    engine.resume(run, button)
    assert desk.writes == [BOOKED]


def test_a_fill_moves_to_another_form_and_none_clears_a_field(desk):
    engine = desk.engine()
    run = engine.resume(engine.run(OPEN), ts.Fill({"to": "Soho"}, form="order_taxi"))
    assert (run.form.tool, run.form.values) == ("order_taxi", {"to": "Soho", "size": "car"})
    assert engine.resume(run, ts.Fill({"to": None})).form.missing == ["to"]


def test_a_fill_leaves_a_menu_that_only_says_its_text(desk):
    phases = [ts.Phase("menu", say="Pick one."), ts.Form(desk.book_table)]
    engine = ts.Engine(
        None, workflow=ts.Workflow(phases, [ts.Move("menu", "book_table", choose="B")])
    )
    assert engine.resume(engine.run("Hello"), OPEN).form.confirming


def test_a_fill_works_after_words_that_no_model_could_read(desk):
    engine = desk.engine()
    with pytest.raises(ts.ModelError, match="send a Fill") as raised:
        engine.resume(engine.run(OPEN), "No, make it three")
    assert engine.resume(raised.value.run, YES).form.confirming and not desk.writes


@pytest.mark.parametrize(
    ("fill", "cause"),
    [
        (ts.Fill({"people": "many"}), "people.*must be of type integer"),
        (ts.Fill({"place": ["Lotus"]}), "place.*must be of type string"),
        (ts.Fill({"guests": 2}), "guests is no field of book_table; the fields are: place, day"),
        (ts.Fill(form="book_room"), "no form named 'book_room'"),
    ],
)
def test_a_wrong_fill_raises_and_records_nothing(desk, tmp_path, fill, cause):
    engine, journal = desk.engine(), tmp_path / "run.jsonl"
    run = engine.run(OPEN, journal=journal)
    with pytest.raises(ValueError, match=cause):
        engine.resume(run, fill)
    assert len(ts.load(journal).events) == len(run.events)
    with pytest.raises(ValueError, match=cause):
        engine.run(ts.Fill(fill.values, form=fill.form or "book_table"))


@pytest.mark.parametrize(
    ("values", "cause"), [({"people": 9}, "maximum"), ({"day": "soon"}, "date")]
)
def test_a_value_that_breaks_a_constraint_is_asked_for_again(desk, values, cause):
    engine = desk.engine()
    run = engine.resume(engine.run(OPEN), ts.Fill(values))
    assert run.form.missing == [*values] and cause in run.final_result


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda desk: ts.Fill([1]), "values takes a dict"),
        (lambda desk: ts.Fill(agree=1), "agree takes"),
        (lambda desk: desk.engine(ask={"when": "When?"}), "when is no field"),
        (lambda desk: desk.engine(confirm="Sure?"), "confirm takes"),
        (lambda desk: desk.engine(texts={"bye": ""}), "is no text of a form"),
        (lambda desk: desk.engine(texts={"done": "{id}"}), r"it may use: \{result\}"),
        (lambda desk: desk.engine().run(ts.Fill({"to": "Soho"})), "menu is no form"),
        (lambda desk: ts.Engine(ts.Scripted([])).run(YES), "needs a workflow with a Form"),
        (lambda desk: ts.Workflow.of_forms([desk.book_table]), "a list of Forms"),
        (lambda desk: ts.Workflow([ts.Form(verify, bind={"pin": "code"})], data=Case), "code"),
        (lambda desk: ts.Workflow([ts.Form(verify, bind={"id": "customer"})], data=Case), "id"),
        (lambda desk: gated([]).run(ts.Fill(form="refund")), "no choose move leads from verify"),
    ],
)
def test_a_mistake_is_named(desk, build, cause):
    with pytest.raises(ValueError, match=cause):
        build(desk)


def test_a_failed_call_says_why_and_keeps_the_values(desk):
    engine = desk.engine()
    desk.faults.append(ValueError("we are full"))
    run = engine.resume(engine.run(OPEN), YES)
    assert run.final_result.startswith("Sorry, that did not go through: we are full\n\nBook a")
    engine.resume(run, YES)
    assert desk.writes == [BOOKED]


def test_a_guard_applies_on_top(desk):
    engine = desk.engine(rules={"guard": lambda *_: "Lotus is closed."})
    assert "Lotus is closed." in engine.resume(engine.run(OPEN), YES).final_result
    assert not desk.writes


def test_a_write_in_doubt_waits_for_a_person(desk):
    engine = desk.engine()
    desk.faults.append(TimeoutError())
    run = engine.resume(engine.run(OPEN), YES)
    [item] = run.pending
    assert item.reason == "unknown_outcome"
    run = engine.resume(run, decisions={item.id: ts.Resolve("B-2")})
    assert (run.final_result, desk.writes) == ("That is done.\nB-2", [])


def test_an_approval_applies_on_top_and_the_report_names_an_edit(desk):
    engine = desk.engine(rules={"approval": True})
    run = engine.resume(engine.run(OPEN), YES)
    assert not desk.writes
    run = engine.resume(run, decisions={run.pending[0].id: ts.Approve(arguments={"people": 4})})
    assert run.final_result.startswith("A member of staff changed this first:\n- People: 4\n")


def test_a_message_during_an_approval_withdraws_the_call_and_says_so(desk):
    engine = desk.engine(rules={"approval": True})
    run = engine.resume(engine.resume(engine.run(OPEN), YES), ts.Fill({"people": 3}, agree=True))
    assert run.final_result.startswith("Sorry, that has not been carried out.\n\nBook")
    assert run.form.values["people"] == 3 and not run.pending and not desk.writes


def test_a_form_with_no_move_after_its_call_starts_empty(desk):
    engine = ts.Engine(None, workflow=ts.Workflow([ts.Form(desk.book_table)]))
    run = engine.resume(engine.run(ts.Fill(TABLE)), YES)
    assert (run.final_result, run.form.values) == ("That is done.\nYour reference is B-1.", {})
    engine.resume(run, YES)
    assert desk.writes == [BOOKED]


def test_a_report_leads_the_question_of_the_next_form(desk):
    phases = [ts.Form(desk.book_table), ts.Form(desk.order_taxi, ask={"to": "Where to?"})]
    moves = [ts.Move("book_table", "order_taxi", after="book_table")]
    engine = ts.Engine(None, workflow=ts.Workflow(phases, moves))
    run = engine.resume(engine.run(ts.Fill(TABLE)), YES)
    assert run.final_result == "That is done.\nYour reference is B-1.\n\nWhere to?"


def test_a_bound_value_is_no_field_and_is_not_given_away():
    engine = gated(paid := [])
    run = refunding(engine)
    assert "C-1" not in f"{run.final_result} {run.form.to_dict()}"
    with pytest.raises(ValueError, match="customer is bound"):
        engine.resume(run, ts.Fill({"customer": "C-2"}))
    engine.resume(run, YES)
    assert paid == [("C-1", "A7")]


def test_a_form_shows_again_if_a_bound_value_changes():
    engine = gated(paid := [])
    run = engine.resume(engine.signal(refunding(engine), "merged", "C-2"), YES)
    assert run.form.confirming and not paid
    engine.resume(run, YES)
    assert paid == [("C-2", "A7")]


def test_a_form_shows_again_if_a_bound_value_changes_during_an_approval():
    engine = gated(paid := [], approval=True)
    run = engine.signal(engine.resume(refunding(engine), YES), "merged", "C-2")
    run = engine.resume(run, decisions={run.pending[0].id: ts.Approve()})
    assert run.form.confirming and not paid


def test_a_gate_asks_again_and_then_locks():
    engine = gated([])
    run = engine.run(ts.Fill({"pin": "1"}))
    assert run.final_result == "Sorry, that was not accepted.\nYour PIN?"
    assert engine.resume(run, ts.Fill({"pin": "2"})).final_result == "Please call us."


def test_a_message_passes_a_gate_and_goes_on_to_its_job(reader):
    engine = gated(paid := [], reader)
    run = engine.run(
        reader.means("Refund A7, PIN 4821", {"pin": "4821", "order": "A7"}, job="refund")
    )
    assert run.final_result == "Refund an order:\n- Order: A7\nShall I go ahead?"
    engine.resume(run, "Yes please")
    assert paid == [("C-1", "A7")]


def test_every_text_can_be_replaced(desk):
    texts = {
        "confirm": "{values}\n¿Lo reservo?",
        "done": "Hecho.",
        "labels": {"place": "sitio", "day": "día", "at": "hora", "people": "personas"},
        "date": "{day}/{month_number}/{year}",
        "time": "{hour}:{minute}",
    }
    engine = desk.engine(texts=texts)
    run = engine.run(OPEN)
    assert (
        run.final_result
        == "- Sitio: Lotus\n- Día: 9/3/2030\n- Hora: 19:30\n- Personas: 2\n¿Lo reservo?"
    )
    assert engine.resume(run, YES).final_result == "Hecho."


def test_confirm_may_word_the_showing_and_a_fault_in_it_is_a_bad_rule(desk):
    engine = desk.engine(confirm=lambda values: f"{values['people']} at {values['place']}?")
    assert engine.run(OPEN).final_result == "2 at Lotus?"
    run = desk.engine(confirm=lambda values: values["guests"]).run(OPEN)
    assert run.exhausted_reason == "bad_rule" and "confirm of the form book_table" in run.error
    assert engine.resume(run).final_result == "2 at Lotus?"


def test_a_value_cannot_pose_as_a_line_of_the_showing(desk):
    run = desk.engine().run(ts.Fill(TABLE | {"place": "{job}\n- People: 8"}, form="book_table"))
    assert "\n- Place: {job} - People: 8\n" in run.final_result


def test_without_confirm_a_default_does_not_replace_a_refused_value_unseen(desk):
    engine = desk.engine(confirm=False)
    run = engine.run(ts.Fill({"place": "Lotus", "people": 12}, form="book_table"))
    run = engine.resume(run, ts.Fill({"day": "2030-03-09"}))
    assert run.form.missing == ["at", "people"]
    run = engine.resume(run, ts.Fill({"at": "19:30"}))
    assert run.form.missing == ["people"]
    assert "- People: 2\n" in engine.resume(run, ts.Fill()).final_result and not desk.writes
    engine.resume(run, ts.Fill({"people": 2}))
    assert desk.writes == [BOOKED]


def test_the_model_that_answers_a_side_question_does_not_see_a_bound_value(reader):
    reader.chat = ts.Scripted(["In two days."])
    engine = gated([], reader).replace(tools=[ts.tool(lambda: 2, name="days", read_only=True)])
    run = engine.signal(refunding(engine), "merged", "C-2")
    run = engine.resume(engine.resume(run, YES), reader.means("Yes, when?", reply="yes"))
    told = reader.chat.requests[0].messages[0].text
    assert 'refund(order="A7")' in told and "C-2" not in told


def test_a_redacted_run_of_forms_replays(tmp_path):
    engine, journal = gated([]), tmp_path / "run.jsonl"
    ts.save(engine.resume(refunding(engine), YES), journal, redact=["A7", "C-1"])
    assert "A7" not in journal.read_text()
    assert ts.replay(journal, engine).state == "done"


def test_the_user_is_told_the_reason_for_a_denial_and_not_the_text_for_a_model(desk):
    engine = desk.engine(rules={"approval": True})
    run = engine.resume(engine.run(OPEN), YES)
    run = engine.resume(run, decisions={run.pending[0].id: ts.Deny("We are full.")})
    assert run.final_result.startswith("Sorry, that has not been carried out. We are full.\n\n")
