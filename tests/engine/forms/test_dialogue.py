"""A form that is filled in with words."""

from datetime import time

import pytest
from readers import BOOKED, NOW, TABLE, Reader

import toolstate as ts

SHOWING = """Book a table:
- Place: Lotus
- Day: Saturday, March 9, 2030
- At: 7:30 pm
- People: 2
Shall I go ahead?"""


@ts.tool(read_only=True)
def opening_hours() -> str:
    return "12 to 23"


def shown(engine):
    return engine.run(ts.Fill(TABLE, form="book_table"))


def opening(reader):
    quotes = {"people": "two", "place": "Lotus", "day": "tomorrow"}
    return reader.means("A table for two at Lotus tomorrow", quotes, job="book_table")


def test_a_form_asks_takes_a_correction_shows_and_writes_once(desk, reader, driver):
    engine = desk.engine(reader)
    run = driver.run(engine, opening(reader))
    assert run.state == "done" and run.final_result.endswith("\nWhat time?")
    assert (run.form.tool, run.form.missing, run.form.confirming) == ("book_table", ["at"], None)
    assert run.form.values == {"place": "Lotus", "day": "2030-03-09", "people": 2}

    quotes = {"at": "Half past seven", "people": "three"}
    run = driver.resume(engine, reader.means("Half past seven. No, make it three.", quotes))
    assert run.final_result == SHOWING.replace("People: 2", "People: 3")
    assert run.form.confirming and not desk.writes

    run = driver.resume(engine, "Yes please")
    assert desk.writes == [("book_table", BOOKED[1] | {"people": 3})]
    assert run.final_result == "That is done.\nYour reference is B-1."
    assert (run.phases, run.form) == (["menu", "book_table", "menu"], None)


def test_the_messages_that_led_into_a_form_give_values_too(desk):
    reader = Reader("Hello.")
    engine = desk.engine(reader, [opening_hours])
    run = engine.run(reader.means("I hear Lotus is good", {"place": "Lotus"}))
    assert (run.final_result, run.form) == ("Hello.", None)
    assert [tool.name for tool in reader.chat.requests[0].tools] == ["opening_hours"]
    run = engine.resume(run, reader.means("Book it", job="book_table"))
    assert run.form.values == {"place": "Lotus"}


def test_the_menu_picks_with_one_question_and_no_tools(desk, reader):
    desk.engine(reader).run(reader.means("A taxi", job="order_taxi"))
    assert reader.asked == ["job", "find"] and not reader.chat.requests
    assert not any(request.tools for request in reader.requests)


@pytest.mark.parametrize("words", ["Jasmine", "Lot", " "])
def test_text_that_the_user_did_not_write_is_dropped(desk, reader, words):
    run = desk.engine(reader).run(reader.means("At Lotus", {"place": words}, job="book_table"))
    assert run.form.values == {}


def test_text_keeps_the_spelling_of_the_user(desk, reader):
    said = reader.means("at mc  Duff's, please", {"place": "Mc Duff's."}, job="book_table")
    assert desk.engine(reader).run(said).form.values == {"place": "mc  Duff's"}


def test_a_refused_value_is_asked_for_again_with_the_reason(desk, reader):
    engine = desk.engine(reader, ask={"people": "How many of you?"})
    run = engine.resume(shown(engine), reader.means("We are twelve", {"people": "twelve"}))
    assert run.final_result.endswith("greater than the maximum of 8.\nHow many of you?")
    assert (run.form.missing, run.form.confirming) == (["people"], None)


@pytest.mark.parametrize("quotes", [{"people": "three"}, {"day": "31 February"}])
def test_a_yes_that_changes_a_value_is_no_yes(desk, reader, quotes):
    engine = desk.engine(reader)
    first = shown(engine)
    run = engine.resume(first, reader.means("Yes, three on 31 February", quotes, reply="yes"))
    assert not desk.writes and run.form.confirming != first.form.confirming


def test_a_number_in_a_question_after_a_yes_changes_nothing(desk, reader):
    said = reader.means("Yes. Has it 3 stars?", {"people": "3"}, change="no")
    reader.means("Yes.", reply="yes")
    reader.chat = ts.Scripted(["It has two."])
    engine = desk.engine(reader, [opening_hours])
    run = engine.resume(shown(engine), said)
    assert desk.writes == [BOOKED]
    assert run.final_result == "That is done.\nYour reference is B-1.\n\nIt has two."


def test_a_yes_that_changes_the_job_moves_and_the_new_form_reads_the_same_messages(desk, reader):
    engine = desk.engine(reader)
    quotes = {"place": "Lotus", "to": "Lotus", "day": "tomorrow", "at": "19:30"}
    run = engine.run(reader.means("Lotus, tomorrow, 19:30", quotes, job="book_table"))
    run = engine.resume(run, reader.means("Yes, a taxi I mean", job="order_taxi", reply="yes"))
    assert not desk.writes
    assert (run.form.tool, run.form.values) == ("order_taxi", {"to": "Lotus", "size": "car"})


def test_a_yes_that_was_sent_before_the_showing_is_no_yes(desk, reader):
    engine = desk.engine(reader)
    quotes = {"place": "Lotus", "day": "tomorrow", "at": "19:30"}
    run = engine.run(
        reader.means("Lotus tomorrow 19:30, yes", quotes, job="book_table", reply="yes")
    )
    assert run.final_result == SHOWING
    run = engine.resume(run, ts.Message("user", ["Yes please", ts.Fill()]))
    assert run.final_result == SHOWING and not desk.writes


def test_a_no_withdraws_the_showing(desk, reader):
    engine = desk.engine(reader)
    run = engine.resume(shown(engine), reader.means("No", reply="change"))
    assert run.final_result.endswith("What would you like to change?")
    assert engine.resume(run, "Yes please").final_result == SHOWING and not desk.writes


def test_an_optional_value_can_be_taken_back(desk, reader):
    engine = desk.engine(reader)
    run = engine.run(ts.Fill(TABLE | {"note": "window"}, form="book_table"))
    run = engine.resume(run, reader.means("No note", reply="change", withdraw="note"))
    assert run.final_result == SHOWING


def test_a_side_question_is_answered_with_read_only_tools_and_the_form_goes_on(desk, reader):
    def wipe() -> None: ...

    reader.chat = ts.Scripted([ts.call("opening_hours"), "From 12 to 23."])
    engine = desk.engine(reader, [opening_hours, wipe])
    first = shown(engine)
    run = engine.resume(first, "When are you open?")
    assert run.final_result == f"From 12 to 23.\n\n{SHOWING}"
    assert [tool.name for tool in reader.chat.requests[0].tools] == ["opening_hours"]
    assert run.form.confirming == first.form.confirming
    engine.resume(run, "Yes please")
    assert desk.writes == [BOOKED]


def test_a_form_goes_on_when_a_side_question_gets_no_answer(desk, reader):
    reader.chat = ts.Scripted([""] * 9)
    engine = desk.engine(reader, [opening_hours]).replace(retry=ts.Retry(attempts=1))
    run = engine.resume(shown(engine), "When are you open?")
    assert (run.state, run.error) == ("done", None)
    assert run.final_result == f"Sorry, I cannot answer that at the moment.\n\n{SHOWING}"


def test_giving_up_leaves_and_a_new_entry_starts_empty(desk, reader):
    engine = desk.engine(reader)
    run = engine.resume(engine.run(opening(reader)), "Forget it")
    assert (run.phase, run.form) == ("menu", None)
    assert run.final_result == "All right, I have dropped that."
    assert engine.resume(run, reader.means("A table", job="book_table")).form.values == {}


def test_one_reading_alone_does_not_throw_a_form_away(desk, reader):
    engine = desk.engine(reader)
    run = engine.resume(engine.run(opening(reader)), reader.means("Right", aside="cancels"))
    assert run.form.values["place"] == "Lotus"


@pytest.mark.parametrize(
    ("moves", "phase"), [([], "hall"), ([ts.Move("book_table", "bye", on="leave")], "bye")]
)
def test_giving_up_takes_a_leave_move_or_else_goes_back(desk, reader, moves, phase):
    workflow = ts.Workflow(
        [ts.Phase("hall"), ts.Form(desk.book_table), ts.Phase("bye", say="Goodbye.")],
        [
            ts.Move("hall", "book_table", choose="Book"),
            ts.Move("hall", "bye", choose="End"),
            *moves,
        ],
    )
    engine = ts.Engine(reader, workflow=workflow)
    assert engine.resume(shown(engine), "Forget it").phase == phase


def test_giving_up_the_only_form_empties_it(desk, reader):
    engine = ts.Engine(reader, workflow=ts.Workflow([ts.Form(desk.book_table)]))
    run = engine.resume(engine.run(ts.Fill(TABLE)), "Forget it")
    assert engine.resume(run, "Yes please").form.values == {}


def test_without_confirm_the_call_is_made_once_and_not_from_old_messages(desk, reader):
    engine = desk.engine(reader, confirm=False)
    run = engine.resume(engine.run(opening(reader)), reader.means("19:30", {"at": "19:30"}))
    assert desk.writes == [BOOKED]
    run = engine.resume(run, reader.means("Another table", job="book_table"))
    assert desk.writes == [BOOKED] and run.form.values == {}


def test_a_time_with_two_readings_is_shown_in_full_or_else_asked_about(desk, reader):
    said = reader.means("At 8", {"at": "8"})
    engine = desk.engine(reader)
    assert "8:00 pm" in engine.resume(engine.run(opening(reader)), said).final_result
    engine = desk.engine(reader, confirm=False)
    run = engine.resume(engine.run(opening(reader)), said)
    assert "can be read in two ways" in run.final_result and not desk.writes
    engine.resume(run, reader.means("20:00", {"at": "20:00"}))
    assert desk.writes[0][1]["at"] == time(20)


def test_a_form_has_its_own_model(desk, reader):
    own = ts.Workflow.of_forms([ts.Form(desk.book_table, model=reader)])
    engine = ts.Engine(None, workflow=own, clock=lambda: NOW)
    engine.resume(shown(engine), "Yes please")
    assert desk.writes == [BOOKED]


def test_a_long_message_makes_no_large_grammar_and_a_huge_one_is_refused(desk, reader):
    engine, words = desk.engine(reader), " ".join(f"word{n}" for n in range(400))
    run = engine.resume(shown(engine), reader.means(f"{words} three", {"people": "three"}))
    assert run.form.values["people"] == 3
    assert max(len(str(request.format)) for request in reader.requests) < 2000
    reader.asked.clear()
    run = engine.resume(run, "Yes please" * 500)
    assert "only 4000 characters" in run.final_result and not reader.asked


def test_no_grammar_depends_on_the_order_of_its_keys(desk, reader):
    def check(schema):
        if isinstance(schema, dict):
            assert list(schema.get("properties", ())) == sorted(schema.get("properties", ()))
        for each in schema.values() if isinstance(schema, dict) else schema:
            if isinstance(each, dict | list):
                check(each)

    desk.engine(reader).run(opening(reader))
    assert "date" in reader.asked
    check([request.format for request in reader.requests])


def test_a_model_reads_an_earlier_fill_as_words(desk, reader):
    reader.chat = ts.Scripted(["You are welcome."])
    engine = desk.engine(reader)
    engine.resume(engine.resume(shown(engine), ts.Fill(agree=True)), "Thanks")
    said = [each.text for each in reader.chat.requests[0].messages if each.role == "user"]
    assert '"place": "Lotus"' in said[0] and said[1:] == ["I agree.", "Thanks"]
