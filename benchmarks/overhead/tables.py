"""The figures as Markdown. `results` maps a contestant's name to its figures by column."""

from contestants import CONTESTANTS
from worker import CHAIN, CROWD, CROWD_ROUNDS, FAN_OUT, SLOW_SECONDS


class Over(float):
    """A figure that is known only to be higher than this."""


TABLES = {
    "Client CPU, in ms a round of one tool call": {
        "cpu10": "10 rounds",
        "cpu100": "100 rounds",
        "cpu1000": "1,000 rounds",
    },
    "A fresh process": {
        "import": "import (ms)",
        "first": "import, set-up and a first run (ms)",
        "memory": "peak memory over 100 rounds (MB)",
    },
    f"{CROWD} runs of {CROWD_ROUNDS} rounds at once, on one event loop": {
        "crowd": "wall time (s)",
        "crowd_memory": "peak memory (MB)",
    },
    f"Wall time, in ms, with a tool that takes {SLOW_SECONDS * 1000:.0f} ms": {
        "chain": f"chain of {CHAIN} replies",
        "fan_out": f"{FAN_OUT} calls in one reply",
    },
}


def report(results):
    sections = []
    for title, columns in TABLES.items():
        shown = [key for key in columns if any(key in figures for figures in results.values())]
        rows = [
            [CONTESTANTS[name].label, *(_figure(figures.get(key)) for key in shown)]
            for name, figures in results.items()
            if figures.keys() & shown
        ]
        sections.append(_table(title, ["", *map(columns.get, shown)], rows))
    sections.append(_table("Targets", ["", "measured", "target", "met"], list(_targets(results))))
    return "\n\n".join(filter(None, sections))


def _targets(results):
    def figure(name, key):
        return results.get(name, {}).get(key)

    def against_best(what, key, target, *, saves=False):
        ours = figure("toolstate-saving" if saves else "toolstate", key)
        peers = [
            (figure(name, key), each.label)
            for name, each in CONTESTANTS.items()
            if each.framework and each.saves == saves and figure(name, key)
        ]
        if ours and peers:
            best, label = min(peers)
            ratio = best / ours
            yield [f"{what}: {label} / ours", _figure(ratio), f"≥ {target}", _yes(ratio >= target)]

    def against_floor(rounds, target):
        ours, floor = figure("toolstate", f"cpu{rounds}"), figure("httpx", f"cpu{rounds}")
        if ours and floor:
            ratio, what = ours / floor, f"CPU at {rounds:,} rounds: ours / the floor"
            if isinstance(ours, Over) or isinstance(floor, Over):
                yield [what, "unknown", f"≤ {target}", "no"]
            else:
                yield [what, _figure(ratio), f"≤ {target}", _yes(ratio <= target)]

    for rounds in (10, 100):
        yield from against_best(f"CPU at {rounds} rounds", f"cpu{rounds}", 6)
        yield from against_floor(rounds, 1.25)
        yield from against_best(f"CPU at {rounds} rounds", f"cpu{rounds}", 5, saves=True)
    yield from against_floor(1000, 2)
    yield from against_best("Import", "import", 5)
    # toolstate imports its parts on first use, so the bare import alone would flatter it.
    yield from against_best("Import, set-up and a first run", "first", 5)
    if memory := figure("toolstate", "memory"):
        yield ["Peak memory over 100 rounds (MB)", _figure(memory), "< 50", _yes(memory < 50)]


def _figure(value):
    if value is None:
        return "-"
    digits = 2 if value < 10 else 1 if value < 100 else 0
    return f"{'> ' if isinstance(value, Over) else ''}{value:,.{digits}f}"


def _yes(met):
    return "yes" if met else "no"


def _table(title, head, rows):
    lines = [head, ["---", *["---:"] * (len(head) - 1)], *rows]
    return rows and "\n".join([f"### {title}\n", *(f"| {' | '.join(line)} |" for line in lines)])
