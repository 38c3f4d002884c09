"""The pages for staff. They are static files, which hold no run and so need no token.

Their scripts fetch all data with the staff token in a header. No cookie is set, so a page on
another origin has nothing to act with. The routes under /ui are no part of the public API.
"""

import functools
import re
from importlib.resources import files as package_files
from typing import Annotated

from fastapi import APIRouter, Query, Response

from toolstate._pictures import report
from toolstate._server.admission import router
from toolstate._server.cases import case_of
from toolstate._server.responses import PRIVATE, Refusal, json_response
from toolstate._server.service import Served
from toolstate._server.staff import MAX_PAGE, Filters, loaded
from toolstate.diagrams.report.page import asset, workflow_preview
from toolstate.engine.journal.reading import read_run
from toolstate.states.coverage import Traffic
from toolstate.states.run import OrchestrationState

files, routes = APIRouter(), router("staff")

_COUNTED = 200  # The diagram counts at most this many runs, since it must read each one.
_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript"}


@files.get("/")
def page() -> Response:
    return static("index.html")


@files.get("/static/{name}")
def static(name: str) -> Response:
    if name not in (found := _assets()):
        raise Refusal(404, "there is no such file")
    headers = PRIVATE | {"Content-Security-Policy": _policy(), "Referrer-Policy": "no-referrer"}
    return Response(found[name], headers=headers, media_type=_TYPES[name.rpartition(".")[2]])


@functools.cache
def _assets() -> dict[str, str]:
    folder = package_files("toolstate._server").joinpath("static")
    own = {each.name: each.read_text(encoding="utf-8") for each in folder.iterdir()}
    return own | {"figures.css": asset("figures.css")}


@functools.cache
def _policy() -> str:
    """A report in a frame inherits this policy, which must therefore allow the report's script."""
    [script] = re.findall("script-src ('sha256-.+?')", report(OrchestrationState()))
    return (
        f"default-src 'none'; script-src 'self' {script}; style-src 'self' 'unsafe-inline'; "
        "img-src data:; connect-src 'self'; base-uri 'none'; form-action 'none'; "
        "frame-ancestors 'none'"
    )


@routes.get("/ui/engine")
def about_the_engine(service: Served) -> Response:
    engine = service.engine
    phases = engine.workflow._spec.phases if engine.workflow else ()
    return json_response(
        {
            "name": engine.name,
            "model": engine.model and engine.model.name,
            "phases": [each.name for each in phases],
            "forms": [each.name for each in phases if each.form],
        }
    )


@routes.get("/ui/inbox")
def inbox(service: Served, limit: Annotated[int, Query(ge=1, le=MAX_PAGE)] = 20) -> Response:
    """The runs that were set aside come first, and then those that have waited longest."""
    store = service.store
    aside = [each.id for each in store.runs(set_aside=True, limit=MAX_PAGE)]
    ids = list(dict.fromkeys([*aside, *store.waiting()]))
    listed = filter(None, map(store.summary, ids[:limit]))
    return json_response({"count": len(ids), "runs": [each.to_dict() for each in listed]})


@routes.get("/ui/cases/{id:path}")
def case(id: str, service: Served, length: int | None = None) -> Response:
    """The answer is null if the run still has `length` events."""
    summary = service.store.summary(id)
    if summary and summary.length == length:
        return json_response(None)
    found = case_of(service, loaded(service, id))
    return json_response(found | {"set_aside": summary and summary.set_aside})


@routes.get("/ui/reports/{id:path}")
def report_of_a_run(id: str, service: Served) -> Response:
    return json_response({"html": report(loaded(service, id))})


@routes.get("/ui/diagram")
def diagram(filters: Annotated[Filters, Query()], service: Served) -> Response:
    if (workflow := service.engine.workflow) is None:
        return json_response(None)
    traffic = Traffic()
    listed = filters.model_copy(update={"limit": _COUNTED + 1}).runs(service)
    for summary in listed[:_COUNTED]:
        is_ours = summary.state and summary.engine == service.engine.name
        if is_ours and (run := read_run(service.store.journal(summary.id))):
            traffic.add(run)
    html = workflow_preview(workflow._spec, traffic)
    return json_response({"html": html, "latest": _COUNTED if listed[_COUNTED:] else None})
