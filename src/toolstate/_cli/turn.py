"""Taking a run through one turn while a person watches."""

import json
import os
import sys
from collections.abc import Generator, Sequence
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

import click
from attrs import define, evolve, field

import toolstate as ts
from toolstate._cli import asking
from toolstate._cli.lines import next_lines, outcome_line, step_lines, unfinished_lines
from toolstate.diagrams.text import visible
from toolstate.diagrams.timeline import Timeline
from toolstate.engine.models.protocol import Delta
from toolstate.states.errors import JournalError, ModelError
from toolstate.states.events import Decision, Event, Replied
from toolstate.states.run import OrchestrationState
from toolstate.states.table import State

if TYPE_CHECKING:
    from toolstate.engine.engine import Engine, Item

PAUSED_RUNS = Path("toolstate-paused")


def keep_paused(run: OrchestrationState) -> Path | None:
    """Save a paused run that has no journal, since starting it again would repeat its writes."""
    path = PAUSED_RUNS / f"{run.id}.jsonl"
    try:
        PAUSED_RUNS.mkdir(exist_ok=True)
        ts.save(run, path)
    except (OSError, JournalError) as error:
        click.echo(visible(f"The paused run cannot be saved: {error}"), err=True)
        return None
    return path


def claim_stdout() -> TextIO:
    """The real stdout. What tools and their child processes print goes to stderr from now on."""
    real = os.fdopen(os.dup(1), "w", encoding="utf-8")
    os.dup2(2, 1)
    sys.stdout = os.fdopen(1, "w", buffering=1, errors="backslashreplace", closefd=False)
    return real


@define
class Turns:
    """Shows progress on stderr, asks for decisions, and gives each answer to `stdout`."""

    engine: "Engine"
    stdout: TextIO
    journal: Path | None
    quiet: bool
    by: str | None
    as_json: bool = False  # `stdout` gets the whole run, in whatever state.
    _streaming: str | None = None  # The kind of text that has arrived since the last event.
    _answer_seen: bool = False
    _asked: set[str] = field(factory=set)

    def take(
        self, items: Generator["Item", None, None], earlier: Sequence[Event] = ()
    ) -> OrchestrationState:
        """Follow a stream that goes on from the `earlier` events."""
        try:
            run = self._watch(items, earlier)
            while decisions := self._ask(run):
                run = self._watch(self.engine.stream_resume(run, decisions=decisions), run.events)
        except (KeyboardInterrupt, SystemExit, ModelError) as error:
            error.add_note(next_lines(self.journal))
            raise
        finally:
            self._end_streaming()
        self._conclude(run)
        return run

    def _ask(self, run: OrchestrationState) -> dict[str, Decision]:
        """Each question is asked once, so one that was put off does not come back."""
        if run.state is not State.EXECUTING_TOOLS or not asking.at_terminal():
            return {}
        fresh = [each for each in run.pending if each.id not in self._asked]
        self._asked.update(each.id for each in fresh)
        try:
            return {each.id: said for each in fresh if (said := asking.decide(each, self.by))}
        except KeyboardInterrupt:
            self.journal = self.journal or keep_paused(run)
            raise

    def _watch(
        self, items: Generator["Item", None, None], earlier: Sequence[Event]
    ) -> OrchestrationState:
        timeline = Timeline(() if self.quiet else earlier)
        self._answer_seen = False
        with closing(items):
            for item in items:
                if isinstance(item, OrchestrationState):
                    run = item
                elif self.quiet:
                    continue
                elif isinstance(item, Delta):
                    if not item.within:  # Sub-agents side by side would talk over each other.
                        self._show_delta(item)
                else:
                    self._show_event(item, timeline)
        return run

    def _show_delta(self, delta: Delta) -> None:
        if self._streaming != delta.kind:
            self._end_streaming()
        self._streaming = delta.kind
        click.secho(visible(delta.text), dim=delta.kind == "thinking", nl=False, err=True)

    def _end_streaming(self) -> None:
        if self._streaming:
            click.echo(err=True)
        self._streaming = None

    def _show_event(self, event: Event, timeline: Timeline) -> None:
        streamed = self._streaming
        self._end_streaming()
        steps = timeline.add(event)
        if streamed == "text" and isinstance(event, Replied):
            if event.discarded:
                steps = [evolve(s, title=f"{s.title} (the text above is discarded)") for s in steps]
            elif not event.reply.calls:
                steps = [evolve(step, title="Model answers, as above") for step in steps]
                self._answer_seen = event.next_phase is None
        for step in steps:
            if step.status != "running" or step.opens:
                click.echo(step_lines(step), err=True)

    def _conclude(self, run: OrchestrationState) -> None:
        if run.pending and not self.journal:
            self.journal = keep_paused(run)
        if self.as_json:
            click.echo(json.dumps(run.to_dict(), indent=2), self.stdout)
        if run.state is not State.DONE:
            click.echo(unfinished_lines(run, self.journal), err=True)
            return
        if not self.quiet:
            click.echo(outcome_line(run), err=True)
        one_screen = self.stdout.isatty() and os.path.sameopenfile(self.stdout.fileno(), 2)
        if not (self.as_json or (self._answer_seen and one_screen)):
            click.echo(visible(run.final_result or ""), self.stdout)
