"""`diagram` and `report`, which take a journal as well as a state."""

from typing import Literal, get_args, overload

from toolstate._coverage import Runs, traffic_of
from toolstate.diagrams import dot, mermaid
from toolstate.diagrams.dataflow import dataflow
from toolstate.diagrams.graph import Graph
from toolstate.diagrams.machine import machine, path
from toolstate.diagrams.phases import counted, phases, phases_of
from toolstate.diagrams.report import page
from toolstate.diagrams.sequence import sequence
from toolstate.diagrams.timeline import timeline
from toolstate.engine.journal.protocol import JournalLike
from toolstate.engine.journal.reading import load
from toolstate.engine.workflow import Workflow
from toolstate.states.errors import UsageError
from toolstate.states.run import OrchestrationState
from toolstate.states.values import brief

Run = OrchestrationState | JournalLike
View = Literal["machine", "path", "dataflow", "sequence", "phases"]
Format = Literal["mermaid", "dot", "svg", "png"]


@overload
def diagram(
    run: Run | Workflow | None = None,
    *,
    view: View | None = None,
    format: Literal["mermaid", "dot", "svg"] = "mermaid",
    runs: Runs | None = None,
) -> str: ...
@overload
def diagram(
    run: Run | Workflow | None = None,
    *,
    view: View | None = None,
    format: Literal["png"],
    runs: Runs | None = None,
) -> bytes: ...
def diagram(
    run: Run | Workflow | None = None,
    *,
    view: View | None = None,
    format: Format = "mermaid",
    runs: Runs | None = None,
) -> str | bytes:
    """A picture of the machine, of a workflow, or of a run given as a state or a journal.

    The view of a run is `path` unless you choose another. `svg` and `png` need the images extra,
    and `sequence` comes only as Mermaid. With `runs`, a workflow shows how many of them took each
    move and rest in each phase.
    """
    if view is None:
        view = "machine" if run is None else "phases" if isinstance(run, Workflow) else "path"
    _expect("view", view, get_args(View))
    _expect("format", format, get_args(Format))
    if view == "sequence" and format != "mermaid":
        raise UsageError(
            f"the sequence view comes as mermaid, not as {format}; the report also draws it"
        )
    if runs is not None and not (isinstance(run, Workflow) and view == "phases"):
        raise UsageError("runs are counted on a workflow's phases: use diagram(workflow, runs=...)")
    state = None if run is None or isinstance(run, Workflow) else _state(run)
    if view == "machine":
        graph = machine()
    elif view == "phases" and isinstance(run, Workflow):
        graph = phases(run._spec) if runs is None else counted(run._spec, traffic_of(runs))
    elif state is None:
        raise UsageError(f"the {view} view shows a run: give a state or a journal's path")
    elif view == "sequence":
        return mermaid.sequence(sequence(timeline(state)))
    elif view == "phases":
        graph = _phases(state)
    else:
        graph = path(state) if view == "path" else dataflow(state, timeline(state))
    match format:
        case "mermaid":
            return mermaid.states(graph) if view == "machine" else mermaid.flowchart(graph)
        case "dot":
            return dot.source(graph)
        case "svg":
            return dot.image(graph, format).decode()
        case "png":
            return dot.image(graph, format)


def report(run: Run) -> str:
    """A run, given as a state or a journal, as one HTML page. Save it as UTF-8."""
    return page.report(_state(run))


def _state(run: Run) -> OrchestrationState:
    return run if isinstance(run, OrchestrationState) else load(run)


def _phases(run: OrchestrationState) -> Graph:
    if (graph := phases_of(run)) is None:
        raise UsageError("this run had no workflow, so it has no phases: try the path view")
    return graph


def _expect(name: str, value: object, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise UsageError(f"{name} takes one of {', '.join(choices)}, not {brief(repr(value))}")
