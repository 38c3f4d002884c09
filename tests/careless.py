"""A model that is as careless as a small one, for the tests of guided mode."""

import json

import toolstate as ts


class Careless(ts.Model):
    """Writes the calls that it was given, grammar or no grammar, and says yes to everything."""

    name = "careless"

    def __init__(self, *calls, knows=False, native_tools=True):
        self.calls, self.knows, self.native_tools, self.requests = calls, knows, native_tools, []

    def describe(self):
        return ts.Profile(native_tools=self.native_tools)

    def send(self, request):
        self.requests.append(request)
        wanted = (request.format or {}).get("properties", {})
        if "calls" in wanted:
            offered = offer(request)
            calls = [{"name": name, "arguments": a} for name, a in self.calls if name in offered]
            fallback = [{"name": next(iter(offered)), "arguments": {}}]
            return ts.Reply(json.dumps({"calls": calls or fallback}))
        if "answer" in wanted:
            return ts.Reply(json.dumps({"answer": wanted["answer"]["enum"][0]}))
        if request.max_tokens:
            return ts.Reply("Paris" if self.knows else "unknown")
        return ts.Reply('{"count": 1}' if request.format else "All done!")


def offer(request):
    """The grammar of each offered tool's arguments."""
    branches = [
        each["properties"] for each in request.format["properties"]["calls"]["items"]["anyOf"]
    ]
    return {each["name"]["enum"][0]: each["arguments"] for each in branches}


def calls_made(turns, calls, tools, system=None):
    """Each tool that ran in the last turn, with its arguments, when the model writes `calls`."""
    engine = ts.Engine(Careless(*calls), tools, system=system, guided=True)
    run, before = engine.run(turns[0]), 0
    for turn in turns[1:]:
        before = len(run.execution_history)
        run = engine.resume(run, turn)
    return [(each.tool, *each.arguments.values()) for each in run.execution_history[before:]]
