"""Tokens, limits and bad requests."""

import logging
import re
from concurrent.futures import ThreadPoolExecutor, as_completed

import pytest
from fastapi import FastAPI
from served import CLIENT, STAFF, do, in_a_thread, wait_until

import toolstate as ts


def test_every_route_needs_a_token_and_a_clients_opens_only_conversations(site, desk):
    chat = site.say(do("refund", order="A"))
    before, nobody, wrong = site.run(chat), site.using(None), site.using("wrong")
    described = nobody.get("/openapi.json").json()["paths"]
    routes = [(method, path) for path, methods in described.items() for method in methods]
    assert len(routes) == 13
    routes += [("get", f"/ui/{each}") for each in ("engine", "inbox", "diagram")]
    routes += [("get", "/ui/cases/{id}"), ("get", "/ui/reports/{id}")]
    body = {"id": before["pending"][0]["id"], "decision": "approve"}
    for method, template in routes:
        path = template.format(id=chat["id"], handle=chat["handle"], name="paid")
        for stranger in (nobody, wrong):
            response = stranger.request(method, path, json=body, params={"token": STAFF})
            assert response.status_code == 401, template
        if not path.startswith(("/v1", "/chats")):
            assert site.client.request(method, path, json=body).status_code == 403, template
    assert site.run(chat) == before and not desk.made


def test_bad_requests_get_a_4xx_that_names_the_cause(site, store):
    run = f"/runs/{site.say(do('refund', order='A'))['id']}"
    image = '[{"type": "image_url", "image_url": {"url": "cat.png"}}]'
    cases = [
        ("/chats", "", "body"),
        ("/chats", "{", "JSON"),
        ("/chats", b"\xff\xfe\xfd", "JSON"),
        ("/chats", "[]", "body"),
        ("/chats", "{}", "message or fill"),
        ("/chats", '{"message": "Hi", "fill": {}}', "message or fill"),
        ("/chats", '{"message": " "}', "empty"),
        ("/chats", '{"message": 5}', "message"),
        ("/chats", '{"mesage": "Hi"}', "mesage"),
        ("/chats", r'{"\ud800": "Hi"}', "body"),
        ("/chats", '{"fill": {"agree": 1}}', "agree"),
        ("/v1/chat/completions", '{"messages": []}', "messages"),
        ("/v1/chat/completions", '{"messages": [{"role": "system"}]}', "user's"),
        ("/v1/chat/completions", '{"messages": [{"role": "user"}]}', "empty"),
        (
            "/v1/chat/completions",
            f'{{"messages": [{{"role": "user", "content": {image}}}]}}',
            "URL",
        ),
        (f"{run}/signals/paid", "NaN", "finite"),
        (f"{run}/signals/paid", "1e999", "finite"),
        (f"{run}/signals/paid", "[" * 200 + "]" * 200, "nested"),
        (f"{run}/signals/paid", "[" * 100_000, "nested"),
        (f"{run}/signals/", "1", "name"),
        (f"{run}/decisions", '{"id": "x", "decision": "maybe"}', "approve"),
        (f"{run}/decisions", '{"id": "x", "decision": "approve"}', "nothing was ever pending"),
        (f"{run}/decisions", '{"id": "x", "decision": "deny", "arguments": {}}', "goes with"),
        (f"{run}/move", "{}", "phase"),
        (f"{run}/move", '{"phase": "attic"}', "attic"),
        ("/runs?state=sleepy", None, "sleepy"),
        ("/runs?waiting=long", None, "long"),
        ("/runs?limit=0", None, "limit"),
        ("/runs?limit=1001", None, "1000"),
        ("/runs?after=nobody", None, "nobody"),
        ("/runs?metadata=ada", None, "JSON"),
        ("/runs?metadata=[1]", None, "metadata"),
        ("/runs?stat=done", None, "stat"),
        ("/runs/%00", None, "printable"),
    ]
    before = store.runs()
    for path, body, cause in cases:
        response = site.staff.request("GET" if body is None else "POST", path, content=body)
        assert response.status_code == 400, (path, body, response.text)
        assert cause in response.json()["error"]["message"], (path, body)
    assert store.runs() == before
    assert site.staff.get("/nowhere").json()["error"]["type"] == "not_found"


def test_a_large_body_gets_413_whether_or_not_it_gives_its_length(site):
    body = b'{"message": "%s"}' % (b"x" * 1_000_000)
    for content in (body, iter([body[:600_000], body[600_000:]])):
        response = site.client.post("/chats", content=content)
        assert response.status_code == 413 and "1,000,000" in response.text


def test_a_full_queue_gets_429_at_once_and_other_runs_go_on(site, desk):
    chat = site.say("Hello")
    with ThreadPoolExecutor(70) as pool:
        sent = [pool.submit(site.post, do("slow"), chat)]
        desk.entered.wait(30)
        sent += [pool.submit(site.post, "Well?", chat) for _ in range(64)]
        try:
            refused = next(as_completed(sent, 30)).result()
            assert site.say("Another user")["answer"]
        finally:
            desk.gate.set()
    assert (refused.status_code, refused.headers["Retry-After"]) == (429, "1")
    assert sum(each.result().status_code == 200 for each in sent) == 64


def test_no_token_or_handle_reaches_a_log(site, caplog):
    with caplog.at_level(logging.DEBUG, "toolstate"), caplog.at_level(logging.INFO, "uvicorn"):
        chat = site.say("Hello")
        site.say("Again", chat)
        site.using("wrong").post(f"/chats/{chat['handle']}")
        site.run(chat)
    assert caplog.text.count("POST /chats/") == 2
    assert not re.search(f"{CLIENT}|{STAFF}|{chat['handle']}", caplog.text)


@pytest.mark.parametrize(
    "tokens", [("", "staff"), ("client", None), ("same", "same"), ("a b", "c")]
)
def test_tokens_that_would_protect_nothing_are_refused(desk, store, tokens):
    with pytest.raises(ts.ToolstateError, match="token"):
        ts.app(desk.engine(), store, client_token=tokens[0], staff_token=tokens[1])


def test_an_app_that_is_mounted_in_another_serves_and_works_its_store(desk, store):
    outer = FastAPI()
    outer.mount("/desk", ts.app(desk.engine(), store, client_token=CLIENT, staff_token=STAFF))
    with in_a_thread(outer) as site:
        assert site.client.get("/desk/runs").status_code == 403
        assert site.client.post(
            "/desk/chats", json={"message": do("remind", seconds=0.1)}
        ).is_success
        wait_until(lambda: desk.made)
