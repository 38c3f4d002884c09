"""Whether a conversation ends in the right write: python benchmarks/dialogues.py FILE --url URL

FILE holds dialogues adapted from the Schema-Guided Dialogue data set (Rastogi and others, Google
Research, CC BY-SA 4.0). Each form is generated from a job's schema, and all are offered at once.
The reader's questions were tuned on every second job in sorted order, starting with the first.
Give the same command again to go on after a stop.

The customer is a script. It says its turns whatever it is asked. Then, up to three times, it
restates the job and each wanted value that the last reply does not show. Once a reply shows them all
it says its yes, and "Yes." once more if nothing was written. A conversation is stopped at its write.
"""

import argparse
import inspect
import json
import re
import sys
from contextlib import closing
from datetime import UTC, date, datetime, time
from pathlib import Path
from typing import Annotated, Literal

from tasks.cache import Cached

import toolstate as ts

NOW = datetime(2019, 3, 1, 9, tzinfo=UTC)
TYPES = {"text": str, "int": int, "bool": bool, "date": date, "time": time}
SYSTEM = "You are a booking clerk. It is Friday 2019-03-01, 09:00. Be brief."
RULE = "Ask for what is missing. Show every value, and call the tool only after the customer's yes."


def typed(parameter, text):
    """A value of the data set, which spells everything as text, in its parameter's type."""
    readers = {"int": int, "date": date.fromisoformat, "time": time.fromisoformat}
    readers["bool"] = lambda text: text == "True"
    return None if text is None else readers.get(parameter["type"], str)(text)


def tool_of(name, job, writes):
    parameters = []
    for field, each in job["parameters"].items():
        kind = TYPES.get(each["type"]) or Literal[tuple(each["choices"])]
        default = typed(each, each["default"]) if "default" in each else inspect.Parameter.empty
        annotation = Annotated[kind | None if default is None else kind, each["description"]]
        keyword = inspect.Parameter.KEYWORD_ONLY
        parameters.append(inspect.Parameter(field, keyword, default=default, annotation=annotation))

    def write(**arguments):
        writes.append((name, {each.name: each.default for each in parameters} | arguments))

    write.__doc__, write.__signature__ = job["description"], inspect.Signature(parameters)
    return ts.tool(write, name=name)


def plain(text):
    return " ".join(re.findall(r"\w+", text.casefold())).removeprefix("the ")


def spellings(case, field, parameter):
    """The ways in which a reply may show a wanted value."""
    wanted = typed(parameter, case["goal"][field])
    if isinstance(wanted, date):
        return [wanted.isoformat(), f"{wanted:%B} {wanted.day}", f"{wanted.day} {wanted:%B}"]
    if isinstance(wanted, time):
        twelve = f"{wanted.hour % 12 or 12}:{wanted:%M %p}"
        return [twelve, twelve.replace(":00", ""), f"{wanted:%H:%M}"]
    return [str(wanted), *case["spoken"].get(field, ())]


def unseen(case, job, reply):
    """The wanted fields that the reply does not show. Booleans and defaults are not checked."""
    fields = []
    for field, wanted in case["goal"].items():
        parameter = job["parameters"][field]
        if parameter["type"] != "bool" and wanted != parameter.get("default"):
            shown = (f" {plain(each)} " for each in spellings(case, field, parameter))
            if not any(each in f" {plain(reply)} " for each in shown):
                fields.append(field)
    return fields


def restated(case, fields):
    values = [case["spoken"].get(field, [case["goal"][field]])[0] for field in fields]
    said = [f"The {field} is {value}." for field, value in zip(fields, values, strict=True)]
    return " ".join([f"I want to {case['job']}.", *said]).replace("_", " ")


def is_right(case, job, name, arguments):
    if name != case["job"]:
        return False
    for field, parameter in job["parameters"].items():
        wanted = typed(parameter, case["goal"].get(field, parameter.get("default")))
        got = arguments[field]
        if parameter["type"] == "text" and field in case["goal"] and isinstance(got, str):
            if plain(got) not in map(plain, spellings(case, field, parameter)):
                return False
        elif got != wanted:
            return False
    return True


def play(case, job, say, writes):
    """Hold one conversation. `say` takes a message and returns the reply."""
    transcript, restatings, agreed = [], 0, False

    def turn(message):
        if not writes:
            transcript.append((message, say(message)))

    for message in case["turns"]:
        turn(message)
    while not writes and (fields := unseen(case, job, transcript[-1][1])) and restatings < 3:
        restatings += 1
        turn(restated(case, fields))
    if not writes and not fields:
        agreed = True
        turn(case["yes"])
        turn("Yes.")
    right = agreed and len(writes) == 1 and is_right(case, job, *writes[0])
    verdict = "right" if right else "wrong" if writes else "unfinished"
    return {"verdict": verdict, "restatings": restatings, "writes": writes, "turns": transcript}


def sample(data, half, each):
    """The first `each` dialogues of every job in one half, taking the jobs in turn."""
    jobs = sorted(data["jobs"])[half == "untuned" :: 2]
    by_job = [[case for case in data["cases"] if case["job"] == job][:each] for job in jobs]
    return [case for cases in zip(*by_job, strict=True) for case in cases]
