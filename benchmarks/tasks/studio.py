"""A tuning domain: a recording studio, whose requests describe records and state conditions."""

from typing import Annotated, Literal

from suite import Task

import toolstate as ts

SYSTEM = "Today is Thursday, 2031-03-13. The studio is open from 9am to 5pm."


def _table(fields, *rows):
    return [dict(zip(fields.split(), row, strict=True)) for row in rows]


SESSIONS = _table(
    "session_id title host start length",
    ("S-1", "Drum takes", "noor@example.com", "2031-03-04 14:00:00", 60),
    ("S-2", "Choir mix", "noor@example.com", "2031-03-14 09:00:00", 60),
    ("S-3", "Podcast", "emil@example.com", "2031-03-14 10:00:00", 30),
    ("S-4", "Choir mix", "noor@example.com", "2031-03-14 11:00:00", 60),
    ("S-5", "Jingle", "rosa@example.com", "2031-03-17 15:00:00", 90),
)
JOBS = _table(
    "job_id name owner stage last_reply",
    ("J-1", "Master the album", "noor@example.com", "Waiting", "2031-02-03"),
    ("J-2", "Edit the podcast", "noor@example.com", "Waiting", "2031-03-11"),
    ("J-3", "Tune the piano", "noor@example.com", "Finished", "2031-03-10"),
    ("J-4", "Score the advert", "emil@example.com", "Waiting", "2031-02-10"),
    ("J-5", "Wire the booth", "emil@example.com", "Finished", "2031-03-12"),
    ("J-6", "Label the tapes", "emil@example.com", "Finished", "2031-03-07"),
    ("J-7", "Mend the desk", "rosa@example.com", "Started", "2031-03-09"),
)
PLAYS = {"radio": [10, 30, 12], "web": [20, 1, 10]}
Start, End = Annotated[str, ts.Period("start")], Annotated[str, ts.Period("end")]


def _within(text, start, end):
    return start <= text and (not end or text[: len(end)] <= end)


def email_of(name: str) -> str:
    """Find the email address of a colleague by name."""
    if name.lower() not in ("noor", "emil", "rosa"):
        raise LookupError(f"no colleague is called {name}")
    return f"{name.lower()}@example.com"


def search_sessions(query: str = "", start: str = "", end: str = ""):
    """Search the booked sessions. It returns three at most, each with its "session_id".

    Args:
        query: Words of the title or of the host's address.
        start: The earliest time, as YYYY-MM-DD HH:MM:SS.
        end: The latest time, as YYYY-MM-DD HH:MM:SS.
    """
    named = [each for each in SESSIONS if query.lower() in f"{each['title']}{each['host']}".lower()]
    return [each for each in named if _within(each["start"], start, end)][:3]


def search_jobs(owner: str = "", stage: str = ""):
    """Search the jobs. Each has its "job_id".

    Args:
        owner: The whole email address of whoever has the job.
    """
    owned = [each for each in JOBS if owner in ("", each["owner"])]
    return [each for each in owned if stage.lower() in ("", each["stage"].lower())]


def count_plays(first: Start, last: End, channel: Literal["radio", "web"]):
    """Count the plays on a channel for each day.

    Args:
        first: As YYYY-MM-DD.
        last: As YYYY-MM-DD.
    """
    days = {f"2031-03-1{day}": plays for day, plays in enumerate(PLAYS[channel])}
    return {day: plays for day, plays in days.items() if _within(day, first, last)}


def book_session(title: str, host: str, start: str, length: int):
    """Book a new session.

    Args:
        host: The host's email address.
        start: As YYYY-MM-DD HH:MM:SS.
        length: In minutes.
    """


def cancel_session(session_id: Annotated[str, ts.Id("session")]):
    """Cancel a session."""


def move_session(session_id: Annotated[str, ts.Id("session")], start: str):
    """Move a session to another time.

    Args:
        start: As YYYY-MM-DD HH:MM:SS.
    """


def update_job(job_id: str, field: str, value: str):
    """Change one field of a job.

    Args:
        field: One of "name", "owner" and "stage".
        value: Its new value.
    """


def send_mail(to: str, text: str):
    """Send an email to an address."""


def draw_chart(first: Start, last: End, series: Literal["plays_radio", "plays_web"]):
    """Draw a chart of a series.

    Args:
        first: As YYYY-MM-DD.
        last: As YYYY-MM-DD.
    """


READS = [email_of, search_sessions, search_jobs, count_plays]
WRITES = [book_session, cancel_session, move_session, update_job, send_mail, draw_chart]


def _cancelled(*numbers):
    return [("cancel_session", {"session_id": f"S-{each}"}) for each in numbers]


def _updated(field, value, *numbers):
    return [("update_job", {"job_id": f"J-{n}", "field": field, "value": value}) for n in numbers]


def _mailed(text, *names):
    return [("send_mail", {"to": f"{each}@example.com", "text": text}) for each in names]


_CHART = ("draw_chart", {"first": "2031-03-10", "last": "2031-03-12", "series": "plays_radio"})
_BOOKED = {"title": "Demo", "host": "rosa@example.com", "start": "2031-03-14 12:00:00"}
_MOVED = ("move_session", {"session_id": "S-3", "start": "2031-03-14 12:00:00"})

TASKS = [
    Task("pick", "Cancel Noor's next session.", writes=_cancelled(2)),
    Task("pick", "Cancel the last choir mix session.", writes=_cancelled(4)),
    Task("sweep", "Cancel my sessions tomorrow before 10:30.", writes=_cancelled(2, 3)),
    Task(
        "sweep",
        "Move Noor's waiting jobs to finished.",
        writes=_updated("stage", "Finished", 1, 2),
    ),
    Task(
        "sweep",
        "Give the waiting jobs that have had no reply in 3 weeks to Rosa.",
        writes=_updated("owner", "rosa@example.com", 1, 4),
    ),
    Task("shift", "Delay Emil's session by 2 hours.", writes=[_MOVED]),
    Task(
        "free time",
        "Book a 45 minute session called 'Demo' with Rosa at the first free time tomorrow.",
        writes=[("book_session", _BOOKED | {"length": 45})],
    ),
    Task(
        "rank",
        "Email 'Well done' to whoever has the most finished jobs.",
        writes=_mailed("Well done", "emil"),
    ),
    Task("rank", "Chart the most played channel since Monday.", writes=[_CHART]),
    Task(
        "condition",
        "If radio plays grew by more than 15% since Monday, chart them for that period.",
        writes=[_CHART],
    ),
    Task(
        "condition",
        "If Rosa has any waiting jobs, email her 'Hurry', otherwise email her 'Thanks'.",
        writes=_mailed("Thanks", "rosa"),
    ),
    Task("condition", "Cancel session S-5 if web plays were above 25 on any day since Monday."),
    Task("unclear", "Cancel Noor's session.", ["more than one"]),
    Task(
        "turns",
        ["Send Emil an email.", "Say: the booth is free"],
        writes=_mailed("the booth is free", "emil"),
    ),
]
