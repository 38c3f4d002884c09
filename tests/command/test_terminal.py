import re
import signal
from pathlib import Path

from loopback import DROP, HANG, calls, piece, say, stream

import toolstate as ts

CTRL_D = "\x04"
COLOUR = re.compile(r"\x1b\[[\d;]*m")
HOSTILE = "\x1b]0;title\x07\x1b[2J\x9b31m\r\u202e [bold]<b>{x}\\ שלום 🎉"


def refund(order_id):
    return "refund", {"order_id": order_id, "amount": 5}


def test_a_chat_asks_before_each_write_until_the_answer_is_clear(terminal, server, flags, ledger):
    server.script += [calls(refund("A-7")), say("Paid."), calls(refund("A-8")), say("Not paid.")]
    chat = terminal("chat", *flags)
    chat.answer("> ", "Refund A-7\n")
    chat.expect('"amount": 5')
    chat.answer("Run it?", "\n")
    chat.answer("Run it?", "yes, but only half\n")
    chat.expect("Run it?")
    assert ledger() == []
    chat.answer(": ", "y\n")
    chat.answer("> ", "And A-8\n")
    chat.answer("Run it?", "no, too old\n")
    chat.answer("> ", CTRL_D)
    assert chat.status() == 0
    assert ledger() == ["A-7 5"]
    assert "too old" in server.requests[-1]["messages"][-1]["content"]
    assert chat.screen.count("Not paid.") == 1


def test_a_question_that_is_put_off_is_asked_by_resume(terminal, server, flags, ledger):
    server.script += [calls(refund("A-7"), refund("A-8")), say("Paid.")]
    run = terminal("run", "Refund both", *flags, "--journal", "run.jsonl")
    run.answer("Run it?", "y\n")
    run.answer("Run it?", "later\n")
    assert (run.status(), ledger()) == (4, ["A-7 5"])

    Path("crash").touch()
    killed = terminal("resume", "run.jsonl", *flags)
    killed.answer("Run it?", "y\n")
    assert killed.status() == -signal.SIGKILL

    resumed = terminal("resume", "run.jsonl", *flags)
    resumed.expect("may already have taken effect")
    resumed.expect("The last try was interrupted")
    resumed.answer("Run it again?", "r paid\n")
    resumed.expect("must be JSON")
    resumed.answer("Run it again?", 'r "paid"\n')
    assert (resumed.status(), ledger()) == (0, ["A-7 5", "A-8 5"])


def test_text_shows_as_it_arrives_and_ctrl_c_keeps_the_run(terminal, toolstate, server, flags):
    server.script += [stream(piece(thinking="Hmm"), piece("So far"), HANG), say("All of it.")]
    run = terminal("run", "Hi", *flags, "--journal", "run.jsonl")
    run.expect("Hmm")
    run.expect("So far")
    run.process.send_signal(signal.SIGINT)
    assert run.status() == 130
    assert "toolstate resume run.jsonl" in run.screen
    assert "Traceback" not in run.screen
    assert toolstate("resume", "run.jsonl", *flags).stdout == "All of it.\n"


def test_the_text_of_a_broken_stream_is_marked_and_is_not_the_answer(toolstate, server, flags):
    server.script += [stream(piece("Half"), DROP), say("Whole.")]
    done = toolstate("run", "Hi", *flags)
    assert done.stdout == "Whole.\n"
    assert re.search(r"Half\n.*the text above is discarded", done.stderr)


def test_colour_is_for_a_terminal_without_no_color(terminal, monkeypatch):
    ts.Engine(ts.Scripted(["Hello."])).run("Hi", journal="run.jsonl")
    coloured = terminal("show", "run.jsonl")
    monkeypatch.setenv("NO_COLOR", "1")
    plain = terminal("show", "run.jsonl")
    assert coloured.status() == plain.status() == 0
    assert coloured.screen != plain.screen == COLOUR.sub("", coloured.screen)


def test_text_from_outside_never_commands_the_terminal(terminal, server, flags, monkeypatch):
    monkeypatch.setenv("NO_COLOR", "1")
    asked = calls((HOSTILE, {HOSTILE: 1}), ("find_order", {"order_id": HOSTILE}), refund(HOSTILE))
    server.script += [asked, say(HOSTILE, thinking=HOSTILE)]
    run = terminal("run", HOSTILE, *flags, "--journal", "run.jsonl", "--by", HOSTILE)
    run.answer("Run it?", "n\n")
    assert run.status() == 0
    shown = terminal("show", "run.jsonl")
    assert shown.status() == 0
    for screen in run.screen, shown.screen:
        assert not set(screen.replace("\r\n", "")) & set("\x1b\x07\x9b\r\u202e")
        assert r"\x1b[2J\x9b31m\r\u202e [bold]<b>{x}\ שלום 🎉" in screen
