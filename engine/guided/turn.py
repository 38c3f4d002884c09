"""What every part of guided mode knows of the turn in progress."""

from attrs import frozen

from toolstate.engine.guided.catalog import Catalog, Entry, Parameter
from toolstate.engine.guided.plan import Plan, Step, failure
from toolstate.engine.guided.questions import Questioner
from toolstate.engine.guided.request import UserRequest, is_identifier
from toolstate.engine.guided.words import stems
from toolstate.states.messages import Result

_PRONOUNS = "it|its|that|he|his|him|she|her|they|them"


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

    @property
    def names_something(self) -> bool:
        """Whether the request has a subject of its own, where a follow-up says "it"."""
        for each in self.subjects(self.request):
            if each[0].isupper() or (is_identifier(each) and not each[0].isdigit()):
                return True
        return not self.earlier or not self.request.says(_PRONOUNS)

    def subjects(self, said: UserRequest) -> list[str]:
        return said.subjects(self.catalog.vocabulary)

    def label(self, value: str) -> frozenset[str]:
        return next(filter(None, (said.label(value) for said in self.said)), frozenset())

    def likely_sources(self, tool: Entry, parameter: Parameter) -> list[Entry]:
        """The lookups whose declarations promise a value for `parameter`, the best first."""
        about = self.request.topics
        sources = [each for each in self.catalog.sources(tool, parameter) if each[0] >= 1]
        sources.sort(key=lambda each: -each[0] - min(each[1].relevance(about), 6) / 6)
        return [source for _, source in sources]

    def can_be_looked_up(self, tool: Entry, parameter: Parameter) -> bool:
        """A code with no source, such as a currency's, is for the model to know."""
        if not self.catalog.is_key(tool, parameter) or not self.catalog.sources(tool, parameter):
            return False
        return bool(self.likely_sources(tool, parameter)) or not parameter.words & stems("code key")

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
