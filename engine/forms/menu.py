"""Picking the job that a person wants, among those that `choose` moves lead to."""

from collections.abc import Mapping, Sequence

from toolstate.engine.reader.question import Ask, choose
from toolstate.states.values import brief

_MAX_SHOWN = 600  # The characters of one message that are shown to the model.


def pick(ask: Ask, jobs: Mapping[str, str], messages: Sequence[str]) -> str | None:
    """`jobs` maps a phase to its description. The messages come last, as only they vary."""
    lines = ["Jobs:", *(f"- {name}: {about}" for name, about in jobs.items()), ""]
    lines += [f"Customer: {brief(message, _MAX_SHOWN)}" for message in messages]
    answer = choose(ask, "job", "\n".join(lines), dict.fromkeys([*jobs, "none"]))
    return answer if answer in jobs else None


def other_job(
    ask: Ask, jobs: Mapping[str, str], present: str, messages: Sequence[str]
) -> str | None:
    """The job that the last of the messages turns to, if it does."""
    picked = pick(ask, jobs, messages) if len(jobs) > 1 else None
    if picked is None or picked == present:
        return None
    # A wrong move would throw the form away, so the two jobs are compared on this message alone.
    lines = [f"Present job: {present}: {jobs[present]}", f"Other job: {picked}: {jobs[picked]}"]
    text = "\n".join([*lines, f"Customer: {brief(messages[-1], _MAX_SHOWN)}"])
    return picked if choose(ask, "switch", text, [present, picked]) == picked else None
