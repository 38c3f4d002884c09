"""What the core asks a driver to do. An event, which is to be recorded, is an effect too."""

from attrs import frozen

from toolstate.engine.models.protocol import Delta, Request
from toolstate.states.events import Event, Moved


@frozen
class Describe:
    """Answer with the model's Profile."""


@frozen
class Send:
    """Answer with the model's Reply."""

    request: Request
    shown: bool = True  # whether its text is for the reader of a stream


@frozen
class Collect:
    """Launch each running call not yet launched. Answer with the index and Outcome of one."""


@frozen
class Wait:
    """Let `then.waited` seconds pass."""

    then: Moved


# A Delta is text for the reader of a stream that no request gave.
Effect = Event | Describe | Send | Collect | Wait | Delta
