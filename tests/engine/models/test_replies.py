"""Replies in the shapes of public bug reports, each played by a loopback server."""

import json
from pathlib import Path

import pytest
from loopback import Response, Server, say

import toolstate as ts

LINES = (Path(__file__).parents[2] / "data" / "replies.jsonl").read_text("utf-8").splitlines()
ROWS = [json.loads(line) for line in LINES]


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("row", ROWS, ids=[row["id"] for row in ROWS])
def test_each_reported_reply_is_handled(row, streamed):
    received = []

    @ts.tool(read_only=True)
    def get_weather(city: str, days: int, units: list[str] | None = None):
        received.append({"city": city, "days": days} | ({"units": units} if units else {}))

    with Server([Response(row["status"], row["body"]), say("Done.")]) as server:
        model = ts.Ollama("m", host=server.url)
        engine = ts.Engine(model, [get_weather], retry=ts.Retry(base_delay=0))

        def play():
            return list(engine.stream("Weather?"))[-1] if streamed else engine.run("Weather?")

        if row["expect"] == "fatal":
            with pytest.raises(ts.ModelError, match="ollama pull m") as caught:
                play()
            assert caught.value.run.messages[0].text == "Weather?"
            return
        run = play()

    assert received == row.get("receives", [])
    assert ("retrying" in [each.dest for each in run.transitions]) == (row["expect"] == "retried")
    answer = row["body"]["message"]["content"] if row["expect"] == "answer" else "Done."
    assert run.final_result == answer
    if row["expect"] == "refused":
        told = json.loads(server.requests[1]["messages"][-1]["content"])
        assert told["success"] is False and told["error"]
