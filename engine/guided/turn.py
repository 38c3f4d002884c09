"""What every part of guided mode knows of the turn in progress."""

import re

from attrs import field, frozen

from toolstate.engine.guided.catalog import Catalog, Entry, Parameter
from toolstate.engine.guided.plan import Plan, Step, failure
from toolstate.engine.guided.questions import Questioner
from toolstate.engine.guided.request import UserRequest, is_identifier, is_proper, mentions
from toolstate.engine.guided.words import stems
from toolstate.states.messages import Result
from toolstate.states.values import dumps

_PEOPLE = "he|his|him|she|her|they|them"
_REFUSAL = re.compile(
    r'false$|"?(cannot|can.t|could not|failed|unable)\b'
    r'|.*"status": ?"(failed|error|denied|rejected)"',
    re.I,
)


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
    best_fits: dict[object, int] = field(factory=dict, init=False)  # of any write, by order

    @property
    def said(self) -> list[UserRequest]:
        """Every text from which a value may be taken."""
        return [self.request, *self.earlier, UserRequest.read(self.system)]

    @property
    def names_something(self) -> bool:
        """Whether the request has a subject of its own, where a follow-up says "it"."""
        if self.named(self.request):
            return True
        frame = re.sub(r"\bthe \w+ that\b", "", self.request.frame)
        return not self.earlier or not re.search(rf"\b(it|its|that|{_PEOPLE})\b", frame, re.I)

    @property
    def points_back(self) -> bool:
        """Whether the request means something of the last turn, besides any id that it gives."""
        ids_only = all(map(is_identifier, self.named(self.request)))
        someone = bool(self.earlier) and ids_only and self.request.says(_PEOPLE)
        return someone or not self.names_something

    def named(self, said: UserRequest) -> list[str]:
        """The subjects that are surely one thing: names, and ids that are not amounts."""
        return [
            each
            for each in self.subjects(said)
            if mentions(said.frame, each)
            and (self.is_number_of_a_thing(each) if each[0].isdigit() else is_proper(each))
        ]

    def is_number_of_a_thing(self, number: str) -> bool:
        """As in "loan 71", where some tool takes a loan's id."""
        label = self.label(number)
        return any(label & each.words for each in self.catalog.keys)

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

    @property
    def results(self) -> list[Result]:
        """Of the steps that have ended."""
        return list(filter(None, map(self.result, self.plan.steps)))

    def problem(self, step: Step) -> str:
        """Why a step has come to nothing, if it has."""
        result = self.result(step)
        if result is None:
            return step.withheld
        if self.tool(step).acts and _REFUSAL.match(returned := dumps(result.result)[:300]):
            return f"it returned {returned}"
        empty = result.success and result.result in (None, [], {}, "")
        unfound = (
            empty and self.tool(step).spec.read_only and (result.result is None or not step.goal)
        )
        return "nothing was found" if unfound else failure(result)
