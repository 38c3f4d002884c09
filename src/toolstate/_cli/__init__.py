"""The `toolstate` command."""

import os
import sys
import traceback
from typing import Any

import click

from toolstate._cli import (
    batching,
    checking,
    comparing,
    compiling,
    listing,
    running,
    serving,
    steering,
    viewing,
)
from toolstate._cli.status import Status
from toolstate.diagrams.text import visible
from toolstate.states.errors import ReplayMismatch, ToolstateError
from toolstate.tools.masking import masked


class _Commands(click.Group):
    """Click ends with status 1 whatever went wrong, and here 1 means a mismatch."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except click.UsageError as error:  # It may quote a store's URL that was misplaced.
            raise click.UsageError(masked(error.format_message()), error.ctx) from None
        except (click.ClickException, click.exceptions.Exit):
            raise
        except KeyboardInterrupt as error:
            status, message = Status.INTERRUPTED, f"\nInterrupted.{_notes(error)}"
        except BrokenPipeError:
            # Python flushes stdout as it exits, which would fail again.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            raise SystemExit(Status.PIPE_CLOSED) from None
        except ReplayMismatch as error:
            status, message = Status.MISMATCH, f"Mismatch: {error}"
        except (ToolstateError, OSError) as error:
            status, message = Status.WRONG_INPUT, f"Error: {masked(str(error))}{_notes(error)}"
        except SystemExit as error:  # Its status would be taken for one of ours.
            message = f"Error: your code called sys.exit({error.code!r}){_notes(error)}"
            status = Status.FAULT
        except Exception:
            status, message = Status.FAULT, masked(traceback.format_exc())
        click.echo(visible(message), err=True)
        raise SystemExit(status)


def _notes(error: BaseException) -> str:
    return "".join(f"\n{note}" for note in getattr(error, "__notes__", ()))


@click.group(
    "toolstate",
    cls=_Commands,
    commands=[
        running.run,
        running.chat,
        steering.resume,
        steering.signal,
        steering.cancel,
        steering.move,
        listing.runs,
        running.replay,
        running.worker,
        serving.serve,
        batching.batch,
        comparing.compare,
        comparing.diff,
        checking.check,
        viewing.show,
        viewing.diagram,
        viewing.report,
        compiling.compile,
    ],
    context_settings={"help_option_names": ["-h", "--help"]},
    epilog="Exit status: 0 done, 1 mismatch, 2 wrong usage or input, 3 exhausted, 4 waiting.",
)
@click.version_option(package_name="toolstate")
@click.pass_context
def main(ctx: click.Context) -> None:
    """Run a tool-using conversation with a language model, then resume, replay or draw it."""
    if os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb":
        ctx.color = False
