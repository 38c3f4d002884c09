import uuid
from contextlib import ExitStack

import pytest
from served import CLIENT, STAFF, Desk, in_a_thread

import toolstate as ts


@pytest.fixture
def desk():
    return Desk()


@pytest.fixture
def store(tmp_path):
    return ts.SQLite(tmp_path / "runs.db")


@pytest.fixture
def serve(desk, store):
    """`serve(engine)` starts one more server on the test's store."""
    with ExitStack() as servers:

        def serve(engine=None, **options):
            tokens = {"client_token": CLIENT, "staff_token": STAFF}
            app = ts.app(engine or desk.engine(), store, **tokens, **options)
            return servers.enter_context(in_a_thread(app))

        yield serve
        desk.gate.set()


@pytest.fixture
def site(serve):
    return serve()


@pytest.fixture
def fresh_postgres(postgres_url):
    """The URL of an empty schema."""
    import psycopg

    schema = f"served_{uuid.uuid4().hex}"
    with psycopg.connect(postgres_url, autocommit=True) as admin:
        admin.execute(f"CREATE SCHEMA {schema}")
        joiner = "&" if "?" in postgres_url else "?"
        yield f"{postgres_url}{joiner}options=-csearch_path%3D{schema}&application_name={schema}"
        admin.execute(f"DROP SCHEMA {schema} CASCADE")
