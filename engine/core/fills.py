"""Checking a Fill before it is recorded, so that a program's mistake raises and changes nothing."""

from toolstate.engine.workflow import Workflow
from toolstate.states.errors import UsageError
from toolstate.states.forms import Fill
from toolstate.states.messages import Message
from toolstate.states.values import brief


def check_fills(workflow: Workflow | None, phase: str | None, message: Message) -> None:
    """`phase` is where the run is, or None if it has yet to start."""
    fills = [part for part in message.parts if isinstance(part, Fill)]
    if not fills:
        return
    if len(fills) > 1:
        raise UsageError("a message holds one Fill at most")
    if workflow is None or not workflow._forms:
        raise UsageError("a Fill needs a workflow with a Form, and this engine has none")
    fill, here = fills[0], workflow._phases.get(phase or workflow.phases[0].name)
    if fill.form is not None and fill.form not in workflow._forms:
        known = brief(", ".join(workflow._forms), 500)
        raise UsageError(f"Fill: there is no form named {brief(fill.form)!r}; there are: {known}")
    if form := workflow._forms.get(fill.form or (here.name if here else "")):
        form._check_fill(fill)
    # A first phase's `enter` calls may yet lead elsewhere, and a final `say` answers anything.
    if here is None or form is here or (phase is None and here.enter) or (here.final and here.say):
        return
    if form and not any(each.dest == form.name for each in workflow._choices[here.name].values()):
        raise UsageError(f"Fill: no choose move leads from {here.name} to the form {form.name}")
    if not form and fill.values:
        raise UsageError(f"Fill: the phase {here.name} is no form, so name one with form=")
