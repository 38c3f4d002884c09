import re
import subprocess
import sys
from pathlib import Path

import toolstate as ts

EXAMPLES = Path(__file__).parents[2] / "examples"
RECORDING = EXAMPLES / "recorded/demo.jsonl"


def test_the_recording_is_a_chain_that_the_demo_tools_still_replay(toolstate):
    toolstate("replay", RECORDING, "--tools", EXAMPLES / "demo.py", "--guided", "--run-tools")
    run = ts.load(RECORDING)
    assert run.get_successful_tools() == ["find_customer", "latest_order", "track_parcel"]
    assert "Rotterdam" in run.final_result


def test_the_demo_ends_by_serving_another_customer_with_no_model(toolstate):
    toolstate("compile", RECORDING, "-o", "routine.py")
    script = EXAMPLES.parent / "scripts/demo_routine.py"
    command = [sys.executable, script, RECORDING, "routine.py", "The recording"]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert '"city": "Bergen"' in printed
    assert re.search(r"The recording: [\d.]+ s.*\nThe compiled routine: [\d.]+ s, 0 req", printed)
