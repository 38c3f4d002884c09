"""Where two features meet: crashes with inputs, nesting with rules, and renaming with clean-up."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import pytest

import toolstate as ts
from toolstate import Engine, Move, Phase, Scripted, Workflow, call


@dataclass
class Case:
    who: str | None = "alice"


class Crash(BaseException):
    pass


class Shop:
    """Tools that note what they do, a clock, and a routine that holds stock until it is paid."""

    def __init__(self):
        self.did, self.now = [], datetime(2030, 1, 1, tzinfo=UTC)
        self.reserve, self.release, self.book = map(self._tool, ("reserve", "release", "book"))

        @ts.routine
        def order(steps: ts.Steps) -> str:
            steps.call(self.reserve)
            try:
                return steps.wait_for("paid", str, timeout=10)
            except (ts.Expired, ts.Cancelled):
                steps.call(self.release)
                raise

        self.order = order

    def _tool(self, name):
        return ts.tool(lambda: self.did.append(name), name=name)

    def engine(self, replies=None, tools=(), phases=(), moves=(), **options):
        workflow = Workflow(phases, moves, data=Case) if phases else None
        model = None if replies is None else Scripted(replies)
        return Engine(model, tools, workflow=workflow, clock=lambda: self.now, **options)

    def wait(self, seconds):
        self.now += timedelta(seconds=seconds)


@pytest.fixture
def shop():
    return Shop()


def dying(engine, kind):
    def die(event):
        if event.type == kind:
            raise Crash

    return engine.replace(on_event=die)


def decide(engine, run, *decisions):
    ids = [each.id for each in run.pending]
    return engine.resume(run, decisions=dict(zip(ids, decisions, strict=True)))


def test_a_cancel_after_a_crash_does_not_cancel_a_clean_up_that_had_begun(shop, journal):
    engine = shop.engine(tools=[shop.order])
    engine.run(call("order"), journal=journal)
    shop.wait(20)
    with pytest.raises(Crash):
        dying(engine, "woken").resume(journal)
    run = engine.cancel(journal)
    assert (run.exhausted_reason, shop.did) == ("cancelled", ["reserve", "release"])
    assert ts.replay(journal, engine) == run


def test_a_cancel_after_a_crash_comes_after_the_move_that_was_due(shop, journal):
    phases = [
        Phase("a", tools=[shop.book]),
        Phase("held", say="Held."),
        Phase("undo", tools=[shop.release], enter=[call("release")], final=True),
    ]
    moves = [Move("a", "held", after="book"), Move("held", "undo", on="cancel")]
    engine = shop.engine([call("book")], (), phases, moves)
    with pytest.raises(Crash):
        dying(engine, "call_ended").run("Book.", journal=journal)
    assert (engine.cancel(journal).phase, shop.did) == ("undo", ["book", "release"])


def test_a_message_after_a_crash_does_not_cut_a_phases_entry_short(shop, journal):
    enter = [call("reserve"), call("book")]
    engine = shop.engine(
        phases=[Phase("a", tools=[shop.reserve, shop.book], enter=enter, say="Ok")]
    )
    with pytest.raises(Crash):
        dying(engine, "call_ended").run("Book.", journal=journal)
    assert (engine.resume(journal, "News?").final_result, shop.did) == ("Ok", ["reserve", "book"])


def test_a_message_does_not_deny_a_call_that_the_phase_would_say_was_made(shop):
    asks = ts.tool(shop.book, approval=True)
    engine = shop.engine(["Soon."], (), [Phase("a", tools=[asks], enter=[call("book")], say="Ok")])
    run = engine.resume(engine.run("Book."), "News?")
    assert (run.aside, run.final_result, len(run.pending)) == ("Soon.", None, 1)


@pytest.mark.parametrize("trigger", [{"signal": "fraud"}, {"timeout": 10}], ids=str)
def test_a_signal_or_a_timer_moves_a_run_before_its_model_is_asked_again(shop, journal, trigger):
    phases = [Phase("a", tools=[shop.book]), Phase("locked", say="Locked.")]
    engine = shop.engine(
        [ts.ModelError("down"), call("book")], (), phases, [Move("a", "locked", **trigger)]
    )
    with pytest.raises(ts.ModelError):
        engine.run("Book.", journal=journal)
    shop.wait(20)
    run = engine.signal(journal, "fraud")
    assert (run.final_result, shop.did) == ("Locked.", [])
    assert ts.replay(journal, engine) == run


def test_a_timer_that_a_deployment_adds_fires_before_a_decision(shop, journal):
    asks = ts.tool(shop.book, approval=True)
    run = shop.engine([call("book")], [asks], [Phase("a")]).run("Book.", journal=journal)
    shop.wait(20)
    later = shop.engine(
        [], [asks], [Phase("a"), Phase("late", say="Late.")], [Move("a", "late", timeout=10)]
    )
    with pytest.raises(ts.Conflict, match="lapsed"):
        decide(later, run, ts.Approve())
    assert (ts.load(journal).phase, shop.did) == ("late", [])


def paying(shop, *errors, **options):
    errors = list(errors)

    def pay(who: str, amount: int = 1) -> None:
        shop.did.append((who, amount))
        if errors:
            raise errors.pop()

    return ts.tool(pay, **options)


RENAMING = Move("a", None, signal="who", set=lambda who: {"who": who})


def test_an_edited_approval_does_not_cover_a_bound_value_that_has_changed_since(shop):
    phase = Phase("a", tools=[paying(shop, approval=True)], bind={"who": "who"})
    engine = shop.engine([call("pay", {"amount": 9})], (), [phase], [RENAMING])
    run = engine.signal(engine.run("Pay."), "who", "bob")
    run = decide(engine, run, ts.Approve(arguments={"amount": 5}))
    assert ([each.arguments for each in run.pending], shop.did) == (
        [{"who": "bob", "amount": 5}],
        [],
    )


def test_a_failed_call_is_bound_and_guarded_again_when_the_run_resumes(shop):
    asked = []
    pay = paying(shop, ValueError(), guard=lambda arguments, _: asked.append(arguments["who"]))
    phase = Phase("a", tools=[pay], bind={"who": "who"}, enter=[call("pay")], say="Paid.")
    engine = shop.engine(None, (), [phase], [RENAMING])
    assert engine.resume(engine.signal(engine.run("Pay."), "who", "bob")).final_result == "Paid."
    assert asked == [who for who, _ in shop.did] == ["alice", "bob"]


def test_a_phase_does_not_say_its_text_over_a_prompt_that_failed(shop):
    engine = shop.engine(phases=[Phase("a", tools=[paying(shop, ValueError())], say="Thanks.")])
    assert engine.run(call("pay", {"who": "bob"})).exhausted_reason == "call_failed"


def test_a_sub_agent_cannot_guess_at_a_tool_whose_results_are_judged(shop):
    verify = ts.tool(lambda pin: shop.did.append(pin), name="verify")
    child = shop.engine([call("verify", {"pin": 1}), "No."], [verify]).as_tool("clerk", "Helps.")
    phases = [Phase("a", tools=[verify]), Phase("in")]
    replies = [call("clerk", {"task": "Guess."}), "No."]
    run = shop.engine(replies, [child], phases, [Move("a", "in", after="verify", when=bool)]).run(
        "Go."
    )
    assert (run.execution_history[0].steps[0].error_type, shop.did) == ("NotOnOffer", [])


def test_a_denied_step_holds_back_the_writes_after_its_routine(shop):
    @ts.routine
    def undo(steps: ts.Steps) -> None:
        steps.call(ts.tool(shop.release, approval=True))

    engine = shop.engine([[call("undo"), call("book")], "No."], [undo, shop.book])
    assert (decide(engine, engine.run("Go."), ts.Deny()).state, shop.did) == ("done", [])


def test_a_denial_holds_back_no_write_before_it(shop):
    first, last = (ts.tool(each, approval=True) for each in (shop.reserve, shop.release))
    replies = [[call("reserve"), call("book"), call("release")], "Ok."]
    engine = shop.engine(replies, [first, shop.book, last])
    decide(engine, engine.run("Go."), ts.Approve(), ts.Deny())
    assert shop.did == ["reserve", "book"]


def test_a_state_with_no_journal_cannot_be_denied_once_it_was_approved(shop):
    engine = shop.engine([call("book"), "Ok."], [ts.tool(shop.book, approval=True)])
    decide(engine, run := engine.run("Go."), ts.Approve())
    with pytest.raises(ts.Conflict):
        decide(engine, run, ts.Deny())


def test_a_routine_undoes_nothing_that_its_sub_agent_left_in_doubt(shop, journal):
    pay = paying(shop, TimeoutError())
    child = shop.engine([call("pay", {"who": "bob"})], [pay], limits=ts.Limits(1))

    @ts.routine
    def job(steps: ts.Steps) -> None:
        try:
            steps.run(child, "Pay.")
        except ts.StepFailed:
            steps.call(shop.release)

    engine = shop.engine(tools=[job])
    run = engine.run(call("job"), journal=journal)
    assert ([each.reason for each in run.pending], shop.did) == (["unknown_outcome"], [("bob", 1)])
    run = decide(engine, run, ts.Deny())
    assert (shop.did[-1], ts.replay(journal, engine)) == ("release", run)


def test_a_doubt_follows_a_function_that_a_sub_agent_has_renamed(shop):
    pay, bob = paying(shop, TimeoutError()), {"who": "bob"}
    child = shop.engine([call("send", bob), "Unsure."], [ts.tool(pay, name="send")])
    replies = [call("clerk", {"task": "Pay."}), call("pay", bob)]
    run = shop.engine(replies, [pay, child.as_tool("clerk", "Helps.")]).run("Go.")
    assert ([each.reason for each in run.pending], len(shop.did)) == (["unknown_outcome"], 1)


def test_a_routine_that_swallows_its_cancellation_ends_all_the_same(shop):
    @ts.routine
    def stubborn(steps: ts.Steps) -> None:
        try:
            while True:
                with suppress(Exception):
                    return steps.wait_for("paid", timeout=60)
        finally:
            steps.call(shop.release)

    engine = shop.engine(tools=[stubborn])
    run = engine.cancel(engine.run(call("stubborn")))
    assert (run.exhausted_reason, shop.did) == ("cancelled", ["release"])


def test_a_clean_up_waits_for_its_deps_and_says_if_it_fails(shop, journal):
    def free(context: ts.CallContext) -> None:
        raise ValueError(context.deps)

    shop.release = free
    engine = shop.engine(tools=[shop.order])
    engine.run(call("order"), journal=journal, deps="the depot is shut")
    with pytest.raises(ts.ToolstateError, match="deps="):
        engine.cancel(journal)
    assert "the depot is shut" in engine.cancel(journal, deps="the depot is shut").error


@pytest.mark.parametrize("instructions", ["Help.", lambda case: f"Help {case.who.title()}."])
def test_a_message_that_could_not_be_answered_aside_does_not_block_a_cancel(
    shop, journal, instructions
):
    engine = shop.engine([call("order")], [shop.order], [Phase("a", instructions)], [RENAMING])
    engine.run("Order.", journal=journal)
    engine.signal(journal, "who", None)
    with pytest.raises(ts.ToolstateError):
        engine.resume(journal, "News?")
    assert (engine.cancel(journal).exhausted_reason, shop.did[-1]) == ("cancelled", "release")


def test_asides_do_not_spend_the_budget_of_the_turn_that_waits(shop):
    costly = ts.Reply("Soon.", usage=ts.Usage(600, 0, 1))
    limits = ts.Limits(max_total_tokens=1000)
    engine = shop.engine([call("order"), costly, costly, "Paid."], [shop.order], limits=limits)
    run = engine.resume(engine.resume(engine.run("Order."), "News?"), "News?")
    assert engine.signal(run, "paid", "yes").final_result == "Paid."


def test_a_cancel_cleans_up_in_a_phase_that_has_been_renamed(shop, journal):
    def engine(name):
        phases = [Phase(name), Phase("off", tools=[shop.book], enter=[call("book")], final=True)]
        return shop.engine(None, [shop.order], phases, [Move("*", "off", on="cancel")])

    engine("old").run(call("order"), journal=journal)
    assert (engine("new").cancel(journal).phase, shop.did) == (
        "off",
        ["reserve", "release", "book"],
    )


def test_a_move_back_before_a_new_gate_lets_the_routine_clean_up(shop, journal):
    selling = Phase("selling", tools=[shop.order], private=[shop.reserve, shop.release])
    shop.engine(phases=[selling]).run(call("order"), journal=journal)
    phases = [Phase("code", say="Your code?"), selling]
    shop.engine(None, (), phases, [Move("code", "selling", signal="code")]).move(journal, "code")
    assert shop.did == ["reserve", "release"]


def test_only_a_phase_with_the_same_entry_is_taken_for_a_new_name(shop, journal):
    def engine(name, *more):
        phase = Phase(name, tools=[shop.book], enter=[call("book")], say="Booked.")
        return shop.engine(None, (), [phase, *more], [Move(name, p.name, timeout=99) for p in more])

    engine("old").run("Book.", journal=journal)
    with pytest.raises(Crash):
        dying(engine("new"), "configured").move(journal, "new")
    assert (engine("new").move(journal, "new").phase, shop.did) == ("new", ["book"])
    closed = Phase("closed", tools=[shop.release], enter=[call("release")], say="Released.")
    assert engine("newer", closed).move(journal, "closed").final_result == "Released."
    assert shop.did == ["book", "release"]


def test_gathered_waits_each_end_on_their_own_and_keep_their_time_and_id(shop, journal):
    @ts.routine
    async def chase(steps: ts.Steps) -> list:
        async def remind():
            await steps.sleep(10)
            await steps.call(shop.book)

        waits = steps.wait_for("paid", timeout=100), steps.ask("Ship?", bool)
        return await asyncio.gather(remind(), *waits, steps.patched("reminder"))

    engine, began = shop.engine(tools=[chase]), shop.now
    [asked] = engine.run(call("chase"), journal=journal).pending
    shop.wait(20)
    run = engine.resume(journal)
    assert (shop.did, run.due) == (["book"], began + timedelta(seconds=100))
    engine.resume(journal, decisions={asked.id: ts.Resolve(True)})
    run = engine.signal(journal, "paid", 5)
    assert (run.output, ts.replay(journal, engine)) == ([None, 5, True, True], run)


def test_the_first_of_two_signals_ends_a_race(shop):
    @ts.routine
    async def race(steps: ts.Steps) -> str:
        tasks = [asyncio.ensure_future(steps.wait_for(name)) for name in ("yes", "no")]
        [first], _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        return first.result()

    engine = shop.engine(tools=[race])
    assert engine.signal(engine.run(call("race")), "no", "declined").output == "declined"


def test_an_edit_cannot_leave_a_value_to_a_default_that_no_one_saw(shop):
    engine = shop.engine([call("pay", {"who": "bob", "amount": 9})], [paying(shop, approval=True)])
    with pytest.raises(ts.ToolstateError, match="amount"):
        decide(engine, engine.run("Pay."), ts.Approve(arguments={"amount": None}))
    assert not shop.did
