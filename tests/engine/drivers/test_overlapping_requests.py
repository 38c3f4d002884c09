"""Requests to models are tasks like calls, so those of read-only sub-agents go out together."""

import asyncio
import threading

import pytest
from scripting import PATIENCE, scripted

import toolstate as ts


class Meeting(ts.Model):
    """Answers only once three requests are under way."""

    name = "meeting"

    def __init__(self):
        self._together = threading.Barrier(3)

    def send(self, request):
        self._together.wait(PATIENCE)
        return ts.Reply(request.messages[-1].text.upper(), usage=ts.Usage(60, 40, 1))


def test_three_sub_agents_of_one_reply_ask_their_model_together(driver):
    child = ts.Engine(Meeting()).as_tool("child", "Helps.", read_only=True)
    engine = scripted([[ts.call("child", {"task": task}) for task in "abc"], "."], [child])
    assert [entry.result for entry in driver.run(engine).execution_history] == ["A", "B", "C"]


@pytest.mark.parametrize("tokens", [None, 50])
def test_gathered_sub_agents_ask_together_even_if_one_reply_spends_the_limit(driver, tokens):
    child = ts.Engine(Meeting())

    @ts.routine
    async def survey(steps: ts.Steps):
        runs = await asyncio.gather(*[steps.run(child, task) for task in "abc"])
        return [run.final_result for run in runs]

    engine = ts.Engine(None, [survey], limits=ts.Limits(max_total_tokens=tokens))
    assert driver.run(engine, ts.call("survey")).output == ["A", "B", "C"]


def test_a_stream_has_the_text_of_each_child_and_of_a_phase_that_says():
    child = ts.Engine(Meeting()).as_tool("child", "Helps.", read_only=True)
    workflow = ts.Workflow(
        [ts.Phase("ask"), ts.Phase("bye", say="Goodbye.")], [ts.Move("ask", "bye", on="answer")]
    )
    calls = [ts.call("child", {"task": task}) for task in "abc"]
    items = scripted([calls, "Done."], [child], workflow=workflow).stream("Go.")
    deltas = [(item.within, item.text) for item in items if isinstance(item, ts.Delta)]
    assert sorted(deltas[:3]) == [((0,), "A"), ((1,), "B"), ((2,), "C")]
    assert deltas[3:] == [((), "Done."), ((), "Goodbye.")]
