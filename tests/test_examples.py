"""Each example runs as a process, as a user would start it. Only the model is scripted."""

import json
import os
import re
import runpy
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from loopback import Response, Server, calls, say

import toolstate as ts

EXAMPLES = Path(__file__).parents[1] / "examples"
VERIFY = ("verify", {"email": "ada@example.com", "pin": "1234"})
GUESS = ("verify", {"email": "ada@example.com", "pin": "0000"})
FIND = ("find_order", {"order_id": "A-7"})
REFUND = ("refund", {"order_id": "A-7"})


@pytest.fixture
def example(tmp_path):
    def run(name, *arguments, replies, typed=""):
        with Server(replies) as model:
            done = subprocess.run(
                [sys.executable, EXAMPLES / name, *arguments],
                input=typed,
                cwd=tmp_path,
                env=os.environ | {"OLLAMA_HOST": model.url},
                capture_output=True,
                text=True,
                timeout=120,
            )
        assert "Traceback" not in done.stderr, done.stderr
        done.results, done.requests = tool_results(model), model.requests
        return done

    return run


def tool_results(model):
    messages = model.requests[-1]["messages"] if model.requests else []
    return [json.loads(each["content"]) for each in messages if each["role"] == "tool"]


def offered(request):
    return [each["function"]["name"] for each in request.get("tools", [])]


def lose_a_refund(journal):
    """Leave a run whose refund, not yet declared idempotent, timed out after it was approved."""

    @ts.tool(approval=True)
    def refund(order_id: str) -> None:
        raise TimeoutError("the bank is slow")

    engine = ts.Engine(ts.Scripted([ts.call(*REFUND)] * 2), [refund])
    run = engine.run("Refund A-7.", journal=journal)
    return engine.resume(run, decisions={run.pending[0].id: ts.Approve()}).pending[0]


def crash_in_the_last_call(journal):
    last = max(n for n, e in enumerate(ts.load(journal).events) if e.type == "call_started")
    journal.write_bytes(b"".join(journal.read_bytes().splitlines(True)[: last + 1]))
    return journal


class TestSupportDesk:
    TO_THE_REFUND = calls(VERIFY), calls(("list_orders", {}), REFUND)

    @pytest.fixture
    def desk(self, example):
        return lambda ticket, **script: example("support_desk.py", ticket, "Refund A-7.", **script)

    @pytest.fixture
    def refunds(self, tmp_path):
        def read():
            with closing(sqlite3.connect(tmp_path / "shop.db")) as shop:
                return shop.execute("SELECT order_id, cents FROM refunds").fetchall()

        return read

    def test_a_refund_waits_across_a_restart_and_is_paid_once(self, desk, refunds):
        stopped = desk("t1", replies=self.TO_THE_REFUND)
        assert "same command again" in stopped.stderr and refunds() == []

        approved = desk("t1", replies=[], typed="y\n")
        assert approved.returncode == 0 and approved.stdout.endswith("We have refunded 39.00.\n")
        assert desk("t1", replies=[]).stdout == "We have refunded 39.00.\n"

        other = desk("t2", replies=[*self.TO_THE_REFUND, say("No.")], typed="y\n")
        assert "already been refunded" in other.results[2]["error"]
        assert refunds() == [("A-7", 3900)]

    def test_a_crash_just_after_the_payment_does_not_repeat_it(self, desk, refunds, tmp_path):
        desk("t1", replies=self.TO_THE_REFUND, typed="y\n")
        crash_in_the_last_call(tmp_path / "t1.jsonl")
        assert desk("t1", replies=[], typed="y\n").stdout.endswith("We have refunded 39.00.\n")
        assert refunds() == [("A-7", 3900)]

    @pytest.mark.parametrize(("typed", "paid"), [("y\n", 0), ("again\n", 1)])
    def test_a_yes_does_not_repeat_a_refund_that_may_have_been_paid(
        self, desk, refunds, tmp_path, typed, paid
    ):
        desk("t1", replies=self.TO_THE_REFUND, typed="y\n")
        journal = crash_in_the_last_call(tmp_path / "t1.jsonl")
        # The refund is made to look like one that had not been declared idempotent, or been paid.
        journal.write_text(re.sub('("effect": ?)"idempotent"', r'\1"write"', journal.read_text()))
        (tmp_path / "shop.db").unlink()

        done = desk("t1", replies=[say("Settled.")], typed=typed)
        assert "may already have taken effect" in done.stdout and "interrupted" in done.stdout
        assert len(refunds()) == paid

    def test_no_refund_can_run_before_verify_has(self):
        support = runpy.run_path(EXAMPLES / "support_desk.py")["support"]
        assert support.prerequisites("refund") == {"verify"}

    def test_nothing_is_paid_without_the_right_pin_the_right_order_and_a_yes(self, desk, refunds):
        asked = [GUESS, REFUND, VERIFY, ("refund", {"order_id": "A-8"}), REFUND]
        done = desk("t1", replies=[*map(calls, asked), say("No.")], typed="\n")
        errors = [each.get("error_type") for each in done.results]
        assert errors == [None, "NotOnOffer", None, "Refused", "Denied"]
        assert refunds() == []

    def test_the_model_cannot_name_another_customer(self, desk, refunds):
        bo = {"customer": "bo@example.com"}
        asked = [VERIFY, ("list_orders", bo), ("refund", {"order_id": "A-8"} | bo)]
        done = desk("t1", replies=[*map(calls, asked), say("No.")], typed="y\n")
        assert "teapot" not in json.dumps(done.results) and "Allow" not in done.stdout
        assert refunds() == []

    @pytest.mark.parametrize(("guesses", "phase"), [(2, "resolve"), (3, "locked")])
    def test_the_third_wrong_pin_locks_the_ticket(self, desk, tmp_path, guesses, phase):
        desk("t1", replies=[calls(*[GUESS] * guesses, VERIFY), say("Hello, Ada.")])
        run = ts.load(tmp_path / "t1.jsonl")
        assert (run.phase, run.data["wrong_pins"]) == (phase, guesses)

    def test_the_customer_is_asked_for_what_is_missing(self, desk, refunds, tmp_path):
        asking = calls(("ask_user", {"question": "Your PIN?"}))
        verifying = calls(("verify", {"email": "Ada@example.com", "pin": "$[0]"}))
        done = desk("t1", replies=[asking, verifying, calls(REFUND)], typed="1234\ny\n")
        assert "Your PIN?" in done.stdout and refunds() == [("A-7", 3900)]
        assert ts.load(tmp_path / "t1.jsonl").phases == ["identify", "resolve", "refunded"]

    def test_asking_for_a_person_pages_the_staff(self, desk, tmp_path):
        done = desk("t1", replies=[calls(("go_to_hand_over", {}))])
        assert done.stdout == "A person will call you.\n"
        with closing(sqlite3.connect(tmp_path / "shop.db")) as shop:
            assert shop.execute("SELECT count(*) FROM callbacks").fetchall() == [(1,)]

    def test_a_missing_model_is_a_message_that_says_what_to_do(self, desk):
        done = desk("t1", replies=[Response(404, {"error": "model 'granite3.3:2b' not found"})])
        assert done.returncode == 1 and "ollama pull granite3.3:2b" in done.stderr


class TestPipeline:
    @pytest.mark.parametrize(
        ("order_id", "cents", "verdict"),
        [
            ("P-12", 4000, "accept\nP-12 is right."),
            ("P-12", 4500, "dispute\nP-12 was ordered for 4000 cents, not 4500."),
            ("P-9", 4000, "dispute\nThere is no order P-9."),
        ],
    )
    def test_an_invoice_is_checked_against_the_order_that_was_extracted(
        self, example, order_id, cents, verdict
    ):
        replies = [say('"invoice"'), say(json.dumps({"order_id": order_id, "cents": cents}))]
        done = example("pipeline.py", "Please pay.", replies=replies)
        assert done.stdout == f"sort > extract_invoice > check > {verdict}\n"
        assert list(map(offered, done.requests)) == [[], []]

    @pytest.mark.parametrize(
        ("answers", "printed"),
        [
            (
                ["complaint", '{"summary": "Late."}'],
                "sort > extract_complaint\nComplaint(summary='Late.')\n",
            ),
            (["advert", "other"], "sort\nother\n"),
        ],
    )
    def test_other_letters_take_other_routes(self, example, answers, printed):
        assert example("pipeline.py", "Hello.", replies=map(say, answers)).stdout == printed


class TestHandOver:
    STOCK = calls(("stock", {"item": "kettle"}))

    @pytest.mark.parametrize(
        ("small", "large"),
        [
            ([STOCK, say("Four.")], []),
            ([STOCK, say(), say(), say()], [say("Four.")]),
            ([STOCK, calls(("go_to_large", {}))], [say("Four.")]),
        ],
        ids=["it copes", "its replies are of no use", "it asks for help"],
    )
    def test_the_large_model_goes_on_from_where_the_small_one_stopped(self, example, small, large):
        done = example("hand_over.py", "Kettles?", "--small=s", "--large=l", replies=small + large)
        assert [each["model"] for each in done.requests] == ["s"] * len(small) + ["l"] * len(large)
        assert done.results[0]["result"] == 4
        assert done.stdout == f"{'large' if large else 'small'}: Four.\n"


class TestFileAssistant:
    def test_it_reads_freely_writes_when_allowed_and_stays_in_its_folder(self, example, tmp_path):
        notes = tmp_path / "notes"
        notes.mkdir()
        (notes / "todo.txt").write_bytes(b"\xef\xbb\xbfmilk\r\ntea\r\n")
        (tmp_path / "outside.txt").write_text("not for the assistant")
        replies = [
            calls(
                ("list_files", {}),
                ("read_file", {"path": "$[0][0]"}),
                ("write_file", {"path": "copy.txt", "text": "$[1]"}),
            ),
            calls(("read_file", {"path": "../outside.txt"})),
            calls(("write_file", {"path": "todo.txt", "text": ""})),
            say("Copied."),
        ]
        done = example("file_assistant.py", "notes", "Copy it.", replies=replies, typed="y\nn\n")
        assert done.stdout.count("Allow write_file") == 2 and done.stdout.endswith("Copied.\n")
        assert (notes / "copy.txt").read_text() == "milk\ntea\n"
        assert "outside the folder" in done.results[3]["error"]
        assert b"milk" in (notes / "todo.txt").read_bytes()

    def test_a_missing_folder_is_named(self, example):
        done = example("file_assistant.py", "nowhere", "Copy it.", replies=[])
        assert done.returncode == 1 and "nowhere" in done.stderr
