"""Makes a run and a workflow show themselves in a notebook.

The methods are added from here because `states` may not import `diagrams`.
"""

from toolstate.states.run import OrchestrationState
from toolstate.states.workflow import WorkflowSpec


def _run_html(run: OrchestrationState) -> str:
    from toolstate.diagrams.report.page import preview

    return preview(run)


def _workflow_html(workflow: WorkflowSpec) -> str:
    from toolstate.diagrams.report.page import workflow_preview

    return workflow_preview(workflow)


OrchestrationState._repr_html_ = _run_html  # type: ignore[attr-defined]
WorkflowSpec._repr_html_ = _workflow_html  # type: ignore[attr-defined]
