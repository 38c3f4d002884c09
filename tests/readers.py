"""Stand-ins for the model that reads a form's messages, and a desk with two forms."""

import json
import random
import re
import tomllib
from datetime import UTC, date, datetime, time
from importlib.resources import files
from typing import Annotated, Literal

from annotated_types import Le

import toolstate as ts

NOW = datetime(2030, 3, 8, 9, tzinfo=UTC)  # This is a Friday.
_TASKS = tomllib.loads(
    files("toolstate.engine.reader").joinpath("questions.toml").read_text("utf-8")
)
_NAMES = {each["task"]: name for name, each in _TASKS.items()}
_NOTATION = {
    "number": {"two": 2, "three": 3, "twelve": 12},
    "date": {"tomorrow": "tomorrow", "31 February": "February 31"},
    "time": {"Half past seven": "half past 7", "8": "8:00"},
}
_DEFAULTS = {"job": "none", "reply": "undecided", "aside": "orders", "change": "yes", "half": "pm"}
_DEFAULTS |= {"day": "day"}


class Reader(ts.Model):
    """Reads each message as a test has told it to, and gives `replies` to any other request."""

    name = "reader"

    def __init__(self, *replies):
        self.meanings, self.asked, self.requests = {}, [], []
        self.notation = {name: dict(each) for name, each in _NOTATION.items()}
        self.chat = ts.Scripted(replies)

    def means(self, message, quotes=None, **answers):
        """`quotes` maps a field to its words. `answers` maps a question's name to its answer."""
        self.meanings[message] = {"find": quotes or {}, **answers}
        return message

    def send(self, request):
        name, text = _NAMES.get(request.messages[0].text), request.messages[-1].text
        if name is None:
            return self.chat.send(request)
        self.asked.append(name)
        self.requests.append(request)
        return ts.Reply(json.dumps(self._answer(name, text, request.format)))

    def _answer(self, name, text, grammar):
        if name in self.notation:
            return {name: self.notation[name].get(text, None if name == "number" else "none")}
        said = re.findall(r"^(?:Customer|Words): (.*)", text, re.M) or [text]
        meanings = [self.meanings.get(each, {}) for each in said]
        if name == "english":
            return {name: meanings[-1].get(name, text)}
        if name == "find":
            fields = grammar["properties"]["given"]["items"]["properties"]["field"]["enum"]
            quotes = meanings[-1].get("find", {})
            lists = {n: q if isinstance(q, list) else [q] for n, q in quotes.items() if n in fields}
            pairs = [(field, words) for field, each in lists.items() for words in each]
            pairs = pairs or [("other", "")][: grammar["properties"]["given"]["minItems"]]
            return {"given": [{"copy": words, "field": field} for field, words in pairs]}
        key = "job" if name == "switch" else name
        answers = [each[key] for each in meanings if key in each]
        options = grammar["properties"]["answer"]["enum"]
        answer = answers[-1] if answers else _DEFAULTS.get(name)
        otherwise = options[0 if name in ("switch", "name") else -1]
        return {"answer": answer if answer in options else otherwise}


class RandomReader(ts.Model):
    """Answers anything that the grammar allows, and invents text where it may."""

    name = "random"

    def __init__(self, seed):
        self.random, self.said_yes_to = random.Random(seed), []

    def send(self, request):
        if request.format is None:
            return ts.Reply("An answer.")
        text = request.messages[-1].text
        answer = self._fitting(request.format, text.rpartition("Customer: ")[2])
        if _NAMES[request.messages[0].text] == "reply" and answer == {"answer": "yes"}:
            self.said_yes_to.append(text)
        return ts.Reply(json.dumps(answer))

    def _fitting(self, schema, message):
        pick = self.random.choice
        match schema:
            case {"enum": options}:
                return "yes" if "yes" in options and self.random.random() < 0.5 else pick(options)
            case {"properties": properties}:
                return {n: self._fitting(each, message) for n, each in properties.items()}
            case {"items": item}:
                count = max(schema.get("minItems", 0), pick([0, 0, 1, 2]))
                return [self._fitting(item, message) for _ in range(count)]
            case {"pattern": pattern}:
                said = ["none", "am", "7:30", "quarter to 12 am", "in 5 minutes", "next Monday"]
                return pick([each for each in said if re.match(pattern, each)])
            case {"type": "string"}:
                return pick(["Invented", message[1:4], *message.upper().split(), message])
        return pick([-1, 2, 3, 99, 10**12])


class Desk:
    """A restaurant and a taxi firm, which note each write."""

    def __init__(self):
        self.writes, self.faults = [], []

    def book_table(
        self,
        place: Annotated[str, "Name of the restaurant"],
        day: date,
        at: Annotated[time, "What time?"],
        people: Annotated[int, Le(8)] = 2,
        note: str | None = None,
    ) -> str:
        """Book a table."""
        return self._write("book_table", place=place, day=day, at=at, people=people, note=note)

    def order_taxi(self, to: str, size: Literal["car", "minibus"] = "car") -> str:
        """Order a taxi."""
        return self._write("order_taxi", to=to, size=size)

    def _write(self, tool, **arguments):
        if self.faults:
            raise self.faults.pop()
        self.writes.append((tool, arguments))
        return "Your reference is B-1."

    def engine(self, model=None, tools=(), *, rules=None, **options):
        table = ts.Form(ts.tool(self.book_table, **rules or {}), **options)
        workflow = ts.Workflow.of_forms([table, ts.Form(self.order_taxi)])
        return ts.Engine(model, tools, workflow=workflow, clock=lambda: NOW)


TABLE = {"place": "Lotus", "day": "2030-03-09", "at": "19:30:00"}
BOOKED = (
    "book_table",
    {"place": "Lotus", "day": date(2030, 3, 9), "at": time(19, 30), "people": 2, "note": None},
)
