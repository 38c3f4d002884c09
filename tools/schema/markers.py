"""Notes for `Annotated` that tell guided mode and forms what a value stands for."""

from typing import Literal

from attrs import frozen

from toolstate.states.errors import UsageError

# A schema holds the markers under these keywords, which are never sent to a server.
ID, PERIOD = "x-id", "x-period"


@frozen
class Id:
    """The value is the id of this kind of thing, such as "order".

    On a parameter, it is looked up if the user does not give it. On a result or one of its
    fields, it shows which tool can do that.
    """

    kind: str

    def __attrs_post_init__(self) -> None:
        if not isinstance(self.kind, str) or not self.kind.strip():
            raise UsageError(f'Id takes the name of a kind, such as "order", not {self.kind!r}')


@frozen
class Period:
    """The parameter is the "start" or the "end" of a period, which includes both."""

    end: Literal["start", "end"]

    def __attrs_post_init__(self) -> None:
        if self.end not in ("start", "end"):
            raise UsageError(f'Period takes "start" or "end", not {self.end!r}')


def keywords_of(note: object) -> dict[str, str]:
    match note:
        case Id(kind):
            return {ID: kind}
        case Period(end):
            return {PERIOD: end}
    if note in (Id, Period):
        raise UsageError('a marker needs its argument, as in Id("order") or Period("start")')
    return {}
