"""Makes a run show itself in a notebook.

The method is added from here because `states` imports nothing of ours.
"""

from toolstate.states.run import OrchestrationState


def _repr_html_(run: OrchestrationState) -> str:
    from toolstate.diagrams.report.page import preview

    return preview(run)


OrchestrationState._repr_html_ = _repr_html_  # type: ignore[attr-defined]
