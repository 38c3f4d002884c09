"""A stand-in for a small model, for the tests of guided mode. It understands nothing."""

import json
import re

import toolstate as ts
from toolstate.engine.guided.questions import _wordings, unnumbered

SAMPLES = {"name": "Ida Moss", "to": "ida@example.com", "assignee": "ida@example.com"}
NO_SELECTION = dict.fromkeys(["things", "person", "title", "when", "except"], "")
USUAL = {
    "intent": lambda text: "ask" if text.endswith("?") else "do",
    "example": lambda text: SAMPLES.get(text.split()[-1].rstrip(":"), "words"),
    "condition": {"order": "plain"},
    "select": NO_SELECTION | {"which": "one", "traits": []},
    "date": {"when": "", "relation": "none", "day": "none"},
    "number": {"words": "", "number": "0"},
    "named": {"words": "", "answer": "named"},
    "changes": {"verb": "", "answer": "acts"},
    "test": {"subject": "", "operator": "other", "value": ""},
    "trend": {"subject": "", "measure": "other", "operator": ">", "than": ""},
    "which": {"answer": "one", "word": ""},
    "actions": lambda text: {"starts": [each[:20] for each in re.split(", then | and ", text)][:6]},
    "rank": {"words": "", "answer": "none"},
    "shift": {"words": "", "answer": "none", "by": "0", "unit": "days"},
    "meant": lambda text: {"verb": "", "wants": text.split(": ")[1][:40], "answer": "same"},
    "option": {"words": "", "answer": "none"},
    "unit": lambda text: next((u for u in ("hours", "weeks") if u[:-1] in text), "minutes"),
    "free": "no",
    "week": "none",
    "copy": "",
    "quiz": "unknown",
    "another": "more",
    "stated": "no",
    "forbids": "no",
}


class Careless(ts.Model):
    """Drafts the calls that it was given. `answers` are by the name of a question: a value, or a
    function of the question's text. Other questions get the usual answer or the first option."""

    name = "careless"

    def __init__(self, *calls, native_tools=True, **answers):
        self.calls, self.native_tools, self.answers = calls, native_tools, answers
        self.requests = []

    def describe(self):
        return ts.Profile(native_tools=self.native_tools)

    def send(self, request):
        self.requests.append(request)
        if not (name := question_of(request)):
            return ts.Reply('{"count": 1}' if request.format else "All done!")
        wanted = unnumbered(request.format.get("properties", {}))
        if name == "choose":
            offered = wanted["steps"]["items"]["properties"]["name"]["enum"]
            names = dict.fromkeys(tool for tool, _ in self.calls if tool in offered) or offered[-1:]
            if wanted["steps"]["maxItems"] == 1:
                names = sorted(names, key=lambda name: not self._is_spoken_of(name, request))
            steps = [{"need": "", "name": each} for each in names]
            answer = {"steps": steps[: wanted["steps"]["maxItems"]]}
        elif name in ("draft", "call"):
            options = [each["properties"] for each in wanted["calls"]["items"]["anyOf"]]
            offered = [each["name"]["enum"][0] for each in options]
            blank = offered[0], dict.fromkeys(options[0]["arguments"]["required"], "")
            given = [each for each in self.calls if each[0] in offered] or [blank]
            calls = [{"name": tool, "arguments": each} for tool, each in given]
            answer = {"calls": calls[: wanted["calls"]["maxItems"]]}
        else:
            answer = (USUAL | self.answers).get(name)
            answer = answer(request.messages[-1].text) if callable(answer) else answer
            answer = wanted["answer"]["enum"][0] if answer is None else answer
            if not isinstance(answer, dict):
                answer = {"answer": answer}
            elif name == "select":
                answer = USUAL[name] | answer
        return ts.Reply(json.dumps(_fitted(answer, request.format)))

    def _is_spoken_of(self, name, request):
        said = request.messages[-1].text.split("Request: ")[-1].lower()
        text = dict(self.calls).get(name, {}).get("text", "")
        return f'"{text.lower()}"' in said if text else name.split("_")[0] in said.split()


def _fitted(answer, grammar):
    """The answer with the grammar's own keys, in the order of a server that sorts them."""
    if isinstance(answer, list):
        return [_fitted(each, grammar["items"]) for each in answer]
    if not isinstance(answer, dict):
        return answer
    fields = grammar.get("anyOf", [grammar])[-1]["properties"]
    keys = {key: key.lstrip("123456789_") for key in sorted(fields)}
    return {
        key: answer[name] if name == "arguments" else _fitted(answer[name], fields[key])
        for key, name in keys.items()
        if name in answer
    }


def question_of(request):
    """Its name in `questions.toml`, if the request is one of guided mode's questions."""
    task = request.messages[0].text
    return next((name for name, each in _wordings().items() if each["task"] == task), None)


def calls_of(run):
    return [(each.tool, *each.arguments.values()) for each in run.execution_history]


def with_sweeps_approved(engine, prompt):
    run = engine.run(prompt)
    while sweep := [each.id for each in run.pending if each.note]:
        run = engine.resume(run, decisions=dict.fromkeys(sweep, ts.Approve()))
    return run
