import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from drawing import drawn

import toolstate as ts

PAGE = Path(__file__).parents[2] / "docs/machine.md"
TIMES = "\N{MULTIPLICATION SIGN}"
VIEWS = ["machine", "path", "dataflow", "sequence"]
ROWS = """
awaiting_model end_turn done
awaiting_model tool_use executing_tools
awaiting_model max_tokens retrying
awaiting_model malformed retrying
awaiting_model error retrying
executing_tools tools_finished awaiting_model
executing_tools tool_failed retrying
retrying retry_model awaiting_model
retrying retry_tools executing_tools
awaiting_model limit_reached exhausted
executing_tools limit_reached exhausted
retrying limit_reached exhausted
done user_message awaiting_model
exhausted user_message awaiting_model
awaiting_model user_message awaiting_model
exhausted resume_model awaiting_model
exhausted resume_tools executing_tools
awaiting_model next_phase awaiting_model
retrying next_phase awaiting_model
done next_phase awaiting_model
exhausted next_phase awaiting_model
done limit_reached exhausted
exhausted limit_reached exhausted
""".strip().splitlines()


def test_the_mermaid_machine_is_the_table():
    moves = re.findall(r"(\w+) --> (\w+): (\w+)", ts.diagram())
    assert sorted(f"{source} {by} {dest}" for source, dest, by in moves) == sorted(ROWS)


def test_the_graphviz_machine_is_the_table():
    nodes, edges = drawn(None, None)
    assert set(nodes) == set(ts.State)
    moves = [f"{source} {by} {dest}" for source, dest, lines in edges for by in lines]
    assert sorted(moves) == sorted(ROWS)


def test_the_manual_holds_the_diagram_of_the_machine():
    assert f"```mermaid\n{ts.diagram()}```" in PAGE.read_text(encoding="utf-8")


def test_the_path_shows_the_order_and_count_of_the_edges_taken(sample):
    _, edges = drawn(sample("exhausted"), None)
    assert {(source, dest): lines for source, dest, lines in edges if lines} == {
        ("awaiting_model", "executing_tools"): [f"tool_use {TIMES}3", "#1 #3 #5"],
        ("executing_tools", "awaiting_model"): [f"tools_finished {TIMES}3", "#2 #4 #6"],
        ("awaiting_model", "exhausted"): ["#7 limit_reached"],
    }


@pytest.mark.parametrize(
    ("name", "state", "words"),
    [
        ("chain", "done", "ended here"),
        ("paused", "executing_tools", "waits for approval"),
        ("crashed", "executing_tools", "unfinished"),
        ("unsure", "executing_tools", "waits: outcome unknown"),
        ("exhausted", "exhausted", "ended: max_iterations"),
        ("asked", "executing_tools", "waits for an answer"),
        ("call_failed", "exhausted", "ended: the call failed"),
        ("refused", "awaiting_model", "stopped by an error"),
    ],
)
def test_the_path_says_where_the_run_ended_or_waits(sample, name, state, words):
    nodes, _ = drawn(sample(name), "path")
    assert [lines for lines in nodes.values() if lines[1:]] == [[state, words]]


def test_the_dataflow_has_a_node_for_each_call_and_an_edge_for_each_reference(sample):
    nodes, edges = drawn(sample("chain"), "dataflow")
    assert len(nodes) == 3
    assert sorted((nodes[source][0], *lines, nodes[dest][0]) for source, dest, lines in edges) == [
        ("$[0] find_order", "customer.email", "$[2] notify"),
        ("$[0] find_order", "id", "$[1] refund"),
        ("$[0] find_order", "total", "$[1] refund"),
    ]


def test_a_value_that_the_model_copied_has_an_edge_and_one_from_the_user_has_none():
    def find(name: str) -> dict:
        return {"id": "C-881", "name": name}

    def greet(customer: str, name: str) -> None: ...

    replies = [
        ts.call("find", {"name": "Ada"}),
        ts.call("greet", {"customer": "C-881", "name": "Ada"}),
    ]
    run = ts.Engine(ts.Scripted([*replies, "Done."]), [find, greet]).run("Greet Ada")
    assert drawn(run, "dataflow")[1] == [("call0", "call1", ["id (copied)"])]


def test_the_dataflow_names_denials_retries_and_failures_in_words(sample):
    last_lines = {
        lines[0]: lines[-1] for lines in drawn(sample("troubled"), "dataflow")[0].values()
    }
    assert last_lines["$[1] refund"] == "denied"
    assert last_lines["$[2] notify"] == "retried: 2 tries"
    assert last_lines["$[3] check_stock"] == "failed: no item called lamp"


def test_what_is_no_reference_to_an_earlier_call_has_no_edge():
    def take(text: str) -> str:
        return "taken"

    texts = ["$[0]", "$[9].later", "$[-1]", "$$[0]", "$100"]
    asked = [*(ts.call("take", {"text": text}) for text in texts), ts.call("raw", {"text": "$[3]"})]
    tools = [take, ts.tool(take, name="raw", references=False)]
    nodes, edges = drawn(ts.Engine(ts.Scripted([asked, "Done."]), tools).run("Go"), "dataflow")
    assert (len(nodes), edges) == (6, [])


def test_the_sequence_tells_who_said_what_in_order(sample):
    arrows = re.findall(
        r"(\w+)--?(?:>>|x)(\w+): (.*)", ts.diagram(sample("chain"), view="sequence")
    )
    assert [f"{source} {dest}" for source, dest, _ in arrows] == [
        "user model",
        *["model tools"] * 3,
        "tools model",
        "tools user",
        "user tools",
        *["tools model"] * 2,
        "model user",
    ]
    assert (arrows[0][2], arrows[-1][2]) == ("Refund order A-7", "Refunded 42.50.")


def test_graphviz_draws_every_run(any_run):
    for view in ("path", "dataflow"):
        assert drawn(any_run, view)[0]
        assert ts.diagram(any_run, view=view, format="png").startswith(b"\x89PNG")


def test_hostile_text_stays_text_in_graphviz(sample, hostile_titles):
    nodes, _ = drawn(sample("hostile_names"), "dataflow")
    assert {lines[0] for lines in nodes.values()} == hostile_titles


def test_no_source_holds_a_character_that_commands_a_terminal(sample):
    run = sample("hostile")
    sources = [ts.diagram(run, view=view) for view in VIEWS]
    for source in [*sources, ts.diagram(run, view="dataflow", format="dot"), ts.report(run)]:
        assert not re.search("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202e\ud800]", source)


def test_a_huge_run_gives_small_pictures(huge_run):
    for view in VIEWS:
        source = ts.diagram(huge_run, view=view)
        assert len(source) < 10_000
        assert source.count("\n") < 100


def test_a_thousand_calls_fold_around_the_one_that_failed(sample):
    nodes, _ = drawn(sample("long_chain"), "dataflow")
    assert {lines[0] for lines in nodes.values()} == {f"count_up {TIMES}999", "$[500] count_up"}
    source = ts.diagram(sample("long_chain"), view="sequence")
    assert re.findall(r"loop (\d+)|(unlucky)", source) == [
        ("500", ""),
        ("", "unlucky"),
        ("499", ""),
    ]


def test_calls_that_never_repeat_are_counted_and_their_failure_is_kept(sample):
    assert "$[700] tool_700" in ts.diagram(sample("wide"), view="dataflow")
    assert "980 other calls" in ts.diagram(sample("wide"), view="dataflow")
    assert re.search("messages left out.* 1 failed", ts.diagram(sample("wide"), view="sequence"))


def test_a_journal_draws_like_the_state_that_wrote_it(tmp_path):
    def add(a: int, b: int) -> int:
        return a + b

    replies = [[ts.call("add", {"a": 1, "b": 2}), ts.call("add", {"a": "$[0]", "b": 2})], "5"]
    journal = tmp_path / "run.jsonl"
    run = ts.Engine(ts.Scripted(replies), [add]).run("Add", journal=journal)
    for view in VIEWS:
        assert ts.diagram(journal, view=view) == ts.diagram(run, view=view)
    assert ts.report(str(journal)) == ts.report(run)


@pytest.mark.parametrize("draw", [ts.diagram, ts.report])
@pytest.mark.parametrize("content", [None, "", "a,b\n1,2\n", json.dumps({"a": 1}) + "\n"])
def test_a_wrong_file_is_named(tmp_path, draw, content):
    file = tmp_path / "wrong.jsonl"
    if content is not None:
        file.write_text(content)
    with pytest.raises(ts.JournalError, match=r"wrong\.jsonl"):
        draw(file)


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        ({"view": "flow"}, "machine, path, dataflow, sequence"),
        ({"view": ["path"]}, "machine, path, dataflow, sequence"),
        ({"format": "pdf"}, "mermaid, dot, svg, png"),
        ({"view": "path"}, "give a state or a journal"),
        ({"run": ts.OrchestrationState(), "view": "sequence", "format": "svg"}, "as mermaid"),
        ({"run": 7}, "a path"),
        ({"run": 7, "view": "machine"}, "a path"),
    ],
)
def test_a_wrong_option_says_what_would_do(options, advice):
    with pytest.raises(ts.ToolstateError, match=advice):
        ts.diagram(**options)


def test_only_images_need_the_extra_and_its_absence_names_the_command():
    program = """
import sys
sys.modules["pygraphviz"] = None
import toolstate as ts
run = ts.Engine(ts.Scripted(["Hello."])).run("Hi")
assert "<svg" in ts.report(run) and "<svg" in run._repr_html_()
assert ts.diagram(run, format="dot").startswith("digraph")
try:
    ts.diagram(run, format="png")
except ts.ToolstateError as error:
    print(error)
"""
    said = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert re.search(r"pip install .*\[images\]", said)
