"""examples/order.py, with its worker killed after every event.

Temporal needs ten seconds to notice each death. So there is one run for each moment, all on one
worker process. Each hangs at its own moment, and then one SIGKILL ends that process under them all.
"""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from temporal_workers import PATIENCE, Site, until

import toolstate as ts

DOOMED = Path(__file__).with_name("doomed_order.py")
WRITES = {
    "hold_stock": "held",
    "remind": "reminded",
    "release_stock": "released",
    "refund": "refunded",
}


def carry_through(site, id):
    """The customer is reminded, pays, and cancels while the manager is being asked."""
    temporal, resolved = site.temporal, set()
    run = site.wait(temporal.start(ts.call("fulfil", {"order": id}), id=id))
    while run.exhausted_reason != "cancelled":
        reason = run.pending[0].reason if run.pending else None
        if reason == "unknown_outcome":
            (item,) = run.pending
            # A busy server can also lose a call on its way to a worker, so a person must look.
            decision = ts.Approve()
            if site.traces(WRITES[item.tool], id):
                decision = ts.Resolve()
                resolved.add(item.tool)
            run = site.resume(run, decisions={item.id: decision})
        elif reason == "question":
            run = temporal.cancel(run, timeout=PATIENCE)
        elif len(run.writes) == 2:
            run = temporal.signal(run, "paid", 80_000, timeout=PATIENCE)
        else:  # Only Temporal's timer can bring the reminder.
            until(lambda seen=run: temporal.load(id) != seen, pause=0.5)
            run = site.wait(id)
    return run, resolved


def test_each_timer_fires_once_each_signal_is_used_once_and_it_cleans_up_once(
    temporal_address, tmp_path
):
    with ThreadPoolExecutor(100) as pool, Site(temporal_address, tmp_path) as site:
        doomed = site.add_worker(file=DOOMED)
        whole, _ = carry_through(site, f"{site.queue}-0")
        moments = len(site.traces("moments", whole.id))
        assert moments == len(whole.events) + len(WRITES)

        (tmp_path / "doomed").touch()
        ids = [f"{site.queue}-{number + 1}" for number in range(moments)]
        ends = [pool.submit(carry_through, site, id) for id in ids]
        until(lambda: all(site.traces("hung", id) for id in ids))
        doomed.kill()
        site.add_worker(file=DOOMED)

        for end in ends:
            run, _ = end.result()
            assert [len(site.traces(what, run.id)) for what in WRITES.values()] == [1, 1, 1, 1]
            assert [write.outcome for write in run.writes] == ["made"] * 4
            woken = Counter(event.kind for event in run.events if event.type == "woken")
            assert woken == {"timer": 1, "signal": 1}
            assert sum(event.type == "signalled" for event in run.events) == 1
        assert {tool for end in ends for tool in end.result()[1]} == set(WRITES)
