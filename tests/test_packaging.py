"""What a newcomer does with a copy of the repository. These tests need a package index."""

import os
import shutil
import subprocess
import sys
import venv
import zipfile
from pathlib import Path

import pytest
from loopback import Server, calls, say

ROOT = Path(__file__).parents[1]
FOLDERS = "states", "tools", "engine", "diagrams"
UNTRACKED = shutil.ignore_patterns(
    ".git", *(line.rstrip("/") for line in (ROOT / ".gitignore").read_text().split())
)
PIP = sys.executable, "-m", "pip", "-qq", "--disable-pip-version-check"

CONVERSATION = """
import importlib.util, sys
import toolstate as ts

assert ts.__file__.startswith(sys.prefix)
assert not any(map(importlib.util.find_spec, ["states", "tools", "engine", "diagrams"]))
from toolstate import *
assert "ollama" not in sys.modules

def add(a: int, b: int) -> int:
    return a + b

run = ts.Engine(ts.Ollama("m", host=sys.argv[1]), [add]).run("1 + 2?", journal="run.jsonl")
print(run.state, run.execution_history[0].result, run.final_result)
"""


def execute(*command, cwd, status=0, **variables):
    """What the command printed. It inherits nothing that points into this checkout."""
    kept = {k: v for k, v in os.environ.items() if not k.startswith(("PYTHONPATH", "GIT_"))}
    done = subprocess.run(
        command,
        cwd=cwd,
        env=kept | variables,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        timeout=600,
    )
    assert done.returncode == status, done.stdout
    return done.stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree as a repository of its own, so that uncommitted changes are tested."""
    copy = tmp_path_factory.mktemp("packaging") / "repository"
    shutil.copytree(ROOT, copy, symlinks=True, ignore=UNTRACKED)
    author = "-c", "user.name=test", "-c", "user.email=test@example.com"
    for arguments in ["init"], ["add", "."], [*author, "commit", "-m", "Copy"]:
        execute("git", *arguments, cwd=copy, GIT_CONFIG_GLOBAL=os.devnull)
    return copy


@pytest.fixture(scope="module")
def wheel(repository):
    execute(*PIP, "wheel", "--no-deps", "--wheel-dir", "dist", ".", cwd=repository)
    (built,) = repository.glob("dist/*.whl")
    return built


def test_the_wheel_holds_every_source_file_and_the_licence(repository, wheel):
    tracked = execute("git", "ls-files", "src", *FOLDERS, cwd=repository).split()
    files = [name for name in tracked if not (repository / name).is_symlink()]
    names = zipfile.ZipFile(wheel).namelist()
    assert {name for name in names if ".dist-info/" not in name} == {
        f"toolstate/{name.removeprefix('src/toolstate/')}" for name in files
    }
    assert "toolstate/py.typed" in names
    assert any(name.endswith("/LICENSE") for name in names)


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_a_clean_install_runs_a_conversation(source, repository, wheel, tmp_path):
    venv.create(tmp_path / "clean", symlinks=True)
    python, toolstate = tmp_path / "clean/bin/python", tmp_path / "clean/bin/toolstate"
    requirement = wheel if source == "wheel" else f"git+{repository.as_uri()}"
    execute(*PIP, "--python", python, "install", "--no-compile", requirement, cwd=tmp_path)

    with Server([calls(("add", {"a": 1, "b": 2})), say("Three.")]) as server:
        assert execute(python, "-c", CONVERSATION, server.url, cwd=tmp_path) == "done 3 Three.\n"
    execute(toolstate, "report", "run.jsonl", "-o", "run.html", cwd=tmp_path)
    for extra, *arguments in [
        ("images", "diagram", "-o", "machine.svg"),
        ("mcp", "run", "Hi", "--model", "m", "--mcp", "server"),
        ("temporal", "worker", "--model", "m"),
    ]:
        told = execute(toolstate, *arguments, cwd=tmp_path, status=2)
        assert "pip install" in told
        assert f"toolstate[{extra}]" in told


def test_with_no_model_the_demo_says_why_and_plays_a_recording(repository, tmp_path):
    broken = tmp_path / "ollama"
    broken.write_text("#!/bin/sh\necho 'this Ollama is broken'\nexit 1\n")
    broken.chmod(0o755)
    path = os.pathsep.join([str(tmp_path), os.environ["PATH"]])
    shown = execute(
        repository / "scripts/demo", cwd=tmp_path, PATH=path, XDG_CACHE_HOME=str(tmp_path)
    )
    assert (
        shown.index("this Ollama is broken") < shown.index("RECORDING") < shown.index("─tool_use")
    )
    assert "Rotterdam" in (repository / "build/demo/recording.html").read_text(encoding="utf-8")
