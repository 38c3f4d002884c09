import codecs
import json
import os
import re
import resource
import shutil
import stat
from contextlib import contextmanager, nullcontext
from pathlib import Path

import pytest
from refund_shop import ANSWER, PROMPT, Shop

import toolstate as ts


def refused(path, shop, cause):
    """Reading and writing both fail, name the file and the cause, and leave the file as it is."""
    before = path.read_bytes()
    for use in (ts.load, shop.engine.resume, shop.start):
        with pytest.raises(ts.JournalError, match=f"{re.escape(str(path))}.*{cause}"):
            use(path)
    assert path.read_bytes() == before and not shop.ledger


def edit(path, line, old, new):
    lines = path.read_bytes().splitlines(keepends=True)
    assert old in lines[line - 1]
    lines[line - 1] = lines[line - 1].replace(old, new, 1)
    path.write_bytes(b"".join(lines))


@contextmanager
def disk_full_at(size):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_only_the_owner_can_read_a_journal(path, shop, tmp_path):
    ts.fork(path, fork := tmp_path / "fork.jsonl", at=1)
    ts.save(path, copy := tmp_path / "copy.jsonl")
    (empty := tmp_path / "empty.jsonl").touch()
    empty.chmod(0o666)
    shop.start(empty)
    assert {stat.S_IMODE(each.stat().st_mode) for each in (path, fork, copy, empty)} == {0o600}


def test_a_journal_is_only_appended_to_and_holds_no_deps(shop, tmp_path):
    path = tmp_path / "run.jsonl"
    shop.engine.run(PROMPT, journal=path, deps={"token": "hunter2"})
    before = path.read_bytes()
    shop.finish(path)
    assert path.read_bytes().startswith(before) and b"hunter2" not in before


def test_a_tool_may_change_the_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    move = ts.Tool("move", "", {}, lambda: os.chdir(tmp_path.parent))
    engine = ts.Engine(ts.Scripted([ts.call("move"), "one", "two"]), [move])
    assert engine.resume(engine.run("1", journal="run.jsonl"), "2") == ts.load(
        tmp_path / "run.jsonl"
    )


def test_a_journal_cut_at_any_byte_loads_as_a_prefix(path):
    whole, events = path.read_bytes(), ts.load(path).events
    for size in range(len(whole), whole.index(b"\n") - 1, -1):
        os.truncate(path, size)
        assert ts.load(path).events == events[: whole[: size + 1].count(b"\n")]


def test_a_journal_cut_in_or_around_any_line_resumes(path, tmp_path):
    whole = path.read_bytes()
    ends = [match.end() for match in re.finditer(b"\n", whole)]
    sizes = {end + offset for end in ends for offset in (-40, -2, -1, 0, 1)}
    for size in sorted({0, 1, 20, whole.rindex("€".encode()) + 1, *sizes}):
        path.write_bytes(whole[:size])
        run = Shop(tmp_path / f"ledger-{size}").finish(path)
        assert run.final_result == ANSWER and ts.load(path) == run


@pytest.mark.parametrize(
    "saved",
    [
        lambda data: data.replace(b"\n", b"\r\n"),
        lambda data: codecs.BOM_UTF8 + data,
        lambda data: b"\n" + data.replace(b"\n", b"\n \t\n\r\n") + b"  ",
        lambda data: data.rstrip(),
        lambda data: data + b"\0" * 100,
    ],
    ids=["crlf", "bom", "blank lines", "no last newline", "zeros after a loss of power"],
)
def test_a_file_as_an_editor_saves_it_reads_and_resumes_like_a_clean_one(shop, tmp_path, saved):
    path = tmp_path / "run.jsonl"
    paused = shop.start(path)
    path.write_bytes(saved(path.read_bytes()))
    assert ts.load(path) == paused
    assert shop.finish(path) == ts.load(path)


@pytest.mark.parametrize(
    "content",
    [b"notes", b"notes\n", b'{"a": 1}', b'{"a": 1', b"[1]\n", b"\x89PNG\r\n", b"[" * 100_000],
    ids=lambda content: repr(content[:10]),
)
def test_a_file_that_is_no_journal_is_left_untouched(shop, tmp_path, content):
    (path := tmp_path / "notes").write_bytes(content)
    path.chmod(0o644)
    refused(path, shop, "not a toolstate journal")
    assert stat.S_IMODE(path.stat().st_mode) == 0o644


def test_a_path_that_cannot_hold_a_journal_is_named(shop, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for path in (tmp_path, tmp_path / "pipe", tmp_path / "no" / "folder.jsonl"):
        for use in (ts.load, shop.start):
            with pytest.raises(ts.JournalError, match=re.escape(str(path))):
                use(path)
    assert not shop.ledger


def test_resume_does_not_create_a_missing_file(shop, tmp_path):
    with pytest.raises(ts.JournalError, match="No such file"):
        shop.engine.resume(tmp_path / "typo.jsonl")
    assert not (tmp_path / "typo.jsonl").exists()


@pytest.mark.parametrize(
    "line, old, new, cause",
    [
        (1, b'"version": 3', b'"version": 4', "version 4.*upgrade"),
        (3, b'"data": {', b'"data" {', "line 3 is damaged"),
        (3, b"\n", b"\r", "line 3.*CR alone"),
        (3, b"A-7", b"\xff", "line 3.*UTF-8"),
        (26, b"}\n", b"\n", "line 26 is damaged"),
        (3, b'"replied"', b'"dreamt"', "line 3.*unknown event type 'dreamt'"),
        (3, b'"type": "call"', b'"type": "video"', "line 3.*unknown type 'video'"),
        (3, b'"seq": 2', b'"seq": 3', "line 3.*event 2 is due"),
        (3, b'"time": "', b'"time": "noon', "line 3"),
        (3, b'"tool_use"', b'"end_turn"', "line 3.*cannot be end_turn"),
        (4, b'"index": 0', b'"index": "0"', "line 4.*expected int"),
        (4, b'"index": 0', b'"index": 9', "line 4.*call 9 is not open"),
        (4, b'"index": 0, ', b"", "line 4.*missing.*index"),
        (4, b'"A-7"', b"[" * 300 + b"]" * 300, "line 4.*nested"),
        (8, b'"tool_failed"', b'"retry_tools"', "line 8.*does not allow retry_tools"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_damage_is_refused_with_its_line(path, shop, line, old, new, cause):
    edit(path, line, old, new)
    refused(path, shop, cause)


def test_blank_lines_count_in_the_line_that_is_named(path, shop):
    edit(path, 3, b'{"seq": 2', b'\n\n{"seq": 7')
    refused(path, shop, "line 5")


def test_fields_that_the_reader_does_not_know_are_ignored(path):
    run = ts.load(path)
    records = [json.loads(line) for line in path.read_bytes().splitlines()]
    newer = [{**record, "new": 1, "data": {**record["data"], "new": 1}} for record in records]
    path.write_text("".join(json.dumps(record) + "\n" for record in newer))
    assert ts.load(path) == run


def test_any_wrong_value_is_a_journal_error_or_a_run(path):
    records = [json.loads(line) for line in path.read_bytes().splitlines()]
    store = Memory(records)

    def places(holder):
        for key in list(holder) if isinstance(holder, dict) else range(len(holder)):
            yield holder, key
            if isinstance(holder[key], dict | list) and key != "parameters":
                yield from places(holder[key])

    refusals = 0
    for holder, key in list(places(records)):
        right = holder[key]
        for holder[key] in (None, -1, "x", [[]], {}):
            try:
                ts.load(store)
            except ts.JournalError:
                refusals += 1
        holder[key] = right
    assert refusals > 1000


def test_a_write_whose_start_does_not_fit_on_the_disk_does_not_start(shop, tmp_path):
    path, trial = tmp_path / "run.jsonl", tmp_path / "trial.jsonl"
    decisions = {shop.start(path).pending[0].id: ts.Approve()}
    ts.save(path, trial)
    Shop(tmp_path / "other").engine.resume(trial, decisions=decisions)
    room = trial.read_bytes().index(b'"effect": "write"')

    with disk_full_at(room), pytest.raises(ts.JournalError, match=r"run\.jsonl.*too large"):
        shop.engine.resume(path, decisions=decisions)
    assert "refund" not in shop.ledger
    assert path.read_bytes().endswith(b"\n") and ts.load(path).events[-1].type == "decided"
    assert shop.finish(path).final_result == ANSWER and shop.ledger.count("refund") == 1


def test_a_copy_that_does_not_fit_on_the_disk_holds_nothing_and_can_be_made_again(path, tmp_path):
    with disk_full_at(2000), pytest.raises(ts.JournalError, match=r"copy\.jsonl"):
        ts.save(path, tmp_path / "copy.jsonl")
    assert ts.save(path, tmp_path / "copy.jsonl") == ts.load(path)


def test_a_run_stops_before_its_next_write_if_its_file_is_removed(shop, tmp_path):
    stream = shop.engine.stream(PROMPT, journal=tmp_path / "run.jsonl")
    next(stream)
    (tmp_path / "run.jsonl").unlink()
    with pytest.raises(ts.JournalError, match="removed"):
        list(stream)
    assert not shop.ledger


def copy_back(path):
    shutil.copy(path.rename(path.with_name("aside")), path)


def copy_back_the_folder(path):
    shutil.copytree(path.parent.rename(path.parent.with_name("aside")), path.parent)


def link_to_a_copy(path):
    path.symlink_to(shutil.copy(path.rename(path.with_name("aside")), path.with_name("copy")))


@pytest.mark.parametrize("replace", [copy_back, copy_back_the_folder, link_to_a_copy])
@pytest.mark.parametrize(
    "point", ["before refund", "after refund", "after send_mail", "event 0", "event 16", "event 20"]
)
def test_a_file_that_is_replaced_by_its_copy_stops_the_run_and_repeats_no_write(
    shop, tmp_path, replace, point
):
    (path := tmp_path / "folder/run.jsonl").parent.mkdir()
    with pytest.raises(ts.JournalError, match=r"run\.jsonl was .*replaced"):
        Shop(tmp_path / "ledger", point, lambda: replace(path)).finish(path)
    assert shop.finish(path).final_result == ANSWER
    assert [shop.ledger.count(write) for write in ("refund", "send_mail")] == [1, 1]


def test_a_run_stops_if_its_file_is_renamed_and_goes_on_under_the_new_name(shop, tmp_path):
    path, aside = tmp_path / "run.jsonl", tmp_path / "aside.jsonl"
    with pytest.raises(ts.JournalError, match="removed"):
        Shop(tmp_path / "ledger", "after refund", lambda: path.rename(aside)).finish(path)
    assert shop.finish(aside).final_result == ANSWER and shop.ledger.count("refund") == 1


def test_a_file_may_be_touched_in_a_run_and_replaced_between_two(tmp_path):
    path = tmp_path / "run.jsonl"
    engine = ts.Engine(ts.Scripted(["one", "two"]), on_event=lambda _: path.touch())
    run = engine.run("1", journal=path)
    copy_back(path)
    assert engine.resume(run, "2") == ts.load(path)


def bytes_read():
    return int(Path("/proc/self/io").read_text().split()[1])


def test_a_state_that_is_current_resumes_without_reading_its_file(tmp_path):
    engine = ts.Engine(ts.Scripted(["one", "x" * 500_000, "three", "four", "five"]))
    engine.resume(engine.run("1", journal=(path := tmp_path / "run.jsonl")), "2")
    before = bytes_read()
    run = ts.load(path)
    assert bytes_read() - before > 500_000
    before = bytes_read()
    for message in "345":
        run = engine.resume(run, message)
    assert bytes_read() - before < 100_000
    assert run == ts.load(path)


@pytest.mark.parametrize(("new", "cause"), [(b'"eno"', "differs from"), (b'"one ', "line 3")])
def test_an_edit_between_two_turns_is_noticed_though_it_keeps_the_size(tmp_path, new, cause):
    engine = ts.Engine(ts.Scripted(["one", "two", "three"]))
    run = engine.resume(engine.run("1", journal=(path := tmp_path / "run.jsonl")), "2")
    edit(path, 3, b'"one"', new)
    os.utime(path, (0, 0))  # an edit within one tick of the clock would leave the time as it was
    for _ in range(2):
        with pytest.raises(ts.JournalError, match=cause):
            engine.resume(run, "3")


@pytest.mark.parametrize("at", [-1, 99, 1.0, True, "1", None])
def test_a_fork_at_no_transition_says_how_many_there_are(path, tmp_path, at):
    with pytest.raises(ts.ToolstateError, match=r"run\.jsonl has 9 transitions"):
        ts.fork(path, tmp_path / "fork.jsonl", at=at)
    assert not (tmp_path / "fork.jsonl").exists()


class Memory:
    """A user's own store."""

    def __init__(self, records=()):
        self.records, self.durable = records or [], []

    def read(self):
        return self.records

    def append(self, records, expected, *, durable):
        assert expected == len(self.records)
        self.records += records
        self.durable += [(each["type"], each["data"].get("tool")) for each in records if durable]

    def lock(self):
        return nullcontext()


def test_a_store_is_asked_for_the_disk_around_each_write_and_not_around_reads(shop):
    assert shop.finish(store := Memory()) == ts.load(store)
    assert [each for each in store.durable if each[0].startswith("call_")] == [
        (type, tool)
        for tool in ("restock", "refund", "send_mail")
        for type in ("call_started", "call_ended")
    ]
