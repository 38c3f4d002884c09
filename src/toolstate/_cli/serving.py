"""`toolstate serve`."""

import os
import secrets
import signal
import socket
from urllib.parse import urlsplit

import click

import toolstate as ts
from toolstate._cli.flags import EngineFlags, engine_flags
from toolstate._cli.loading import object_at
from toolstate._cli.places import store_at
from toolstate.states.errors import UsageError, missing_extra


@click.command()
@engine_flags
@click.option(
    "--store",
    default="toolstate.db",
    show_default=True,
    metavar="FILE|URL",
    help="An SQLite file, or the URL of a PostgreSQL database.",
)
@click.option(
    "--bind", default="127.0.0.1:8400", show_default=True, metavar="HOST:PORT", help="The address."
)
@click.option(
    "--deps",
    metavar="MODULE:NAME",
    help="The object that every run gets as its deps, or a function from a run's metadata to them.",
)
def serve(flags: EngineFlags, store: str, bind: str, deps: str | None) -> None:
    """Serve a chat endpoint, an API and pages for staff, and work the store, until stopped.

    The tokens are TOOLSTATE_CLIENT_TOKEN and TOOLSTATE_STAFF_TOKEN. One that is not set is made up
    and printed.
    """
    try:
        import uvicorn

        from toolstate._server.service import GRACE_SECONDS
    except ModuleNotFoundError:
        raise missing_extra("server", "toolstate serve") from None
    host, port = _address(bind)
    engine, opened = flags.build(), store_at(store, new=True)
    client, client_is_new = _token("TOOLSTATE_CLIENT_TOKEN")
    staff, staff_is_new = _token("TOOLSTATE_STAFF_TOKEN")
    given = None if deps is None else object_at(deps, "--deps")
    app = ts.app(engine, opened, client_token=client, staff_token=staff, deps=given)
    server = uvicorn.Server(
        uvicorn.Config(app, log_level="warning", ws="none", timeout_graceful_shutdown=GRACE_SECONDS)
    )
    with _listener(host, port) as listener:
        opened.runs(limit=1)  # A store that cannot be used is reported now.
        # Once it has stopped, uvicorn raises the signal again, which would make the stop a failure.
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, server.handle_exit)
        url = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
        # A token from the environment is never printed, since this output may be kept as a log.
        click.echo(f"Pages for staff: {url}/" + (f"#token={staff}" if staff_is_new else ""))
        click.echo(f"Chat endpoint:   {url}/v1" + (f"  API key: {client}" if client_is_new else ""))
        server.run([listener])


def _token(variable: str) -> tuple[str, bool]:
    """The token, and whether it has been made up."""
    given = os.environ.get(variable, "").strip()
    return (given, False) if given else (secrets.token_hex(20), True)


def _address(bind: str) -> tuple[str, int]:
    try:
        parts = urlsplit(f"//{bind}")
        if parts.hostname and parts.port is not None and parts.netloc == bind:
            return parts.hostname, parts.port
    except ValueError:
        pass
    raise UsageError(f"--bind takes HOST:PORT, such as 127.0.0.1:8400, not {bind!r}")


def _listener(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        raise UsageError(f"cannot listen on {host}:{port}: {error.strerror}") from None
    # Connections inherit this. Without it, the body of each response would wait 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
