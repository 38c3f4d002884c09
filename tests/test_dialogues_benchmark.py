"""The benchmark of dialogues marks a stand-in model rightly."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from loopback import Server

SCRIPT = Path(__file__).parents[1] / "benchmarks/dialogues.py"
JOB = {"description": "Send flowers", "parameters": {"to": {"description": "Who", "type": "text"}}}
CASE = {"id": "1", "job": "send", "turns": ["Roses to Ann Lee, not Bo"], "yes": "Fine"}
CASE |= {"goal": {"to": "Ann"}, "spoken": {"to": ["Ann"]}}
PICK, YES = {"answer": "send"}, [{"given": []}, {"answer": "yes"}]


def reads(words):
    return {"given": [{"copy": words, "field": "to"}]}


@pytest.mark.parametrize(
    ("answers", "marks"),
    [
        ([PICK, reads("Ann"), *YES], "| 1 | 1 | 1 | 0 | 2.0 |"),
        ([PICK, reads("Bo"), reads("Ann"), {"answer": "change"}, *YES], "| 1 | 1 | 0 | 0 | 2.0 |"),
        ([PICK, reads("Ann Lee"), *YES], "| 1 | 0 | 0 | 1 | 2.0 |"),
    ],
)
def test_a_right_write_a_restating_and_a_wrong_write_are_told_apart(tmp_path, answers, marks):
    (tmp_path / "data.json").write_text(json.dumps({"jobs": {"send": JOB}, "cases": [CASE]}))
    messages = [{"role": "assistant", "content": json.dumps(each)} for each in answers]
    replies = [{"choices": [{"message": each, "finish_reason": "stop"}]} for each in messages]
    with Server(replies) as model:
        command = [sys.executable, SCRIPT, "data.json", "--url", f"{model.url}/v1", "--skip=0"]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert marks in done.stdout, done.stderr
