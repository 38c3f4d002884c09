"""The `recorded` fixture. pytest loads this in every suite, so it imports the rest on use."""

import re
import zlib
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from toolstate.engine.replay.recorder import Recorder


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("toolstate").addoption(
        "--toolstate-record",
        action="store_true",
        help="run tests that use the recorded fixture live, and write their journals",
    )


@pytest.fixture
def recorded(request: pytest.FixtureRequest) -> "Recorder":
    """Replays this test's journal, or with --toolstate-record runs live and writes it."""
    from toolstate.engine.replay.recorder import Recorder

    folder = request.path.parent / "recordings" / request.path.stem
    name = _file_name(request.node.nodeid.partition("::")[2].replace("::", "."))
    return Recorder(folder, name, live=request.config.getoption("toolstate_record"))


def _file_name(test: str) -> str:
    """A name that any file system takes, and that differs for each test even if case is ignored."""
    name = re.sub(r"[^\w.]+", "-", test, flags=re.ASCII).strip("-")[:100]
    return name if name == test.lower() else f"{name}-{zlib.crc32(test.encode()):08x}"
