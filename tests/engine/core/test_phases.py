import dataclasses

import pytest
from scripting import add, adding, outcomes, results_in, scripted, text_of

import toolstate as ts
from toolstate import Move, Phase, Workflow, call


@dataclasses.dataclass
class Ticket:
    kind: str


@ts.tool(read_only=True)
def verify(ok: bool = True):
    return {"ok": ok}


@ts.tool(read_only=True)
def find_order():
    return 7


@ts.tool
def refund():
    return "paid"


@ts.tool
def page_staff():
    return "paged"


def support(refund=refund, when=lambda result: result["ok"]):
    return Workflow(
        [
            Phase("identify", "Find out who it is.", tools=[verify]),
            Phase("resolve", "Settle it.", tools=[find_order, refund]),
            Phase("wrap_up", "Sum up.", output=Ticket),
            Phase("hand_over", enter=[call("page_staff")], tools=[page_staff]),
        ],
        [
            Move("identify", "resolve", after="verify", when=when),
            Move("resolve", "wrap_up", after="refund"),
            Move("*", "hand_over", choose="A person is wanted."),
        ],
    )


VERIFY, REFUND, TICKET = call("verify"), call("refund"), '{"kind": "refund"}'


def offered(request):
    return [spec.name for spec in request.tools]


def test_each_phase_has_its_own_instructions_tools_and_output(driver):
    engine = scripted([VERIFY, REFUND, TICKET], [add], workflow=support(), system="A shop.")
    run = driver.run(engine)
    assert (run.phases, run.output) == (["identify", "resolve", "wrap_up"], Ticket("refund"))
    first, second, third = engine.model.requests
    assert offered(first) == ["add", "verify", "go_to_hand_over"]
    assert offered(second) == ["add", "find_order", "refund", "go_to_hand_over"]
    assert second.messages[0].text.startswith("A shop.\n\nSettle it.")
    assert "Settle it." not in text_of(first) + text_of(third)
    choice = first.tools[-1]
    assert (choice.description, choice.parameters["properties"]) == ("A person is wanted.", {})


def test_a_run_with_no_workflow_has_no_phase():
    run = scripted(["Hi."]).run("Go.")
    assert (run.phase, run.phases) == (None, [])


def test_a_call_is_judged_by_the_phase_in_which_it_was_asked_for(driver):
    engine = scripted([REFUND, [VERIFY, REFUND], "No."], workflow=support())
    run = driver.run(engine)
    assert outcomes(run.execution_history) == ["refund: NotOnOffer", "verify", "refund: NotOnOffer"]
    assert "verify, go_to_hand_over" in results_in(engine.model.requests[1])[0]["error"]
    assert run.phase == "resolve"


def test_a_reply_causes_one_move_and_loses_its_later_writes_even_if_approved(driver):
    workflow = support(ts.tool(refund, approval=True))
    reply = [REFUND, REFUND, call("find_order"), call("go_to_hand_over")]
    engine = scripted([VERIFY, reply, TICKET], workflow=workflow)
    assert len(driver.run(engine).pending) == 2
    run = driver.decide(engine, ts.Approve())
    assert outcomes(run.execution_history[1:]) == [
        *("refund", "refund: NotOnOffer", "find_order", "go_to_hand_over: NotOnOffer")
    ]
    assert run.phase == "wrap_up"


def test_of_the_moves_that_match_the_first_declared_is_taken(driver):
    moves = [
        Move("a", "b", after="add", when=lambda total: total > 5),
        Move(["a", "b"], "c", after="add", when=lambda total: total > 0),
        Move("*", "b", after="add"),
    ]
    workflow = Workflow([Phase("a"), Phase("b"), Phase("c")], moves)
    run = driver.run(scripted([adding(2), "."], [add], workflow=workflow))
    assert run.phases == ["a", "c"]


def test_enter_costs_no_request_and_follows_the_calls_of_the_reply(driver):
    engine = scripted([[call("go_to_hand_over"), *adding(1)], "."], [add], workflow=support())
    run = driver.run(engine)
    assert outcomes(run.execution_history) == ["go_to_hand_over", "add", "page_staff"]
    assert run.usage.requests == 2
    assert results_in(engine.model.requests[1])[-1]["result"] == "paged"
    assert "go_to_hand_over" not in offered(engine.model.requests[1])


def test_enter_runs_on_each_entry_and_its_calls_are_ordinary(driver):
    asks = ts.tool(page_staff, approval=True)
    phase = Phase("a", tools=[asks], enter=[call("page_staff")])
    engine = scripted(
        [call("go_to_a"), "."], workflow=Workflow([phase], [Move("a", "a", choose="")])
    )
    assert driver.run(engine).usage.requests == 0
    driver.decide(engine, ts.Deny("Asleep."))
    assert "Asleep." in text_of(engine.model.requests[0])
    run = driver.decide(engine, ts.Approve())
    assert outcomes(run.execution_history) == ["page_staff: Denied", "go_to_a", "page_staff"]


@pytest.mark.parametrize(
    ("decision", "phase"), [(ts.Resolve("by hand"), "wrap_up"), (ts.Deny(), "resolve")]
)
def test_a_call_that_a_person_resolves_moves_the_run(driver, decision, phase):
    engine = scripted([VERIFY, REFUND, TICKET], workflow=support(ts.tool(refund, approval=True)))
    driver.run(engine)
    assert driver.decide(engine, decision).phase == phase


def test_a_when_that_says_no_or_raises_takes_no_move(driver):
    run = driver.run(scripted([call("verify", {"ok": False}), "."], workflow=support()))
    assert run.phases == ["identify"]
    run = driver.run(scripted([VERIFY, "."], workflow=support(when=lambda result: result["oops"])))
    assert run.phases == ["identify"]
    assert "KeyError: 'oops'" in driver.journal.read_text()


def router(when, replies):
    phases = [Phase("sort", output=Ticket), Phase("bug", "Mend it."), Phase("other")]
    moves = [Move("sort", "bug", on="answer", when=when), Move("sort", "other", on="answer")]
    return scripted(replies, workflow=Workflow(phases, moves))


@pytest.mark.parametrize("kind", ["bug", "other"])
def test_a_typed_answer_routes_the_turn_to_the_next_phase(driver, kind):
    engine = router(lambda ticket: ticket.kind == "bug", [f'{{"kind": "{kind}"}}', "Mended."])
    run = driver.run(engine)
    assert (run.phases, run.final_result, run.output) == (["sort", kind], "Mended.", None)
    assert run.path.count("done") == 1
    assert engine.model.requests[1].messages[-1].role == "user"


def test_an_answer_whose_when_raises_ends_the_turn_as_a_bad_rule(driver):
    run = driver.run(router(lambda ticket: 1 / 0, [TICKET]))
    assert (run.phases, run.exhausted_reason) == (["sort"], "bad_rule")
    assert "ZeroDivisionError" in run.events[-1].error


@pytest.mark.parametrize(
    ("script", "reason"),
    [
        ([""] * 3, "bad_replies"),
        ([TimeoutError] * 3, "model_unavailable"),
        (adding(1) * 9, "no_progress"),
    ],
)
def test_a_larger_model_takes_over_from_one_that_is_exhausted(driver, script, reason):
    phases = [Phase("small"), Phase("large", model=ts.Scripted(["Solved."]))]
    move = Move("small", "large", on="exhausted", when=lambda why: why == reason)
    run = driver.run(scripted(script, [add], workflow=Workflow(phases, [move])))
    assert (run.phases, run.final_result) == (["small", "large"], "Solved.")


def ring(enter=(), **trigger):
    phases = [Phase(name, enter=enter) for name in "ab"]
    return Workflow(phases, [Move("a", "b", **trigger), Move("b", "a", **trigger)])


@pytest.mark.parametrize(
    ("workflow", "script"),
    [
        (ring(on="answer"), ["Next."] * 4),
        (ring(on="exhausted"), [""] * 12),
        (ring(adding(1), after="add"), []),
        (ring(after="add"), adding(4)),
    ],
)
def test_the_limits_count_across_phases_and_end_every_cycle(driver, workflow, script):
    run = driver.run(scripted(script, [add], workflow=workflow, limits=ts.Limits(4)))
    assert (run.exhausted_reason, len(run.phases)) == ("max_iterations", 5)


@pytest.mark.parametrize("enter", [(), adding(1)])
def test_the_loop_detector_counts_across_phases(driver, enter):
    workflow = ring(enter, after="add")
    run = driver.run(scripted(adding(1) * 9, [add], workflow=workflow, limits=ts.Limits(None)))
    assert run.exhausted_reason == "no_progress"


def test_a_phase_replaces_the_requirement_of_the_engine(driver):
    workflow = Workflow([Phase("a", tools=[verify], require=["verify"])])
    run = driver.run(
        scripted(["Early.", VERIFY, "Now."], [add], require=["add"], workflow=workflow)
    )
    assert run.final_result == "Now."


def test_the_phase_lasts_across_turns_and_forks(driver, tmp_path):
    engine = scripted([VERIFY, "Hello.", REFUND, TICKET], workflow=support())
    driver.run(engine)
    run = driver.resume(engine, "Refund it.")
    assert run.phases == ["identify", "resolve", "wrap_up"]
    for at, phase in [(0, "identify"), (1, "resolve"), (2, "resolve")]:
        ts.fork(driver.journal, tmp_path / f"{at}", at=at)
        other = scripted(["Other."], workflow=support())
        assert other.resume(tmp_path / f"{at}").phase == phase
        ts.replay(tmp_path / f"{at}", other)


def test_only_the_runs_own_calls_move_it(driver):
    @ts.routine
    def check(steps: ts.Steps):
        return steps.call(verify)

    engine = scripted([call("check"), ".", "."], [check], workflow=support())
    history = scripted([VERIFY, "."], [verify]).run("Go.").messages
    run = driver.run(engine, [*history, {"role": "user", "content": "More."}])
    assert outcomes(run.execution_history) == ["verify", "check"]
    run.add_tool_result("verify", {}, {"ok": True})
    assert engine.resume(run, "More.").phases == ["identify"]


def test_a_tool_of_a_phase_runs_nowhere_else_by_any_way(driver):
    @ts.routine
    def by_step(steps: ts.Steps):
        return steps.call(refund.fn)

    child = scripted([REFUND, "."] * 2, [refund]).as_tool("child", "")
    ways = [call("by_step"), call("child", {"task": "Refund."})]
    engine = scripted([ways, VERIFY, ways, "."], [by_step, child], workflow=support())
    steps = [step for entry in driver.run(engine).execution_history for step in entry.steps]
    assert outcomes(steps) == ["refund: NotOnOffer"] * 2 + ["refund"] * 2
    run = driver.run(engine, REFUND)
    assert outcomes(run.execution_history) == ["refund: NotOnOffer"]
    assert driver.resume(engine, VERIFY).phase == "resolve"
    assert driver.resume(engine, REFUND).output == "paid"


def test_a_tool_may_have_a_name_that_the_machine_uses(driver):
    state = ts.tool(find_order, name="state")
    run = driver.run(scripted([call("state"), "."], [state], workflow=ring(after="state")))
    assert run.phases == ["a", "b"]


def test_prerequisites_are_the_tools_on_every_path():
    assert support().prerequisites("refund") == {"verify"}
    assert support().prerequisites("page_staff") == set()
    shortcut = Move("hand_over", "resolve", on="answer")
    assert Workflow(support().phases, [*support().moves, shortcut]).prerequisites("refund") == set()
    with pytest.raises(ts.ToolstateError, match="no phase lists"):
        support().prerequisites("add")


A, B = Phase("a", tools=[verify]), Phase("b")


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda: Workflow([]), "at least one"),
        (lambda: Workflow([A, A]), "two phases are named a"),
        (lambda: Workflow([A], [Move("a", "c", on="answer")]), "'c', which is no phase"),
        (lambda: Workflow([A, B], [Move("b", "a", on="answer")]), "to the phase b"),
        (lambda: Move("a", "b"), "exactly one trigger"),
        (lambda: Move("a", "b", after="verify", on="answer"), "exactly one trigger"),
        (lambda: Workflow([B, A], [Move("b", "a", after="verify")]), "not on offer"),
        (lambda: scripted([], workflow=ring(after="add")), "waits for add"),
        (lambda: scripted([], workflow=ring(adding(1), on="answer")), "enter calls add"),
        (lambda: scripted([], [refund], workflow=support()), "cannot list it too"),
    ],
)
def test_a_mistake_in_a_workflow_fails_when_it_is_built(build, cause):
    with pytest.raises(ValueError, match=cause):
        build()


@pytest.mark.parametrize("workflow", [None, Workflow([Phase("other", tools=[refund])])])
def test_a_run_cannot_resume_in_a_phase_that_the_workflow_lacks(driver, workflow):
    driver.run(scripted([VERIFY, REFUND], workflow=support(ts.tool(refund, approval=True))))
    before = driver.journal.read_bytes()
    with pytest.raises(ts.ToolstateError, match="phase resolve"):
        driver.decide(scripted([], workflow=workflow), ts.Approve())
    assert driver.journal.read_bytes() == before


def test_a_changed_workflow_fails_its_replay_with_a_diff(tmp_path):
    path = tmp_path / "run.jsonl"
    scripted([VERIFY, REFUND, TICKET], workflow=support()).run("Go.", journal=path)
    with pytest.raises(ts.ReplayMismatch, match=r"recorded: enter the phase resolve\n.*stay"):
        ts.replay(path, scripted([], workflow=support(when=lambda result: False)))
    phases = [*support().phases[:3], Phase("hand_over", "Never entered.")]
    with pytest.raises(ts.ReplayMismatch, match=r"\+.*Never entered"):
        ts.replay(path, scripted([], workflow=Workflow(phases, support().moves)))


def test_a_move_stands_as_recorded_if_its_when_would_meet_a_placeholder(tmp_path):
    by_answer = router(lambda ticket: {"secret": True}[ticket.kind], ['{"kind": "secret"}', "."])
    by_result = scripted([*adding(1), "."], [add], workflow=ring(after="add", when=lambda n: n > 0))
    for number, engine in enumerate([by_answer, by_result]):
        run = engine.run("Go.")
        ts.save(run, tmp_path / f"{number}", redact=["secret", 1])
        assert ts.replay(tmp_path / f"{number}", engine).phases == run.phases
        assert len(run.phases) == 2


def test_a_call_that_came_one_reply_too_early_is_told_to_come_again():
    def unlock(): ...
    def send(): ...

    phases = [ts.Phase("a", tools=[unlock]), ts.Phase("b", tools=[send])]
    workflow = ts.Workflow(phases, [ts.Move("a", "b", after="unlock")])
    model = ts.Scripted([ts.call("send"), [ts.call("unlock"), ts.call("send")], "No."])
    early, _, nearly = ts.Engine(model, workflow=workflow).run("Send it.").execution_history
    assert early.error.endswith("The tools now are: unlock")
    assert nearly.error.endswith("It is now: call it again.")
