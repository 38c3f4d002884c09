"""`toolstate chat` holds a conversation with the forms of the booking desk."""

import json
from pathlib import Path

import pytest
from loopback import say

import toolstate as ts

DESK = f"{Path(__file__).parents[2] / 'examples/booking_desk.py'}:engine"


def given(**quotes):
    return say(json.dumps({"given": [{"copy": w, "field": name} for name, w in quotes.items()]}))


def answer(word):
    return say(json.dumps({"answer": word}))


TAXI = [given(pin="4821"), answer("order_taxi"), given(destination="Soho")]
YES = [given(), answer("order_taxi"), answer("yes")]


@pytest.fixture(autouse=True)
def ollama(server, monkeypatch):
    monkeypatch.setenv("OLLAMA_HOST", server.url)


def test_a_chat_passes_the_gate_and_goes_on_with_its_form_in_another_process(toolstate, server):
    server.script += [*TAXI, *YES]
    chat = "chat", "--engine", DESK, "--journal", "run.jsonl"
    shown = toolstate(*chat, stdin="A taxi to Soho. PIN 4821\n").stdout
    assert shown == "Order a taxi:\n- Destination: Soho\n- Size: car\nShall I go ahead?\n"
    done = toolstate(*chat, stdin="Yes\n").stdout
    assert done == "That is done.\nA car is on its way to customer C-204.\n"
    assert [write.arguments["customer_id"] for write in ts.load("run.jsonl").writes] == ["C-204"]
    toolstate("replay", "run.jsonl", "--engine", DESK)
    toolstate("report", "run.jsonl", "-o", "run.html")


def test_three_wrong_pins_lock_the_desk(toolstate, server):
    server.script += [given(pin=pin) for pin in "123"]
    said = toolstate("chat", "--engine", DESK, stdin="1\n2\n3\n4821\n").stdout
    assert said.count("What is your PIN") == said.count("Please call us") == 2


def test_a_terminal_shows_what_a_form_says_once(terminal, server):
    server.script += TAXI
    chat = terminal("chat", "--engine", DESK)
    chat.answer("> ", "A taxi to Soho. PIN 4821\n")
    chat.expect("Shall I go ahead?")
    chat.answer("> ", "\x04")
    assert chat.status() == 0 and chat.screen.count("Destination: Soho") == 1
