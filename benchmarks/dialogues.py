"""Whether a conversation ends in the right write: python benchmarks/dialogues.py FILE --url URL

FILE holds dialogues adapted from the Schema-Guided Dialogue data set (Rastogi and others, Google
Research, CC BY-SA 4.0). Each form is generated from a job's schema, and all are offered at once.
The first 15 dialogues of each job are for tuning, and the last five are for reporting.
Give the same command again to go on after a stop.

The customer is a script. It says its turns whatever it is asked. Then, up to three times, it
restates the job and each wanted value that the last reply does not show. Once a reply shows them
all it says its yes, and "Yes." once more if nothing was written. A conversation is stopped at its
write, so the answer to a question that came with the yes is neither asked for nor counted.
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


def sample(data, jobs, first, last):
    """Some dialogues of each job. They go job by job, to spare a server's cache."""
    for job in jobs or sorted(data["jobs"]):
        yield from [case for case in data["cases"] if case["job"] == job][first:last]


def engine_of(mode, model, tools):
    if mode == "forms":
        workflow = ts.Workflow.of_forms([ts.Form(tool) for tool in tools])
        return ts.Engine(model, workflow=workflow, system=SYSTEM, clock=lambda: NOW)
    system = f"{SYSTEM} {RULE}"
    return ts.Engine(model, tools, system=system, guided=mode == "guided", clock=lambda: NOW)


def speaker(engine, writes):
    """A function that takes one conversation through a turn, or as far as a write."""
    run = None

    def say(message):
        nonlocal run
        stream = engine.stream_resume(run, message) if run else engine.stream(message)
        with closing(stream):
            for item in stream:
                if writes:
                    return ""
                if isinstance(item, ts.OrchestrationState):
                    run = item
        if run.exhausted_reason == "model_unavailable":
            run.raise_for_state()
        return run.final_result or ""

    return say


class Counted(Cached):
    requests = 0

    def send(self, request):
        self.requests += 1
        return super().send(request)


def add_options(parser):
    parser.add_argument("--url", required=True, help="a server with OpenAI's protocol, up to /v1")
    parser.add_argument("--model", default="granite")
    parser.add_argument("--reply-tokens", type=int, default=120, help="the longest reply")
    parser.add_argument("--results", type=Path, default="build/dialogues", help="a folder")


def model_of(options):
    options.results.mkdir(parents=True, exist_ok=True)
    sampling = {"temperature": 0, "max_tokens": options.reply_tokens}
    live = ts.OpenAI(options.model, base_url=options.url, options=sampling, timeout=3600)
    return Counted(options.model, live, options.results / "replies.jsonl", 8192)


def table(label, results, model):
    verdicts = [each["verdict"] for each in results]
    at_once = sum(each["verdict"] == "right" and not each["restatings"] for each in results)
    turns = sum(len(each["turns"]) for each in results)
    cells = [label, len(results), verdicts.count("right"), at_once, verdicts.count("wrong")]
    cells += [f"{model.requests / turns:.1f}", f"{model.seconds / turns:.1f}"]
    return (
        "| | Dialogues | Right | Right with no restating | Wrong writes | Requests a turn "
        f"| Seconds a turn |\n|---|{'---:|' * 6}\n| {' | '.join(map(str, cells))} |"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    add_options(parser)
    parser.add_argument("--mode", choices=["forms", "native", "guided"], default="forms")
    parser.add_argument("--jobs", nargs="+", help="play only these, though all are on offer")
    parser.add_argument("--each", type=int, default=5, help="dialogues of each job")
    parser.add_argument("--skip", type=int, default=15, help="leave out so many of them first")
    options = parser.parse_args()
    data, model, results = json.loads(options.file.read_text("utf-8")), model_of(options), []
    for case in sample(data, options.jobs, options.skip, options.skip + options.each):
        writes = []
        tools = [tool_of(name, job, writes) for name, job in data["jobs"].items()]
        say = speaker(engine_of(options.mode, model, tools), writes)
        results.append(play(case, data["jobs"][case["job"]], say, writes))
        saved = options.results / f"{options.mode}-{re.sub(r'[^0-9a-z]', '_', case['id'])}.json"
        saved.write_text(json.dumps(results[-1], indent=1, default=str), "utf-8")
        print(case["id"], case["job"], results[-1]["verdict"], file=sys.stderr)
    print(table(f"{options.model}, {options.mode}", results, model))


if __name__ == "__main__":
    try:
        main()
    except ts.ToolstateError as error:
        sys.exit(str(error))
