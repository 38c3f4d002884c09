"""Forms through the server."""

import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from served import CLIENT, ChatClient, Reader, restaurant

import toolstate as ts

WHOLE = {"form": "book", "values": {"place": "Lotus", "name": "Ada"}}


@pytest.fixture
def site(serve, desk):
    return serve(restaurant(desk.made, Reader()))


@pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
def test_openais_client_fills_a_form_and_a_resent_yes_books_once(site, desk, stream):
    chat = ChatClient(site, stream)
    assert "name" in chat.say("A table, and the place is Lotus")
    assert chat.say("When do you open?").count("We open at noon.") == 1
    shown = chat.say("My name is Ada")
    assert "Lotus" in shown and "Ada" in shown and not desk.made
    assert "table 4" in chat.say("Yes")
    assert chat.send(chat.history[:-1]) == chat.history[-1]["content"]
    assert desk.made == [("Lotus", "Ada", 2)] and "account-7" not in str(chat.history)


def test_the_llm_program_fills_a_form(site, desk, tmp_path):
    models = f"- {{model_id: desk, model_name: desk, api_base: {site.url}/v1, api_key_name: desk}}"
    (tmp_path / "extra-openai-models.yaml").write_text(models)
    done = subprocess.run(
        [sys.executable, "-m", "llm", "chat", "--model", "desk", "--key", CLIENT],
        input="A table, and the place is Lotus\nMy name is Ada\nYes\nexit\n",
        env=os.environ | {"LLM_USER_PATH": str(tmp_path), "NO_PROXY": "127.0.0.1"},
        capture_output=True,
        text=True,
    )
    assert "table 4" in done.stdout, done.stderr
    assert desk.made == [("Lotus", "Ada", 2)]


def test_fills_need_no_model_and_show_no_bound_value(serve, desk):
    site = serve(restaurant(desk.made, None))
    chat = site.say({"form": "book", "values": {"place": "Lotus"}})
    form = {"tool": "book", "values": {"place": "Lotus"}, "missing": ["name"], "confirming": None}
    assert chat["form"] == form
    for bad, cause in (({"values": {"account": "x"}}, "bound"), ("Words", "no model")):
        refused = site.post(bad, chat)
        assert refused.status_code == 400 and cause in refused.text
    shown = site.say({"values": {"name": "Ada"}}, chat, key="2")
    booked = site.say({"agree": shown["form"]["confirming"]}, chat)
    assert booked["form"] is None and "account-7" not in str([chat, shown, booked])
    assert site.say({"values": {"name": "Ada"}}, chat, key="2") == shown
    assert desk.made == [("Lotus", "Ada", 2)]


@pytest.mark.parametrize("yes", ["Yes", {"agree": True}], ids=["words", "fill"])
def test_a_yes_that_queued_before_the_showing_is_no_yes(serve, desk, yes):
    reading, go_on = threading.Event(), threading.Event()

    class Slow(Reader):
        asend = ts.Model.asend

        def send(self, request):
            reading.set()
            go_on.wait(30)
            return super().send(request)

    site = serve(restaurant(desk.made, Slow()))
    chat = site.say(WHOLE)
    with ThreadPoolExecutor() as pool:
        pool.submit(site.say, "No, the place is Orchid", chat)
        reading.wait(30)
        early = pool.submit(site.say, yes, chat)
        time.sleep(0.5)
        go_on.set()
    assert "Orchid" in early.result()["answer"] and not desk.made
    site.say(yes, chat)
    assert desk.made == [("Orchid", "Ada", 2)]


def test_a_yes_does_not_answer_a_showing_that_never_reached_the_client(site, desk):
    chat = ChatClient(site)
    chat.say("The place is Lotus and the name is Ada")
    chat.say("No, the place is Orchid")
    del chat.history[-1]
    assert "Orchid" in chat.say("Yes") and not desk.made
    chat.say("Yes")
    assert desk.made == [("Orchid", "Ada", 2)]


def test_a_client_reads_what_came_of_an_approval_and_is_told_it_once(serve, store):
    def lend(item: str) -> None: ...

    phases = [ts.Form(ts.tool(lend, approval=True)), ts.Phase("lent", say="Enjoy.")]
    workflow = ts.Workflow(phases, [ts.Move("lend", "lent", after="lend")])
    site = serve(ts.Engine(None, workflow=workflow))
    chat = site.say({"values": {"item": "a drill"}})
    site.say({"agree": True}, chat)

    def news():
        return site.client.get(f"/chats/{chat['handle']}").json()

    assert (news()["answer"], news()["form"]["values"]) == ("", {"item": "a drill"})
    site.decide(chat, "approve")
    length = store.summary(chat["id"]).length
    assert news() == news() == chat | {"answer": "Enjoy.", "form": None}
    assert store.summary(chat["id"]).length == length
    assert site.say("Thanks", chat)["answer"] == "Enjoy."
    assert news()["answer"] == ""
    for wrong in chat["id"], "0" * 40:
        assert site.client.get(f"/chats/{wrong}").status_code == 404
    assert len(store.runs()) == 1
