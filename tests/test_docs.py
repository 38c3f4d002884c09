"""The python blocks of a page run as one script, in an empty folder.

`<!-- needs: ollama -->` (or postgres, temporal) before a block gives the page that component:
the usual address and model in its code are replaced by those of the test's own.
The tutorial is followed as its reader would follow it, file by file.
"""

import os
import re
import runpy
import subprocess
import sys
import textwrap
import uuid
from pathlib import Path
from urllib.parse import unquote, urlsplit

import httpx
import psycopg
import pytest
from loopback import Response, Server, closed_port_url

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("examples/**/*.md")])
TUTORIAL = ROOT / "docs/tutorial.md"
FENCE = re.compile(
    r"(?:<!-- needs: (?P<needs>[\w, ]+) -->\s*\n)?"
    r"^(?P<indent> *)```(?P<language>\w*).*\n(?P<code>(?:.*\n)*?)(?P=indent)```$",
    re.MULTILINE,
)
LINK = re.compile(r"\]\(([^)\s]+)|\b(?:src|srcset|href)=\"([^\"]+)\"")
PATH = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
REPLY_TOKENS = 64
OLLAMA = r"(http://)?(localhost|127\.0\.0\.1):11434"
POSTGRES = r"postgres(ql)?://[^\"']*"
TEMPORAL = r"(localhost|127\.0\.0\.1):7233"


def read(page):
    return page.read_text(encoding="utf-8")


def python_blocks(page):
    return [block for block in FENCE.finditer(read(page)) if block["language"] == "python"]


def each(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: str(page.relative_to(ROOT)))


class Relay(Server):
    """Passes requests on to the real server, for the test's model and with a short reply."""

    def __init__(self, host, model):
        super().__init__()
        self._host, self._model = host, model

    def _respond(self, request):
        body = request.body | {"model": self._model, "max_tokens": REPLY_TOKENS}
        body["options"] = body.get("options", {}) | {"num_predict": REPLY_TOKENS}
        real = httpx.post(self._host + request.path, json=body, timeout=300, trust_env=False)
        return Response(
            real.status_code, real.content, {"Content-Type": real.headers["Content-Type"]}
        )


@pytest.fixture
def needs_ollama(ollama_host, ollama_model, monkeypatch):
    with Relay(ollama_host, ollama_model) as relay:
        monkeypatch.setenv("OLLAMA_HOST", relay.url)
        yield OLLAMA, relay.url


@pytest.fixture
def needs_postgres(postgres_url):
    name = f"docs_{uuid.uuid4().hex}"
    with psycopg.connect(postgres_url, autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
        yield POSTGRES, urlsplit(postgres_url)._replace(path=name).geturl()
        connection.execute(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture
def needs_temporal(temporal_address):
    return TEMPORAL, temporal_address


@each([page for page in PAGES if python_blocks(page) and page != TUTORIAL])
def test_the_examples_run(page, request, tmp_path):
    # A block that lacks its mark must fail, and not reach a server of the developer's own.
    nowhere = closed_port_url().removeprefix("http://")
    addresses = {OLLAMA: f"http://{nowhere}", POSTGRES: f"postgres://{nowhere}", TEMPORAL: nowhere}
    script, skipped = "", None
    for block in python_blocks(page):
        try:
            for need in re.findall(r"\w+", block["needs"] or ""):
                addresses.update([request.getfixturevalue(f"needs_{need}")])
        except pytest.skip.Exception as skip:  # the blocks before this one can still run
            skipped = skip
            break
        # Each line keeps its number, so that a traceback points into the page.
        script += "\n" * (block.string.count("\n", 0, block.start("code")) - script.count("\n"))
        script += textwrap.dedent(block["code"])
    for usual, ours in addresses.items():
        script = re.sub(usual, ours, script)
    path = tmp_path / f"{page.stem}_page.py"
    path.write_text(script, encoding="utf-8")
    done = subprocess.run(
        [sys.executable, path],
        cwd=tmp_path,
        env=os.environ | {"PYTHONUTF8": "1", "PATH": PATH},
        capture_output=True,
        encoding="utf-8",
        timeout=600,
    )
    assert done.returncode == 0, done.stderr
    if skipped:
        raise skipped


def python(folder, *arguments):
    return subprocess.run(
        [sys.executable, "-B", *arguments],
        cwd=folder,
        env=os.environ | {"OLLAMA_HOST": closed_port_url(), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
        capture_output=True,
        encoding="utf-8",
        timeout=600,
    )


def add_marked_lines(path, diff):
    lines = diff.splitlines(keepends=True)
    before = "".join(line[1:] for line in lines if not line.startswith("+"))
    assert read(path).count(before) == 1, diff
    path.write_text(read(path).replace(before, "".join(line[1:] for line in lines)))


def follow_the_tutorial(folder):
    """Writes each block to its file. Yields a file's name, and what it should print or None."""
    for block in FENCE.finditer(read(TUTORIAL)):
        if block["language"] == "python":
            name = block["code"].splitlines()[0].removeprefix("# ")
            with open(folder / name, "a" if name == "desk.py" else "w", encoding="utf-8") as file:
                file.write(block["code"])
            yield name, None
        elif block["language"] == "diff":
            add_marked_lines(folder / "desk.py", block["code"])
        elif block["language"] == "text":
            yield "try.py", block["code"]


def test_the_tutorial_prints_and_finds_what_it_says(tmp_path):
    tested = []
    for name, output in follow_the_tutorial(tmp_path):
        if output:
            done = python(tmp_path, name)
            assert done.stdout == output, done.stderr
        elif name == "test_desk.py":
            tested.append(python(tmp_path, "-m", "pytest"))
    replayed, flawed, mended = *tested, python(tmp_path, "-m", "pytest")
    assert replayed.returncode == 0, replayed.stdout
    assert "The rule three_guesses is broken" in flawed.stdout
    assert "The rule paid_once is broken" not in flawed.stdout
    assert mended.returncode == 0, mended.stdout


def test_the_tutorials_desk_is_served_with_no_model(tmp_path):
    list(follow_the_tutorial(tmp_path))
    url = closed_port_url()
    [command] = re.findall(r"^toolstate serve .*", read(TUTORIAL), re.MULTILINE)
    server = subprocess.Popen(
        [sys.executable, "-m", *command.split(), "--bind", url.removeprefix("http://")],
        cwd=tmp_path,
        env=os.environ | {"TOOLSTATE_STAFF_TOKEN": "s" * 32, "OLLAMA_HOST": closed_port_url()},
    )
    staff = httpx.Client(
        base_url=url,
        headers={"Authorization": f"Bearer {'s' * 32}"},
        transport=httpx.HTTPTransport(retries=8),  # The retries wait for the server to start.
        timeout=60,
    )
    try:
        chat = staff.post("/chats", json={"fill": {"values": {"pin": "4821"}}}).json()
        for fill in {"values": {"order": "A-7", "amount": 50}}, {"agree": True}:
            staff.post(f"/chats/{chat['handle']}", json={"fill": fill}).raise_for_status()
        [waiting] = staff.get(f"/runs/{chat['id']}").json()["pending"]
        decision = {"id": waiting["id"], "decision": "approve"}
        staff.post(f"/runs/{chat['id']}/decisions", json=decision).raise_for_status()
        assert "paid 50 to C-1" in staff.get(f"/runs/{chat['id']}").json()["final_result"]
    finally:
        staff.close()
        server.terminate()
        server.wait()


def prose(page):
    return FENCE.sub("", read(page))


def anchors(page):
    headings = re.findall(r"^#+ +(.+)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    """The file and the anchor of each link that stays in the repository."""
    for found in LINK.finditer(re.sub(r"`[^`\n]+`", "", prose(page))):
        url = urlsplit(found[1] or found[2])
        if not url.scheme:
            yield (page.parent / unquote(url.path or page.name)).resolve(), url.fragment


@each(PAGES)
def test_links_resolve(page):
    assert [str(target) for target, _ in links(page) if not target.exists()] == []
    into_pages = [link for link in links(page) if link[0].suffix == ".md" and link[1]]
    assert [anchor for target, anchor in into_pages if anchor not in anchors(target)] == []


def test_the_readme_leads_to_every_page():
    linked = {target for target, _ in links(ROOT / "README.md")}
    assert {page.resolve() for page in ROOT.glob("docs/*.md")} <= linked


def test_the_page_of_errors_quotes_messages_that_the_code_has():
    table = read(ROOT / "docs/errors.md").partition("| The message says")[2]
    quoted = re.findall(r"^\| (.+?) \|", table, re.MULTILINE)
    sources = [
        path for top in ("engine", "states", "tools") for path in ROOT.glob(f"{top}/**/*.py")
    ]
    code = "".join(map(read, sources))
    assert quoted
    assert [words for words in quoted if words not in code] == []


def test_the_reference_is_up_to_date():
    page = runpy.run_path(str(ROOT / "scripts/reference"))["page"]()
    assert read(ROOT / "docs/reference.md") == page, "run scripts/reference"
