"""A run for each kind of request that the engine makes, for any wire that a test connects."""

import base64

from attrs import evolve, frozen
from loopback import Server
from wires import connect, reply

import toolstate as ts

PNG = b"\x89PNG\r\n\x1a\n"
BASE64 = base64.b64encode(PNG).decode()
ADD = [("add", {"a": 1, "b": 2})]
DOUBLE, HALVE = [("double", {"n": 3})], [("halve", {"n": 6})]
ENTER = ts.call("add", {"a": 0, "b": 0})
IMITATION = "<tool_response>3</tool_response>"


@frozen
class Sum:
    total: int


def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


def read(page: int) -> str:
    """Read a page."""
    return "word " * 1500


def double(n: int) -> int:
    """Double a number."""
    return n * 2


def halve(n: int) -> int:
    """Halve a number."""
    return n // 2


def with_an_image(message):
    """A tool message whose tool also returned a picture."""
    return ts.Message("tool", [evolve(message.result, images=(ts.image(PNG),))])


def _next_message(engine):
    return engine.resume(engine.run("Go"), "And now?")


def _after_a_long_turn(engine):
    run = engine.resume(engine.run("Go"), "And now? " * 200)
    assert [each.text for each in run.events if each.type == "summarised"] == ["They said Go."]
    return run


def _new_set_up(engine):
    return engine.replace(system="Be kind.", tools=[read]).resume(engine.run("Go"), "And now?")


def _call_as_the_prompt(engine):
    return engine.resume(engine.run(ts.call(*ADD[0])), "And now?")


def _imported(engine):
    call = {"function": {"name": "add", "arguments": {"a": 1, "b": 2}}}
    said = [
        ("assistant", "Welcome."),
        ("user", "Hello"),
        ("user", "Anyone?"),
        ("system", "Be kind."),
        ("assistant", ""),
        ("assistant", "Yes."),
        ("assistant", "Go ahead."),
    ]
    history = [{"role": role, "content": text} for role, text in said]
    history += [{"role": "assistant", "tool_calls": [call]}, {"role": "user", "content": "Stop"}]
    return engine.run(history)


def _phases(*enter, **move):
    """Two phases with their own instructions and tools. Each is entered with `enter`."""
    first = ts.Phase("work", "Work it out.", tools=[double], enter=enter)
    second = ts.Phase("check", "Check it.", tools=[halve], enter=enter)
    return {"workflow": ts.Workflow([first, second], [ts.Move("work", "check", **move)])}


# The model's replies before its last, the engine's settings, and how the run is driven.
KINDS = {
    "a retry at the start": (["", ""], {}),
    "a retry after a result": ([ADD, "", ADD], {}),
    "a retry that shows the bad reply": ([ADD, '<tool_call>{"name": "add", "argu'], {}),
    "a warning about repeats": ([ADD, ADD, ADD], {}),
    "no more tools": ([ADD], {"limits": ts.Limits(max_tool_calls=1)}),
    "a misfit answer": ([ADD, "Three."], {"output": Sum}),
    "a call that is required": (["Three.", ADD], {"require": ["add"]}),
    "results in plain words": ([ADD, IMITATION, IMITATION], {}),
    "shortening": ([[("read", {"page": n})] for n in range(12)], {"limits": ts.Limits(20)}),
    "a summary": (["word " * 1500, "They said Go."], {"summarise": True}, _after_a_long_turn),
    "a message after the last iteration": ([ADD], {"limits": ts.Limits(1)}, _next_message),
    "a new system prompt and tools": ([ADD, "Three."], {}, _new_set_up),
    "a history in any order": ([], {}, _imported),
    "a message after a call as the prompt": ([], {}, _call_as_the_prompt),
    "a phase after a call": ([ADD, DOUBLE, HALVE], _phases(after="double")),
    "a phase that was chosen": ([[("go_to_check", {})], HALVE], _phases(choose="To check.")),
    "a hand-over after an answer": ([DOUBLE, "Six.", HALVE], _phases(on="answer")),
    "a hand-over after bad replies": ([DOUBLE, "", "", "", HALVE], _phases(on="exhausted")),
    "calls on entry": ([DOUBLE, HALVE], _phases(ENTER, after="double")),
    "calls on entry after an answer": (["Six.", ""], _phases(ENTER, on="answer")),
    "calls on entry after bad replies": (["", "", ""], _phases(ENTER, on="exhausted")),
}


def converse(kind, protocol):
    """The finished run, and what its server received. Every reply has thinking."""
    items, settings, drive = (*KINDS[kind], lambda engine: engine.run("Go"))[:3]
    script = [
        reply(protocol, **{"text" if isinstance(each, str) else "calls": each}, thinking="Hmm.")
        for each in [*items, '{"total": 3}']
    ]
    window = {"options": {"num_ctx": 2000}} if protocol == "ollama" else {"window": 2000}
    with Server(script) as server:
        model = connect(protocol, server.url, **window)
        run = drive(ts.Engine(model, [add, read], system="Be brief.", **settings))
    assert not server.script
    assert run.phases == (["work", "check"] if "workflow" in settings else [])
    return run, [each for each in server.received if not each.path.endswith("/api/show")]
