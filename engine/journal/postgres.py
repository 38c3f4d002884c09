"""`toolstate.Postgres` is looked up here until its entry names engine/stores/postgres.py."""

from toolstate.engine.stores.postgres import Postgres as Postgres
