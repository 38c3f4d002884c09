"""Run the live task suite: python benchmarks/tasks/run.py theatre guided native langgraph"""

import argparse
import importlib
from dataclasses import replace

from contestants import CONTESTANTS, add_options
from languages import LANGUAGES
from suite import logged

DOMAINS = ["shop", "office", "clinic", "depot", "farm", "school", "marina", "studio", "theatre"]


def tasks_of(domain, language):
    if not language:
        return dict(enumerate(domain.TASKS))
    tasks, turns = domain.TASKS, LANGUAGES[language]
    return {n: replace(tasks[n], turns=turns[n] or tasks[n].turns) for n in turns}


def compete(name, domain, options):
    rows, made = [], []
    writes = [logged(fn, made) for fn in domain.WRITES]
    for number, task in tasks_of(domain, options.language).items():
        if options.only and number not in options.only:
            continue
        made.clear()
        before = options.unshown
        if options.verbose:
            print(*task.turns)
        answer, *cost = CONTESTANTS[name](options, domain.SYSTEM, domain.READS, writes, task.turns)
        passed, wrong = task.mark(answer, made)
        is_shown = name == "guided" and options.unshown == before
        rows.append((passed, wrong, 0 if is_shown else wrong, *cost))
        verdict = "pass" if passed else "FAIL"
        spent = "{} requests, {} + {} tokens, {:.0f} s".format(*cost)
        print(f"{name} {number:2} {verdict} {task.kind}, {spent}: {answer!r} {made}", flush=True)
    passed, wrong, unshown, requests, read, written, seconds = map(sum, zip(*rows, strict=True))
    cells = name, f"{passed}/{len(rows)}", wrong, unshown, requests, read, written, round(seconds)
    row = f"| {' | '.join(map(str, cells))} |"
    print(row, flush=True)
    return row


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("domain", choices=DOMAINS)
    parser.add_argument("contestants", nargs="+", choices=CONTESTANTS)
    add_options(parser)
    parser.add_argument("--only", type=int, nargs="+", help="task numbers")
    parser.add_argument("--language", choices=LANGUAGES, help="take ten tasks of shop in it")
    options = parser.parse_args()
    if options.language and options.domain != "shop":
        parser.error("only shop has translations")
    domain = importlib.import_module(options.domain)
    table = [compete(name, domain, options) for name in options.contestants]
    writes, tokens = "Wrong writes | Of them, unshown", "Prompt tokens | Reply tokens"
    print(f"\n| | Passed | {writes} | Requests | {tokens} | Seconds |")
    print("|---|---|---|---|---|---|---|---|", *table, sep="\n")


if __name__ == "__main__":
    main()
