import uuid

import pytest
from refund_shop import Shop

import toolstate as ts


@pytest.fixture(params=["file", "sqlite", "postgres"])
def new_journal(request, tmp_path):
    """Makes empty journals, once in each store."""
    if request.param == "file":
        return lambda: tmp_path / f"{uuid.uuid4().hex}.jsonl"
    if request.param == "sqlite":
        database = ts.SQLite(tmp_path / "runs.db")
    else:
        database = ts.Postgres(request.getfixturevalue("postgres_url"))
    return lambda: database.journal(uuid.uuid4().hex)


@pytest.fixture
def journal(new_journal):
    return new_journal()


@pytest.fixture
def shop(tmp_path):
    return Shop(tmp_path / "ledger")


@pytest.fixture
def path(tmp_path):
    """A file that holds the shop's finished run."""
    Shop(tmp_path / "earlier-ledger").finish(tmp_path / "run.jsonl")
    return tmp_path / "run.jsonl"
