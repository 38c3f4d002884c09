from pathlib import Path

import toolstate as ts

EXAMPLES = Path(__file__).parents[2] / "examples"
RECORDING = EXAMPLES / "recorded/demo.jsonl"


def test_the_recording_is_a_chain_that_the_demo_tools_still_replay(toolstate):
    toolstate("replay", RECORDING, "--tools", EXAMPLES / "demo.py", "--guided", "--run-tools")
    run = ts.load(RECORDING)
    assert run.get_successful_tools() == ["find_customer", "latest_order", "track_parcel"]
    assert "Rotterdam" in run.final_result
