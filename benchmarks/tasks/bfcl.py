"""Guided and native mode on rows of BFCL: python benchmarks/tasks/bfcl.py DATA_FOLDER

The folder holds bfcl.jsonl, cases of the Berkeley Function Calling Leaderboard v4 (UC Berkeley,
Apache License 2.0). A call is right if its tool ran with accepted values. Only the model's first
reply counts, since these tools return nothing to go on from.
"""

import argparse
import functools
import json
import random
import re
from pathlib import Path

from contestants import add_options, model_of, show

import toolstate as ts


def plain(value):
    """BFCL ignores case, spaces and punctuation in text."""
    if isinstance(value, str):
        return re.sub(r"[ ,./\-_*^]", "", value).lower()
    return [plain(item) for item in value] if isinstance(value, list) else value


def accepts(accepted, arguments):
    return arguments.keys() <= accepted.keys() and all(
        any(fits(arguments.get(name, ""), option) for option in options)
        for name, options in accepted.items()
    )


def fits(value, option):
    if isinstance(option, dict):
        return isinstance(value, dict) and (value == option or accepts(listed(option), value))
    if isinstance(option, list) and isinstance(value, list):
        return len(value) == len(option) and all(map(fits, value, option))
    return plain(value) == plain(option)


def listed(option):
    return {name: each if isinstance(each, list) else [each] for name, each in option.items()}


def attempt(model, row, guided, listener):
    """The calls that ran."""
    made = []

    def record(name, /, **arguments):
        made.append((name, arguments))
        return "ok"

    tools = [
        ts.Tool(t["name"], t["description"], t["parameters"], functools.partial(record, t["name"]))
        for t in row["tools"]
    ]
    limits, retry = ts.Limits(max_iterations=1), ts.Retry(base_delay=0)
    engine = ts.Engine(model, tools, limits=limits, retry=retry, guided=guided, on_event=listener)
    engine.run(row["messages"])
    return made


def mark(row, made):
    """How many calls were right, and how many others were made."""
    others = list(made)
    for call in row["calls"]:
        for name, arguments in others:
            if name == call["name"] and accepts(call["accepted"], arguments):
                others.remove((name, arguments))
                break
    return len(made) - len(others), len(others)


def score(model, mode, row, listener):
    right, other = mark(row, attempt(model, row, mode == "guided", listener))
    print(f"{mode} {row['id']}: {right}/{len(row['calls'])}, {other} other", flush=True)
    return right, other, right == len(row["calls"]) and not other


def sample(folder, seed, size):
    lines = (folder / "bfcl.jsonl").read_text(encoding="utf-8").splitlines()
    return random.Random(seed).sample([json.loads(line) for line in lines], size)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    add_options(parser)
    parser.add_argument("--modes", nargs="+", choices=["guided", "native"])
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--rows", type=int, default=50)
    options = parser.parse_args()
    rows, table = sample(options.folder, options.seed, options.rows), []
    wanted = sum(len(row["calls"]) for row in rows)
    model = model_of(options.host, options.model, options.cache, num_predict=400)
    for mode in options.modes or ["guided", "native"]:
        marks = [score(model, mode, row, show if options.verbose else None) for row in rows]
        right, other, whole = map(sum, zip(*marks, strict=True))
        table.append(f"| {mode} | {right}/{wanted} | {other} | {whole}/{len(rows)} |")
    print(
        "\n| | Right calls | Other calls | Rows wholly right |\n|---|---|---|---|", *table, sep="\n"
    )


if __name__ == "__main__":
    main()
