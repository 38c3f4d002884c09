"""A write that can go wrong, and shorthand for the tests of what the engine does then."""

from scripting import scripted

import toolstate as ts

FINE = ["Done."] * 6  # These are enough replies for any model that has only to finish.


class Bank:
    """Its tool `pay` notes each try, and then raises the next of `faults` that is not None.

    SystemExit stands for a crash, since it leaves the call in flight.
    """

    def __init__(self, *faults):
        self.faults, self.paid, self.keys = list(faults), [], []

        def pay(amount: int, context: ts.CallContext) -> str:
            """Pay money."""
            self.paid.append(amount)
            self.keys.append(context.idempotency_key)
            if self.faults and (fault := self.faults.pop(0)):
                raise fault
            return f"paid {amount}"

        self.pay = pay

    def tool(self, **options):
        return ts.tool(self.pay, **options)


def pay(amount=30):
    return ts.call("pay", {"amount": amount})


def settling(tool, **options):
    """A routine named `settle`, whose one step is a call of `tool`."""

    def settle(amount: int, steps: ts.Steps) -> str:
        """Settle a bill."""
        return steps.call(tool, amount=amount)

    return ts.routine(settle, **options)


def settle(amount=30):
    return ts.call("settle", {"amount": amount})


def clerk_with(tools, replies, **options):
    """A sub-agent named `clerk`, which DELEGATE calls."""
    return scripted(replies, tools, **options).as_tool("clerk", "Hand a task to the clerk.")


DELEGATE = ts.call("clerk", {"task": "Pay it."})


def decide(engine, run, decision, **options):
    [waiting] = run.pending
    return engine.resume(run, decisions={waiting.id: decision}, **options)


def reasons(run):
    return [each.reason for each in run.pending]


def ledger(run):
    return [(each.tool, each.outcome) for each in run.writes]
