"""A clock and a model that a test moves by hand, for runs that last longer than one call."""

from datetime import UTC, datetime, timedelta

import toolstate as ts

START = datetime(2030, 1, 7, 9, tzinfo=UTC)
MINUTE, HOUR, DAY = timedelta(minutes=1), timedelta(hours=1), timedelta(days=1)


class Clock:
    def __init__(self):
        self.now = START

    def __call__(self):
        return self.now


class Puppet(ts.Model):
    """Gives the replies in `will` in order, and says "OK." whenever there are none."""

    name = "puppet"

    def __init__(self, *will):
        self.will, self.requests = list(will), []

    def send(self, request):
        self.requests.append(request)
        return ts.Scripted([self.will.pop(0) if self.will else "OK."]).send(request)


class Notes(list):
    """What the write `note` has been called with."""

    def __init__(self):
        def note(text: str) -> None:
            """Take a note."""
            self.append(text)

        self.note = note


def note(text):
    return ts.call("note", {"text": text})


def waits(run):
    return [each.kind for each in run.waits]


def offered(request):
    return [each.name for each in request.tools]


def assert_replays(journal, engine):
    assert ts.replay(journal, engine) == ts.load(journal)
