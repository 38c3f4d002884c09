import uuid

import psycopg
import pytest
from psycopg.conninfo import make_conninfo
from refund_shop import Shop

import toolstate as ts


@pytest.fixture
def schema():
    return f"test_{uuid.uuid4().hex}"


@pytest.fixture
def sql(postgres_url, schema):
    with psycopg.connect(postgres_url, autocommit=True) as connection:
        connection.execute(f"CREATE SCHEMA {schema}; SET search_path = {schema}")
        yield connection.execute
        connection.execute(f"DROP SCHEMA {schema} CASCADE")


@pytest.fixture
def connect(postgres_url, schema, sql):
    """Makes a store in a schema of this test's own."""

    def connect(options="", **settings):
        settings.update(options=f"-c search_path={schema} {options}", application_name=schema)
        return ts.Postgres(make_conninfo(postgres_url, **settings))

    return connect


@pytest.fixture(params=["sqlite", "postgres"])
def store(request, tmp_path):
    if request.param == "sqlite":
        return ts.SQLite(tmp_path / "runs.db")
    return request.getfixturevalue("connect")()


@pytest.fixture
def shop(tmp_path):
    return Shop(tmp_path / "ledger")
