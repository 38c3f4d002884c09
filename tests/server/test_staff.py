"""Listing, reading and steering runs."""

from concurrent.futures import ThreadPoolExecutor

from served import do, wait_until

import toolstate as ts


def test_runs_are_listed_as_the_store_filters_them(site, desk, store):
    for id, message in {"a": "Hi", "b/1": do("refund", order="A"), "c": "Hi"}.items():
        desk.engine().run(message, journal=store.journal(id), metadata={"user": id[0], "n": 1})

    def ids(**filters):
        return [each["id"] for each in site.staff.get("/runs", params=filters).json()["runs"]]

    assert ids() == ids(metadata='{"n": 1}') == ["c", "b/1", "a"]
    assert ids(state="done") == ids(waiting=False) == ["c", "a"]
    assert ids(waiting=True) == ids(waiting="approval") == ids(limit=1, after="c") == ["b/1"]
    assert ids(metadata='{"user": "a"}') == ["a"] and ids(phase="none") == []
    assert site.staff.get("/runs").json()["runs"][1] == store.summary("b/1").to_dict()
    assert site.staff.get("/runs/b%2F1").json() == ts.load(store.journal("b/1")).to_dict()


def test_an_edited_approval_runs_once_and_a_contradiction_gets_409(serve, desk):
    sites = [serve(), serve()]
    chat = sites[0].say(do("refund", order="A", amount=50))
    [item] = sites[0].run(chat)["pending"]
    bad = sites[0].decide(chat, "approve", arguments={"amount": "lots"})
    assert bad.status_code == 400 and "amount" in bad.text and "runs.db" not in bad.text

    def approve(n):
        return sites[n % 2].decide(chat, "approve", item["id"], arguments={"amount": 5}, by="Kim")

    with ThreadPoolExecutor(8) as pool:
        assert [each.json()["state"] for each in pool.map(approve, range(8))] == ["done"] * 8
    late = sites[1].decide(chat, "deny", item["id"], reason="no")
    assert late.status_code == 409 and "Kim" in late.text
    assert desk.made == [("A", 5)]


def test_a_decision_on_what_has_lapsed_gets_409(site):
    chat = site.say(do("discount", seconds=0.5))
    [item] = site.run(chat)["pending"]
    wait_until(lambda: not site.run(chat)["pending"])
    assert site.decide(chat, "resolve", item["id"], result=5).status_code == 409


def test_a_write_in_doubt_is_resolved_and_not_made_again(site, desk):
    chat = site.say(do("checkout", card="visa"))
    assert site.staff.post(f"/runs/{chat['id']}/cancel").status_code == 409
    assert site.decide(chat, "resolve", result=12).json()["final_result"] == "checkout: 12"
    assert desk.made == ["visa"]


def test_signals_queue_and_a_repeated_key_does_nothing(serve):
    sites = [serve(), serve()]
    chat = sites[0].say(do("collect", count=6))
    path = f"/runs/{chat['id']}/signals/paid"
    assert sites[0].staff.post(path, json="much").status_code == 400

    def pay(n):
        return sites[n % 2].staff.post(path, json=n // 2, headers={"Idempotency-Key": str(n // 2)})

    with ThreadPoolExecutor(12) as pool:
        assert {each.status_code for each in pool.map(pay, range(12))} == {200}
    assert sorted(sites[0].run(chat)["execution_history"][0]["result"]) == list(range(6))


def test_a_decision_on_record_gets_202_if_the_run_then_fails_and_a_worker_goes_on(site, desk):
    chat = site.say(do("refund", order="A"))
    desk.model.outage = ts.ModelError("no such model")
    response = site.decide(chat, "approve")
    desk.model.outage = None
    assert (response.status_code, response.json()["error"]) == (202, "no such model")
    wait_until(lambda: site.run(chat)["state"] == "done")
    assert desk.made == [("A", 10)]


def test_a_run_is_moved_cancelled_and_deleted(serve, desk, store):
    phases = [ts.Phase("open"), ts.Phase("held", say="A colleague will call you.")]
    site = serve(desk.engine(workflow=ts.Workflow(phases, [ts.Move("open", "held", signal="x")])))
    chat = site.say("Hello")
    path = f"/runs/{chat['id']}"
    assert site.staff.post(f"{path}/move", json={"phase": "nowhere"}).status_code == 400
    assert site.staff.post(f"{path}/move", json={"phase": "held"}).json()["phase"] == "held"
    assert site.staff.post(f"{path}/cancel").json()["exhausted_reason"] == "cancelled"
    assert site.staff.post(f"{path}/signals/x").status_code == 409
    assert site.staff.delete(path).status_code == 204 and store.runs() == []
    gone = [site.staff.delete(path), site.staff.get(path), site.staff.post(f"{path}/cancel")]
    assert [each.status_code for each in gone] == [404] * 3


def test_a_run_that_is_being_written_is_not_deleted(site, desk, store):
    with ThreadPoolExecutor() as pool:
        pool.submit(site.say, do("slow"))
        desk.entered.wait(30)
        response = site.staff.delete(f"/runs/{store.runs()[0].id}")
        desk.gate.set()
    assert response.status_code == 409


def test_another_engines_run_is_read_but_not_changed(serve, desk):
    ours, theirs = serve(desk.engine(name="ours")), serve(desk.engine(name="theirs"))
    chat = theirs.say(do("refund", order="A"))
    assert ours.decide(chat, "approve").status_code == 409
    assert ours.post("Hello", chat).status_code == 404
    assert not desk.made
