"""The routes that list, read and steer runs."""

from typing import Annotated, Any, Literal

from fastapi import Body, Query, Response
from pydantic import BaseModel, ConfigDict, Field

from toolstate._server.admission import router
from toolstate._server.chats import Key, Strict
from toolstate._server.responses import Refusal, json_response, log
from toolstate._server.service import Served, Service
from toolstate.engine.core.inputs import Input, cancel_input, move_input, resume_input, signal_input
from toolstate.engine.journal.reading import read_run
from toolstate.engine.stores.index import Summary
from toolstate.states import events as ev
from toolstate.states.errors import UsageError
from toolstate.states.run import OrchestrationState
from toolstate.states.values import brief, loads

routes = router("staff")

MAX_PAGE = 1_000


class Filters(BaseModel):
    """The arguments of the store's `runs`."""

    model_config = ConfigDict(extra="forbid")

    state: str | None = None
    phase: str | None = None
    waiting: bool | str | None = Field(None, union_mode="left_to_right")
    metadata: str | None = Field(None, description="A JSON object.")
    set_aside: bool | None = None
    limit: int = Field(100, ge=1, le=MAX_PAGE)
    after: str | None = None

    def runs(self, service: Service) -> list[Summary]:
        try:
            metadata = None if self.metadata is None else loads(self.metadata)
        except ValueError:
            raise Refusal(400, 'metadata takes a JSON object, such as {"user": "ada"}') from None
        return service.store.runs(**self.model_dump(exclude={"metadata"}), metadata=metadata)


class Decision(Strict):
    """`arguments` goes with approve, `reason` with deny, and `result` with resolve."""

    id: str
    decision: Literal["approve", "deny", "resolve"]
    arguments: dict[str, Any] | None = None
    reason: str | None = None
    result: Any = None
    by: str | None = None

    def as_input(self) -> Input:
        for name, owner in (("arguments", "approve"), ("reason", "deny"), ("result", "resolve")):
            if getattr(self, name) not in (None, "") and self.decision != owner:
                raise Refusal(400, f"{name} goes with {owner}, and not with {self.decision}")
        decisions: dict[str, ev.Decision] = {
            "approve": ev.Approve(arguments=self.arguments, by=self.by),
            "deny": ev.Deny(self.reason or "", by=self.by),
            "resolve": ev.Resolve(self.result, by=self.by),
        }
        return resume_input(None, {self.id: decisions[self.decision]})


class Cancelling(Strict):
    reason: str = ""


class Moving(Strict):
    phase: str
    by: str | None = None


@routes.get("/runs")
def list_runs(filters: Annotated[Filters, Query()], service: Served) -> Response:
    return json_response({"runs": [each.to_dict() for each in filters.runs(service)]})


@routes.get("/runs/{id:path}")
def read_a_run(id: str, service: Served) -> Response:
    return json_response(loaded(service, id).to_dict())


# An id may hold slashes, so this route comes before those that a signal's name could be taken for.
@routes.post("/runs/{id:path}/signals/{name:path}")
async def signal(
    id: str, name: str, service: Served, data: Annotated[Any, Body()] = None, key: Key = None
) -> Response:
    """The body is the signal's data, and the Idempotency-Key is its id."""
    if not name:
        raise Refusal(400, "the signal has no name")
    return await service.carry_out(_steer(service, id, signal_input(name, data, key)))


@routes.post("/runs/{id:path}/decisions")
async def decide(id: str, decision: Decision, service: Served) -> Response:
    """A decision that has lapsed, or that contradicts an earlier one, gets 409."""
    return await service.carry_out(_steer(service, id, decision.as_input()))


@routes.post("/runs/{id:path}/cancel")
async def cancel(id: str, service: Served, body: Cancelling | None = None) -> Response:
    return await service.carry_out(_steer(service, id, cancel_input(body.reason if body else "")))


@routes.post("/runs/{id:path}/move")
async def move(id: str, body: Moving, service: Served) -> Response:
    return await service.carry_out(_steer(service, id, move_input(body.phase, body.by)))


@routes.post("/runs/{id:path}/resume")
async def resume(id: str, service: Served) -> Response:
    """Go on with a run that is exhausted, or that the workers have set aside."""
    return await service.carry_out(_steer(service, id, Input()))


@routes.delete("/runs/{id:path}", status_code=204)
async def delete(id: str, service: Served) -> Response:
    await service.queues.in_thread(service.store.delete, id)
    service.queues.forget(id)
    return Response(status_code=204)


def loaded(service: Service, id: str) -> OrchestrationState:
    if (run := read_run(service.store.journal(id))) is None:
        raise _no_run(id)
    return run


def _no_run(id: str) -> Refusal:
    return Refusal(404, f"there is no run {brief(id)!r}")


async def _steer(service: Service, id: str, given: Input) -> Response:
    """The status is 202 if the input is on record, but an error then stopped the run."""
    async with service.queues.holding(id) as held:
        if (before := held.run) is None:
            raise _no_run(id)
        if not service.owns(before):
            raise Refusal(409, f"the run {brief(id)!r} belongs to an engine of another name")
        try:
            run = await service.drive(held, service.session(before, given))
        except Exception as error:
            run = held.run or before
            if any(_records(each, given) for each in run.events[len(before.events) :]):
                log.error("the run %r has stopped part-way: %s", id, error)
                return json_response(run.to_dict(), 202)
            if isinstance(error, UsageError):
                raise type(error)(str(error).removeprefix(f"{held}: ")) from None
            raise
        return json_response(run.to_dict())


def _records(event: ev.Event, given: Input) -> bool:
    if isinstance(event, ev.Interrupted):
        return event.cause is given.order
    return isinstance(event, ev.Decided | ev.Signalled)
