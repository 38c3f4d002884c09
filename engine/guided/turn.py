"""What every part of guided mode knows of the turn in progress."""

from attrs import frozen

from toolstate.engine.guided.catalog import Catalog, Entry
from toolstate.engine.guided.plan import Plan, Step, failure
from toolstate.engine.guided.questions import Questioner
from toolstate.engine.guided.request import UserRequest
from toolstate.states.messages import Result


@frozen
class Turn:
    catalog: Catalog
    model: Questioner
    request: UserRequest
    earlier: list[UserRequest]  # what the user said before, newest first
    system: str
    history: list[Result]
    last_results: list[Result]  # of the last turn before this one that made calls
    plan: Plan

    @property
    def said(self) -> list[UserRequest]:
        """Every text from which a value may be taken."""
        return [self.request, *self.earlier, UserRequest.read(self.system)]

    def tool(self, step: Step) -> Entry:
        return self.catalog.entries[step.tool]

    def result(self, step: Step) -> Result | None:
        ended = step.index is not None and step.index < len(self.history)
        return self.history[step.index or 0] if ended else None

    def problem(self, step: Step) -> str:
        """Why a step has come to nothing, if it has."""
        result = self.result(step)
        if result is None:
            return step.withheld
        empty = result.success and result.result in (None, [], {}, "")
        unfound = empty and not self.tool(step).acts and (result.result is None or not step.goal)
        return "nothing was found" if unfound else failure(result)
