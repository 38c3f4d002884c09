"""Conversations through /chats."""

import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx
import pytest
from served import do, wait_until

import toolstate as ts


def said_by_the_user(site, chat):
    messages = site.run(chat)["messages"]
    return [each["parts"][0]["text"] for each in messages if each["role"] == "user"]


def test_a_conversation_is_reached_by_its_handle_and_not_by_its_id(site, store):
    chat = site.say("Hello")
    assert chat.keys() == {"id", "handle", "answer", "form"}
    assert (chat["answer"], chat["form"]) == ("You said: Hello", None)
    assert site.say("Again", chat) == chat | {"answer": "You said: Again"}
    assert site.post("Hi", {"handle": chat["id"]}).status_code == 404
    assert site.post("Hi", {"handle": "0" * 40}).status_code == 404
    assert chat["handle"] not in str(store.journal(chat["id"]).read())
    assert len(store.runs()) == 1


def test_first_messages_match_only_by_an_equal_body_and_a_long_key(serve, desk):
    one, other, key = serve(), serve(), str(uuid.uuid4())
    order = do("note", text="a")
    assert one.say(order)["id"] != one.say(order)["id"]
    first = one.say(order, key=key)
    one.say("More", first)
    assert other.say(order, key=key) == first
    assert other.say("Something else", key=key)["id"] != first["id"]
    assert desk.made == ["a"] * 3
    for short in ("1", "0123456789abcdef01234567"):
        refused = one.post(order, key=short)
        assert refused.status_code == 400 and "128" in refused.text


@pytest.mark.parametrize(
    "before",
    ["Hello", do("refund", order="A"), do("ask_user", question="Why?"), do("collect", count=1)],
    ids=["a new turn", "aside an approval", "an answer to a question", "aside a signal"],
)
def test_a_message_that_is_sent_again_gets_its_answer_from_the_record(serve, desk, store, before):
    one, other = serve(), serve()
    chat = one.say(before)
    second = one.say("Because", chat, key="2")
    one.say("Later", chat)
    length, requests = store.summary(chat["id"]).length, len(desk.model.requests)
    assert other.say("Because", chat, key="2") == second and "Because" in second["answer"]
    assert (store.summary(chat["id"]).length, len(desk.model.requests)) == (length, requests)
    assert other.post("Different", chat, key="2").status_code == 409


def test_the_same_words_under_no_key_or_another_are_a_new_message(site, desk):
    chat = site.say("Hello")
    for key in (None, None, "a", "b"):
        site.say(do("note", text="x"), chat, key)
    assert desk.made == ["x"] * 4


def test_copies_that_reach_two_servers_at_once_act_once(serve, desk):
    sites, key = [serve(), serve()], uuid.uuid4().hex
    with ThreadPoolExecutor(8) as pool:
        chats = list(pool.map(lambda n: sites[n % 2].say(do("note", text="1"), key=key), range(8)))
        order = do("note", text="2")
        chats += pool.map(lambda n: sites[n % 2].say(order, chats[0], key="k"), range(8))
    assert desk.made == ["1", "2"] and all(each == chats[0] for each in chats)


def test_messages_to_a_busy_run_queue_in_order(site, desk):
    chat = site.say("Hello")
    with ThreadPoolExecutor(4) as pool:
        sent = [pool.submit(site.say, do("slow"), chat)]
        desk.entered.wait(30)
        for n in "123":
            sent.append(pool.submit(site.say, n, chat))
            time.sleep(0.15)
        desk.gate.set()
    answers = [each.result()["answer"] for each in sent]
    assert answers == ["slow: over", "You said: 1", "You said: 2", "You said: 3"]
    assert said_by_the_user(site, chat)[2:] == ["1", "2", "3"]


def test_a_turn_goes_on_when_its_client_hangs_up(site, desk):
    chat = site.say("Hello")
    with suppress(httpx.ReadTimeout):
        options = {"json": {"message": do("slow")}, "headers": {"Idempotency-Key": "k"}}
        site.client.post(f"/chats/{chat['handle']}", timeout=0.2, **options)
    desk.entered.wait(30)
    desk.gate.set()
    assert site.say(do("slow"), chat, key="k")["answer"] == "slow: over"
    assert desk.made == ["slow"]


def test_a_message_keeps_an_approval_and_its_outcome_leads_the_next_answer(site, desk):
    chat = site.say(do("refund", order="A-7"), key=(key := uuid.uuid4().hex))
    assert "wait" in chat["answer"] and "refund" not in str(chat) and "A-7" not in str(chat)
    assert site.say("Any news?", chat)["answer"] == "You said: Any news?"
    assert site.decide(chat, "approve").status_code == 200
    assert site.say(do("refund", order="A-7"), key=key) == chat
    assert site.say("And now?", chat)["answer"] == "refund: paid\n\nYou said: And now?"
    assert site.say("Thanks", chat)["answer"] == "You said: Thanks"
    assert desk.made == [("A-7", 10)]


def test_the_server_fires_a_timer_and_what_followed_leads_the_next_answer(site, desk):
    chat = site.say(do("remind", seconds=0.1))
    wait_until(lambda: site.run(chat)["state"] == "done")
    assert desk.made == ["reminder"]
    assert site.say("Hi", chat)["answer"] == "remind: noted\n\nYou said: Hi"


def test_a_client_sees_the_questions_of_ask_user_and_not_those_for_staff(site):
    assert site.say(do("ask_user", question="Which order?"))["answer"] == "Which order?"
    assert "percent" not in site.say(do("discount"))["answer"]


def test_a_client_sees_neither_an_answer_that_moves_on_nor_the_words_beside_a_call(serve):
    script = ["billing", ["I will call look(secret)", ts.call("look")], "It is paid."]
    phases = [ts.Phase("triage"), ts.Phase("help", tools=[ts.tool(lambda: 1, name="look")])]
    workflow = ts.Workflow(phases, [ts.Move("triage", "help", on="answer")])
    site = serve(ts.Engine(ts.Scripted(script), workflow=workflow))
    assert site.say("My bill?")["answer"] == "It is paid."


@pytest.mark.parametrize("outage", [ConnectionError("db-7 is down"), ts.ModelError("db-7 refuses")])
def test_a_message_that_meets_an_outage_is_answered_when_it_is_sent_again(site, desk, outage):
    chat = site.say("Hello")
    desk.model.outage = outage
    failed = site.post(do("note", text="a"), chat)
    assert failed.status_code == 503 and "db-7" not in failed.text
    desk.model.outage = None
    if isinstance(outage, ts.ModelError):  # The server's worker goes on with such a run.
        wait_until(lambda: site.run(chat)["state"] == "done")
    assert site.say(do("note", text="a"), chat)["answer"] == "note: noted"
    assert desk.made == ["a"] and len(said_by_the_user(site, chat)) == 2


def test_a_turn_that_runs_out_of_budget_says_so_and_gets_no_more_by_a_resend(serve, desk):
    site, key = serve(desk.engine(limits=ts.Limits(max_iterations=1))), uuid.uuid4().hex
    chat = site.say(do("note", text="a"), key=key)
    assert chat["answer"] == "Sorry, I could not finish that."
    assert site.say(do("note", text="a"), key=key) == chat and len(desk.model.requests) == 1
    assert site.staff.post(f"/runs/{chat['id']}/resume").json()["state"] == "done"
    assert site.say("Well?", chat)["answer"] == "note: noted\n\nYou said: Well?"


def test_only_staff_add_metadata_and_a_function_makes_deps_of_it(serve):
    site = serve(deps=lambda metadata: metadata["user"].title())
    body = {"message": do("whoami"), "metadata": {"user": "ada"}}
    assert site.client.post("/chats", json=body).status_code == 403
    chat = site.staff.post("/chats", json=body).json()
    assert chat["answer"] == site.say(do("whoami"), chat)["answer"] == "whoami: Ada"
    assert site.staff.post(f"/chats/{chat['handle']}", json=body).status_code == 400
    broken = site.post("I have no metadata")
    assert broken.status_code == 500 and "KeyError" not in broken.text


def test_a_state_that_another_writer_has_moved_on_is_read_again(site, desk, store):
    chat = site.say("One")
    desk.engine().resume(store.journal(chat["id"]), "Two")
    site.say("Three", chat)
    assert said_by_the_user(site, chat) == ["One", "Two", "Three"]


def test_a_served_run_replays(site, desk, store):
    chat = site.say(do("refund", order="A"))
    site.say("Any news?", chat)
    site.decide(chat, "approve")
    site.say(do("ask_user", question="Why?"), chat)
    site.say("Because", chat)
    assert ts.replay(store.journal(chat["id"]), desk.engine()).final_result == "ask_user: Because"


def test_a_closed_or_deleted_conversation_takes_no_message(site):
    chat = site.say(do("collect", count=1))
    site.staff.post(f"/runs/{chat['id']}/cancel", json={"reason": "fraud"})
    closed = site.post("Hello?", chat)
    assert closed.status_code == 409 and "closed" in closed.text and "fraud" not in closed.text
    site.staff.delete(f"/runs/{chat['id']}")
    assert site.post("Hello?", chat).status_code == 404


def test_any_text_comes_back_as_it_was_sent(site):
    body = rb'{"message": "\ud800 \u0000 \u2028 \ud83c\udf89"}'
    answer = site.client.post("/chats", content=body).json()["answer"]
    assert answer == "You said: \ud800 \x00 \u2028 🎉"
