"""A stand-in for a small model, for the tests of guided mode.

It knows no question by its name or its wording. It walks the grammar that it is sent, and fills it
from what a test has told it to believe.
"""

import json
import re

import toolstate as ts


class Believer(ts.Model):
    """`beliefs` are taken wherever a grammar offers them. `calls` give the values of the keys that
    are named as parameters, a call for each item of a list. `words` fill any list of free texts,
    and `clauses` any list of labelled texts."""

    name = "believer"

    def __init__(self, *beliefs, calls=({},), words=(), clauses=(), native_tools=True):
        self.beliefs, self.calls, self.words, self.clauses = beliefs, calls, words, clauses
        self.native_tools, self.requests = native_tools, []

    def describe(self):
        return ts.Profile(native_tools=self.native_tools)

    def send(self, request):
        self.requests.append(request)
        if not is_a_question(request):
            return ts.Reply('{"count": 1}' if request.format else "All done!")
        return ts.Reply(json.dumps(self.fill(request.format, self.calls[0], request)))

    def fill(self, grammar, call, request, key=None):
        asked = request.messages[-1].text.splitlines()[-1].lower()
        if options := grammar.get("enum"):
            own = [each[1] for each in self.beliefs if isinstance(each, tuple) and each[0] == key]
            held = [each for each in (*own, *self.beliefs, "text") if each in options]
            spoken = [each for each in held if str(each).split("_")[0] in asked.split()]
            return [*spoken, *held, options[0]][0]
        if branches := grammar.get("anyOf"):
            held = [each for each in branches if set(each.get("required", ())) & set(self.beliefs)]
            return call.get(key) or self.fill([*held, *branches][0], call, request, key)
        if "properties" in grammar:
            return {
                n: self.fill(each, call, request, n) for n, each in grammar["properties"].items()
            }
        if key in call and "pattern" not in grammar:
            return call[key]
        if item := grammar.get("items"):
            if "anyOf" in item and self.clauses:
                return [dict([each]) for each in self.clauses]
            if item.get("type") == "string":
                return list(self.words)
            calls = self.calls[: grammar["maxItems"]] if grammar["minItems"] else ()
            return [
                self.fill(item, each, request) for each in calls[: 1 if "anyOf" in item else None]
            ]
        if pattern := grammar.get("pattern"):
            texts = [each for each in self.beliefs if isinstance(each, str)]
            return next(each for each in (*texts, "none", "unknown") if re.match(pattern, each))
        return None if "null" in grammar["type"] else "unknown"


def is_a_question(request):
    """A narrow question has a grammar, and asks for one reading alone."""
    return request.format is not None and request.temperature == 0


def calls_of(run):
    return [(each.tool, *each.arguments.values()) for each in run.execution_history]


def writes_of(run):
    return [(each.tool, *each.arguments.values()) for each in run.writes]


def approved(engine, run):
    while shown := [each.id for each in run.pending if each.note]:
        run = engine.resume(run, decisions=dict.fromkeys(shown, ts.Approve()))
    return run
