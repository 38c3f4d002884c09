import pytest

import toolstate as ts

DESK = """
import toolstate as ts

@ts.tool(read_only=True)
def verify(pin: str) -> bool: ...

@ts.tool(read_only=True)
def look_up() -> dict: ...

def refund() -> None: ...

def desk(when, gate=verify, final=True):
    return ts.Workflow(
        [ts.Phase("identify", tools=[gate]), ts.Phase("resolve", tools=[refund], final=final)],
        [ts.Move("identify", "resolve", after=gate.name, when=when)],
    )

right, broken, shut = desk(lambda ok: ok), desk(lambda ok: "yes"), desk(lambda ok: ok == "true")
dead_end, untyped = desk(None, final=False), desk(lambda found: found["ok"], look_up)

def nothing_is_paid(run):
    return not run.writes

listed = {
    "engine": right,
    "calls": [(ts.call("verify", {"pin": "\\x1b"}), True), (ts.call("refund"), None)],
    "always": [nothing_is_paid],
}
misspelt = {"engine": right, "rules": []}
"""


@pytest.fixture
def check(toolstate, folder):
    (folder / "desk.py").write_text(DESK)
    return lambda name, *flags, **options: toolstate(
        "check", f"desk.py:{name}", "--depth=3", *flags, **options
    )


def test_a_right_workflow_passes_and_progress_goes_to_stderr(check):
    done = check("right", "--strict")
    assert "No failure" in done.stdout and "Trying depth 3" in done.stderr


def test_a_broken_rule_fails_with_its_story_and_its_journal(check, folder):
    done = check("listed", "--journals", "found", status=1)
    assert "nothing_is_paid is broken" in done.stdout and "\x1b" not in done.stdout
    assert ts.load(folder / "found/failure-1.jsonl").get_successful_tools() == ["verify", "refund"]


def test_with_no_rules_it_still_finds_a_function_that_breaks(check):
    assert "returned 'yes', and not True" in check("broken", status=1).stdout


@pytest.mark.parametrize(
    ("name", "words"), [("shut", "the phase resolve"), ("dead_end", "stuck in resolve")]
)
def test_what_is_unreached_or_stuck_is_reported_and_fails_a_strict_check(check, name, words):
    assert words in check(name).stdout
    check(name, "--strict", status=1)


def test_a_search_that_proves_nothing_neither_passes_nor_fails(check):
    assert "look_up has no precise type" in check("untyped", status=3).stdout
    assert "not complete" in check("right", "--max-seconds=0", status=3).stdout


@pytest.mark.parametrize(("name", "cause"), [("misspelt", "no 'rules'"), ("refund", "an Engine")])
def test_a_name_that_cannot_be_checked_is_wrong_input(check, name, cause):
    assert cause in check(name, status=2).stderr
