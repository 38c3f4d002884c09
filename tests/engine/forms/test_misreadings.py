"""Mistakes that a small model really makes, and that code catches."""

from typing import Literal

import pytest
from readers import BOOKED, TABLE, Reader

import toolstate as ts

OPEN = ts.Fill(TABLE, form="book_table")


@pytest.mark.parametrize("words", ["Yes", "Yes please"])
def test_a_bare_yes_does_not_set_a_boolean_that_was_not_asked_for(reader, words):
    def play(title: str, subtitles: bool = False) -> None: ...

    engine = ts.Engine(reader, workflow=ts.Workflow([ts.Form(play)]))
    said = reader.means("Yes please", {"subtitles": words}, reply="yes", boolean="yes")
    run = engine.resume(engine.run(ts.Fill({"title": "Up"})), said)
    assert [write.arguments for write in run.writes] == [{"title": "Up", "subtitles": False}]
    said = reader.means("Yes, subtitled", {"subtitles": "Yes"}, reply="yes", boolean="yes")
    run = engine.resume(engine.run(ts.Fill({"title": "Up"})), said)
    assert run.form.values["subtitles"] is True and not run.writes


@pytest.mark.parametrize(
    ("question", "kind", "writes"), [("Who cooks?", "asks", [BOOKED]), ("Later?", "orders", [])]
)
def test_a_yes_before_a_question_counts_unless_that_asks_for_a_change(
    desk, reader, question, kind, writes
):
    reader.means("Yes.", reply="yes")
    reader.means(question, aside=kind)
    engine = desk.engine(reader)
    engine.resume(engine.run(OPEN), reader.means(f"Yes. {question}", reply="change"))
    assert desk.writes == writes


def test_the_words_of_a_time_do_not_overwrite_a_date(desk, reader):
    reader.notation["date"]["5:30 pm"] = "day 5"
    said = reader.means("5:30 pm", {"day": "5:30 pm"}, day="time", reply="change")
    engine = desk.engine(reader)
    assert engine.resume(engine.run(OPEN), said).form.values["day"] == TABLE["day"]


def test_the_same_words_do_not_give_two_values(desk, reader):
    said = reader.means("Two people", {"people": "Two", "place": "Two people"}, job="book_table")
    reader.notation["number"]["Two"] = 2
    assert desk.engine(reader).run(said).form.values == {"people": 2}


@pytest.mark.parametrize("converted", ["3", "drei"])
def test_a_number_that_the_model_has_converted_is_traced_to_its_words(desk, reader, converted):
    said = reader.means("We are three", {"people": converted}, job="book_table", words="three")
    assert desk.engine(reader).run(said).form.values == {"people": 3}


@pytest.mark.parametrize(("words", "size"), [("minibus", "minibus"), ("", "car")])
def test_a_choice_that_the_model_passes_over_is_asked_about(desk, reader, words, size):
    said = reader.means("A minibus to Soho", {"to": "Soho"}, job="order_taxi", words=words)
    assert desk.engine(reader).run(said).form.values["size"] == size


def test_of_two_quotes_for_one_field_the_model_picks_one(desk, reader):
    said = reader.means(
        "To Soho. PIN 4821", {"to": ["Soho", "4821"]}, job="order_taxi", which="Soho"
    )
    assert desk.engine(reader).run(said).form.values["to"] == "Soho"


def test_the_no_of_a_correction_answers_no_question(reader):
    def ride(people: int, shared: bool) -> None: ...

    engine = ts.Engine(reader, workflow=ts.Workflow([ts.Form(ride)]))
    said = reader.means("No, make it 2", {"shared": "No", "people": "2"}, boolean="no")
    assert engine.resume(engine.run(ts.Fill({"people": 1})), said).form.values == {"people": 2}


def test_a_stray_text_does_not_replace_one_that_was_given(desk, reader):
    engine = desk.engine(reader)
    run = engine.run(ts.Fill({"place": "Lotus"}, form="book_table"))
    run = engine.resume(run, reader.means("how far is it", {"place": "how far"}, change="no"))
    assert run.form.values == {"place": "Lotus"}


def test_a_message_that_repeats_the_values_leaves_the_showing_standing(desk, reader):
    engine = desk.engine(reader)
    said = reader.means("Yes, I do want it to be Lotus", {"place": "Lotus"}, reply="change")
    engine.resume(engine.resume(engine.run(OPEN), said), "Yes please")
    assert desk.writes == [BOOKED]


def test_an_objection_that_cannot_be_read_withdraws_the_showing(desk, reader):
    engine = desk.engine(reader)
    said = reader.means("Stop, take the other one", {"people": "the other one"}, reply="change")
    run = engine.resume(engine.run(OPEN), said)
    assert run.form.confirming is None
    assert engine.resume(run, "Yes please").form.confirming and not desk.writes


def test_an_objection_changes_the_job_even_if_earlier_messages_point_to_the_present_one(desk):
    class Stubborn(Reader):
        def _answer(self, name, text, grammar):
            if name == "job" and "A table" in text:
                return {"answer": "book_table"}
            return super()._answer(name, text, grammar)

    engine = desk.engine(reader := Stubborn())
    run = engine.resume(engine.run("A table"), OPEN)
    run = engine.resume(run, reader.means("No, a taxi", job="order_taxi", reply="change"))
    assert run.form.tool == "order_taxi"


def test_an_optional_value_is_withdrawn_only_by_a_message_about_it(desk, reader):
    engine = desk.engine(reader)
    run = engine.run(ts.Fill(TABLE | {"note": "window"}, form="book_table"))
    run = engine.resume(run, reader.means("No", reply="change", withdraw="note"))
    assert run.form.values["note"] == "window"


def test_with_no_read_only_tool_a_side_question_gets_no_invented_answer(desk, reader):
    engine = desk.engine(reader)
    run = engine.resume(engine.run(OPEN), "How much is it?")
    assert run.final_result.startswith("Sorry, I cannot answer that") and not reader.chat.requests


def test_a_correction_is_not_read_alone_for_another_job(desk, reader):
    engine = desk.engine(reader)
    run = engine.resume(engine.run(reader.means("A table", job="book_table")), OPEN)
    reader.asked.clear()
    engine.resume(run, reader.means("No, we will be three", {"people": "three"}, reply="change"))
    assert reader.asked.count("job") == 1


def test_a_message_with_a_figure_is_read_again_if_the_model_finds_nothing(desk):
    class Lazy(Reader):
        def _answer(self, name, text, grammar):
            if name == "find" and not grammar["properties"]["given"]["minItems"]:
                return {"given": []}
            return super()._answer(name, text, grammar)

    engine = desk.engine(reader := Lazy())
    run = engine.resume(engine.run(OPEN), reader.means("We are 5", {"people": "5"}, reply="yes"))
    assert (desk.writes, run.form.values["people"]) == ([], 5)


def test_a_boolean_that_the_message_names_is_not_undone(reader):
    def play(title: str, subtitles: bool = False) -> None: ...

    engine = ts.Engine(reader, workflow=ts.Workflow([ts.Form(play)]))
    said = reader.means("Actually, with subtitles", boolean="yes", change="no")
    assert engine.resume(engine.run(ts.Fill({"title": "Up"})), said).form.values["subtitles"]


def test_stray_words_do_not_replace_the_default_of_a_choice(desk, reader):
    reader.means("quick", choice="minibus")
    quotes = {"to": "Soho", "size": "quick"}
    said = reader.means("A quick taxi to Soho", quotes, job="order_taxi", change="no")
    assert desk.engine(reader).run(said).form.values["size"] == "car"


def test_a_double_quote_in_a_value_is_kept(desk, reader):
    reader.means("At Joe's 12' Pizza", {"place": "Joe's 12' Pizza"})
    run = desk.engine(reader).run(reader.means("At Joe's 12\" Pizza", job="book_table"))
    assert run.form.values == {"place": "Joe's 12\" Pizza"}


@pytest.mark.parametrize(
    ("message", "words", "kept"),
    [("Near Soho.", "Near Soho", "Soho"), ("Go to Old Soho.", "Old Soho", "Old Soho")],
)
def test_only_a_sentences_first_word_may_be_dropped_from_a_name(desk, reader, message, words, kept):
    said = reader.means(message, {"to": words}, job="order_taxi", name="Soho")
    assert desk.engine(reader).run(said).form.values["to"] == kept


def test_a_short_foreign_reply_is_translated_before_it_is_taken_for_no_answer(desk, reader):
    engine = desk.engine(reader)
    engine.resume(engine.run(OPEN), reader.means("Vale.", english="Yes please"))
    assert desk.writes == [BOOKED]


def test_a_short_yes_is_not_read_for_another_job(desk, reader):
    engine = desk.engine(reader)
    engine.resume(engine.run(OPEN), reader.means("Right.", reply="yes", job="order_taxi"))
    assert desk.writes == [BOOKED]


def test_the_one_missing_number_is_looked_for_alone():
    class Hasty(Reader):
        def _answer(self, name, text, grammar):
            answer = super()._answer(name, text, grammar)
            return {"given": answer["given"][:1]} if name == "find" else answer

    def ride(to: str, people: int) -> None: ...

    engine = ts.Engine(reader := Hasty(), workflow=ts.Workflow([ts.Form(ride)]))
    run = engine.run(reader.means("To Soho for two", {"to": "Soho", "people": "two"}))
    assert run.form.values == {"to": "Soho", "people": 2} and not run.writes


def test_a_choice_with_a_figure_is_not_read_as_one_with_another(reader):
    def connect(supply: Literal["16A", "32A"]) -> None: ...

    engine = ts.Engine(reader, workflow=ts.Workflow([ts.Form(connect)]))
    run = engine.run(reader.means("32 amps", {"supply": "32 amps"}, choice="16A"))
    assert run.form.values == {}


@pytest.mark.parametrize("field", ["source", "target"])
def test_a_passed_over_choice_that_two_fields_share_goes_to_the_one_that_is_meant(reader, field):
    def move(source: Literal["cash", "card"], target: Literal["cash", "card"], euros: int): ...

    engine = ts.Engine(reader, workflow=ts.Workflow([ts.Form(move)]))
    run = engine.run(reader.means("It is my card", owner=field, words="card"))
    assert run.form.values == {field: "card"}


def test_an_empty_translation_is_no_yes(desk, reader):
    reader.means("", reply="yes")
    engine = desk.engine(reader)
    engine.resume(engine.run(OPEN), reader.means("Hm.", english=""))
    assert not desk.writes


def test_a_day_that_the_model_has_translated_is_traced_to_its_words(desk, reader):
    reader.notation["date"]["mañana"] = "tomorrow"
    said = reader.means("Una mesa mañana", {"day": "tomorrow"}, job="book_table", words="mañana")
    assert desk.engine(reader).run(said).form.values == {"day": TABLE["day"]}


def test_a_correction_that_names_both_values_is_checked_by_the_new_one(desk, reader):
    said = reader.means("Not Lotus, Kiku", {"place": ["Kiku", "Lotus"]}, which="Kiku")
    engine = desk.engine(reader)
    assert engine.resume(engine.run(OPEN), said).form.values["place"] == "Kiku"
    assert any(each.messages[-1].text.endswith('to "Kiku"?') for each in reader.requests)


def test_a_second_reading_may_not_take_the_whole_message_for_a_value(desk):
    class Forced(Reader):
        def _answer(self, name, text, grammar):
            if name == "find" and grammar["properties"]["given"]["minItems"]:
                return {"given": [{"copy": "Rufen Sie ein Taxi", "field": "to"}]}
            return super()._answer(name, text, grammar)

    run = desk.engine(reader := Forced()).run(reader.means("Rufen Sie ein Taxi", job="order_taxi"))
    assert run.form.values == {}


def test_a_code_that_follows_its_fields_name_is_weighed_against_the_one_that_was_copied(reader):
    def unlock(pin: str) -> None: ...

    said = reader.means("Cancel L7! My PIN is 4821.", {"pin": "L7"}, which="4821")
    run = ts.Engine(reader, workflow=ts.Workflow([ts.Form(unlock)])).run(said)
    assert run.form.values == {"pin": "4821"}
