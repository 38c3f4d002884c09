"""The engines with which earlier releases recorded the scripted runs in tests/data/formats.

The recordings replay against these engines, so a change here must leave their tools as they are.
"""

import toolstate as ts


class Office:
    """Each method makes one engine. `faults` are raised by `pay`, one for each try."""

    def __init__(self, replies=(), faults=()):
        self.model, self.faults, self.keys = ts.Scripted(replies), list(faults), []

    def _pay(self, **options):
        def pay(amount: int, context: ts.CallContext, fee: int = 2) -> str:
            """Pay money."""
            self.keys.append(context.idempotency_key)
            if self.faults:
                raise self.faults.pop(0)
            return f"paid {amount}"

        return ts.tool(pay, **options)

    def _engine(self, *tools, **options):
        return ts.Engine(self.model, tools, retry=ts.Retry(base_delay=0), **options)

    def plain(self):
        return self._engine(find, self._pay())

    def approving(self):
        return self._engine(find, self._pay(approval=True), notify)

    def guided(self):
        return self._engine(find, notify, guided=True)

    def asking_the_user(self):
        return self._engine(ts.ask_user, self._pay())

    def asking(self):
        pay = self._pay()

        @ts.routine
        def settle(amount: int, steps: ts.Steps) -> str:
            """Pay if a person agrees."""
            steps.call(notify, text="Asking.")
            return steps.call(pay, amount=amount) if steps.ask("Pay it?", bool) else "kept"

        return self._engine(settle)

    def delegating(self):
        return self._delegating_to(self.plain())

    def delegating_with_approval(self):
        return self._delegating_to(self.approving())

    def _delegating_to(self, clerk):
        @ts.routine
        def settle(amount: int, steps: ts.Steps) -> str:
            """Have the clerk pay."""
            steps.call(notify, text="Delegating.")
            return steps.run(clerk, f"Pay {amount}.").final_result

        return self._engine(settle)

    def stepping(self):
        pay = self._pay()

        @ts.routine
        def settle(amount: int, steps: ts.Steps) -> str:
            """Give notice, then pay."""
            steps.call(notify, text="Paying.")
            return steps.call(pay, amount=amount)

        return self._engine(settle)

    def phased(self):
        workflow = ts.Workflow(
            [
                ts.Phase("greet", "Greet.", tools=[find], enter=[ts.call("find", {"id": 0})]),
                ts.Phase("look", "Find the order.", tools=[find]),
                ts.Phase("screen", "Screen it.", tools=[screen]),
                ts.Phase("settle", "Pay.", tools=[self._pay(approval=True)]),
                ts.Phase("close", "Say goodbye."),
            ],
            [
                ts.Move("greet", "look", choose="There is an order."),
                ts.Move("look", "screen", after="find", when=is_open),
                ts.Move("screen", "settle", after="screen"),
                ts.Move("settle", "close", on="answer"),
            ],
        )
        return self._engine(workflow=workflow)


def is_open(order):
    """Says no to order 1, raises for order 2, and returns a dict for order 3."""
    return {1: False, 3: order}[order["id"]]


@ts.tool(read_only=True)
def find(id: int) -> dict:
    """Look up an order."""
    return {"id": id}


@ts.tool(read_only=True)
def screen(clean: bool) -> bool:
    """Screen an order."""
    return clean


def notify(text: str) -> None:
    """Send a notice."""


def essentials(run):
    """What a user sees of a run, as JSON data. Format 1 had no phases and no steps."""

    def entry(each):
        names = ["index", "tool", "arguments", "success", "result", "error", "error_type"]
        steps = [entry(step) for step in getattr(each, "steps", ())]
        return {name: each[name] for name in names} | {"attempts": each.attempts, "steps": steps}

    names = ["id", "state", "final_result", "exhausted_reason", "error", "metadata", "output"]
    return {name: getattr(run, name) for name in names} | {
        "phases": getattr(run, "phases", []),
        "usage": [run.usage.requests, run.usage.total_tokens],
        "pending": [[each.id, each.tool, each.reason] for each in run.pending],
        "execution_history": [entry(each) for each in run.execution_history],
        "said": [[m.role, m.text] for m in run.messages if m.role != "tool" and m.text],
        "transitions": [f"{t.source.value} {t.trigger} {t.dest.value}" for t in run.transitions],
    }
