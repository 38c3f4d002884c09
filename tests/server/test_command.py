"""`toolstate serve`, as a process."""

import re
import signal
import socket
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from click.testing import CliRunner
from served import CLIENT, STAFF, Site, command, wait_until

import toolstate as ts
from toolstate._cli import main

DESK = """
import pathlib, time
import toolstate as ts

class Model(ts.Model):
    name = "slow"

    def send(self, request):
        pathlib.Path("asked").touch()
        while not pathlib.Path("go").exists():
            time.sleep(0.01)
        return ts.Reply(request.messages[0].text)

def deps(metadata):
    return metadata.get("user", "nobody")

engine = ts.Engine(Model(), system=lambda context: f"Hello, {context.deps}.", name="desk")
"""
FLAGS = ("--engine", "desk:engine", "--deps", "desk:deps")


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "desk.py").write_text(DESK)
    return tmp_path


def test_it_prints_tokens_that_it_makes_up_and_finishes_a_turn_before_it_stops(folder):
    with command(*FLAGS, cwd=folder, env={}) as server, ThreadPoolExecutor() as pool:
        staff, client = re.findall(r"(?:#token=|API key: )(\w+)", server.printed)
        site = Site(server.url)
        assert site.using(staff).get("/runs").json() == {"runs": []}
        assert site.using(client).get("/runs").status_code == 403
        turn = pool.submit(site.using(client).post, "/chats", json={"message": "Hi"})
        wait_until((folder / "asked").exists)
        server.send_signal(signal.SIGTERM)
        wait_until(lambda: is_closed(site))
        (folder / "go").touch()
        assert turn.result().json()["answer"] == "Hello, nobody."
        assert server.wait(30) == 0
    assert [each.state for each in ts.SQLite(folder / "toolstate.db").runs()] == ["done"]
    assert (folder / "errors.log").read_text() == ""


def is_closed(site):
    try:
        site.client.get("/v1/models")
    except httpx.TransportError:
        return True
    return False


def test_after_sigkill_it_goes_on_by_itself_and_prints_no_token_of_the_environment(folder):
    flags, store = (*FLAGS, "--store", "runs.db"), ts.SQLite(folder / "runs.db")
    with command(*flags, cwd=folder) as server, ThreadPoolExecutor() as pool:
        body = {"message": "Hi", "metadata": {"user": "Ada"}}
        pool.submit(Site(server.url).staff.post, "/chats", json=body)
        wait_until((folder / "asked").exists)
        server.kill()
    (folder / "go").touch()
    with command(*flags, cwd=folder) as server:
        wait_until(lambda: store.runs(state="done"))
    assert ts.load(store.journal(store.runs()[0].id)).final_result == "Hello, Ada."
    assert CLIENT not in server.printed and STAFF not in server.printed


def test_a_bad_address_or_store_is_named_before_anything_is_served(folder):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        cases = [
            (["--bind", "8400"], "HOST:PORT"),
            (["--bind", "127.0.0.1:99999"], "HOST:PORT"),
            (["--bind", f"127.0.0.1:{taken.getsockname()[1]}"], "cannot listen"),
            (["--bind", "127.0.0.1:0", "--store", str(folder / "desk.py")], "not a database"),
        ]
        for flags, cause in cases:
            done = CliRunner().invoke(
                main, ["serve", "--engine", f"{folder}/desk.py:engine", *flags]
            )
            assert done.exit_code == 2 and cause in done.output
