"""A user's suite, run by pytest in a process of its own."""

import os
import subprocess
import sys

import pytest

SUITE = """
import os
import pytest
import toolstate as ts

LIVE = os.environ["MODEL"] == "up"
CHANGE = os.environ["CHANGE"]

@ts.tool(approval=True)
def pay(card: str):
    assert LIVE
    return "paid"

def engine(*replies):
    model = ts.Scripted(replies if LIVE else [ConnectionError])
    system = "Be rude." if CHANGE else "Be kind."
    return ts.Engine(model, [pay], system=system, retry=ts.Retry(attempts=1))

def plain(*replies):
    return engine(*replies).replace(system=None)

def test_system(recorded):
    assert recorded.run(engine("Hi"), "Hello").path == ["awaiting_model", "done"]

def test_prompt(recorded):
    recorded.run(plain("Hi"), "Hello" + CHANGE)

def test_decision(recorded):
    shop = plain(ts.call("pay", {"card": "4111-1"}), "Paid with 4111-1")
    run = recorded.run(shop, "Pay with 4111-1", redact=["4111-1"])
    decisions = {run.pending[0].id: ts.Deny() if CHANGE else ts.Approve()}
    run = recorded.resume(shop, run, decisions=decisions)
    assert recorded.resume(shop, run, decisions=decisions).final_result == "Paid with [redacted-1]"

def test_added_result(recorded):
    chat = plain("One", "Two")
    run = recorded.run(chat, "1")
    run.add_tool_result("clock", {}, "noon" + CHANGE)
    assert recorded.resume(chat, run, "2").final_result == "Two"

def test_one_more_turn(recorded):
    run = recorded.run(plain("One"), "1")
    if CHANGE:
        recorded.resume(plain(), run, "2")

class TestNames:
    @pytest.mark.parametrize("word", ["../a", "..:a", "..:A"])
    def test_two_runs(self, recorded, word):
        for prompt in (word, word * 2):
            assert recorded.run(plain(prompt), prompt).final_result == prompt
"""


def run_pytest(folder, *flags, model="down", change=""):
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-p", "toolstate._pytest_plugin", *flags],
        cwd=folder,
        env=os.environ | {"MODEL": model, "CHANGE": change, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
        capture_output=True,
        text=True,
    )
    return done.stdout + done.stderr


def recordings(folder):
    return {path.name: path.read_text() for path in folder.glob("recordings/test_shop/*")}


@pytest.fixture(scope="module")
def suite(tmp_path_factory):
    folder = tmp_path_factory.mktemp("suite")
    (folder / "test_shop.py").write_text(SUITE)
    assert "8 passed" in (output := run_pytest(folder, "--toolstate-record", model="up")), output
    return folder


def test_recording_writes_one_journal_for_each_run_beside_the_test(suite):
    written = recordings(suite)
    assert len(written) == len({name.lower() for name in written}) == 11
    assert "Be kind." in written["test_system.jsonl"]
    assert "4111-1" not in written["test_decision.jsonl"]


def test_without_the_flag_the_tests_replay_offline(suite):
    before = recordings(suite)
    assert "8 passed" in run_pytest(suite)
    assert recordings(suite) == before


def test_a_change_of_the_engine_or_of_any_input_fails_its_test(suite):
    output = run_pytest(suite, change="!")
    assert "5 failed, 3 passed" in output
    for expected in ("+ Be rude.", "Hello!", '"deny"', "noon!", "ends here", "--toolstate-record"):
        assert expected in output


def test_recording_while_the_model_is_down_keeps_the_recordings(suite):
    before = recordings(suite)
    assert "8 failed" in run_pytest(suite, "--toolstate-record")
    assert recordings(suite) == before


def test_a_missing_recording_fails_and_names_the_flag(tmp_path):
    (tmp_path / "test_shop.py").write_text(SUITE)
    output = run_pytest(tmp_path)
    assert "8 failed" in output and "run pytest --toolstate-record" in output


def test_a_suite_that_does_not_use_the_plugin_imports_nothing_for_it(tmp_path):
    (tmp_path / "test_other.py").write_text(
        "import sys\n"
        "def test_modules():\n"
        "    ours = {name for name in sys.modules if name.startswith('toolstate')}\n"
        "    assert ours == {'toolstate', 'toolstate._pytest_plugin'}\n"
    )
    assert "1 passed" in run_pytest(tmp_path)
