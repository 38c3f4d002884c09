"""Finding the clauses of a message that tell the assistant to do something."""

import functools
import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from attrs import evolve, frozen

from toolstate.engine.guided.words import ACTING, ASKING, FILLER, split, stem, topics

_VERBS = "|".join(sorted(ACTING | ASKING))
_SENTENCE_END = re.compile(r"(?<=[.!?;])\s+|\n")
_CLAUSE_END = re.compile(r",\s|\s[-—]\s|\s(?:and|but|then|so)\s")
_CONDITION = re.compile(
    r"\b(?:if(?! possible| you (?:can|could|would|don't mind))|unless|provided|(?:as|so) long as"
    r"|(?<!me )(?<!us )(?<!know )(?<!out )(?<!check )(?<!see )when(?! you| is| are| do| will| was))"
    rf"\b(?:(?!,\s| then | and (?:{_VERBS})\b|[.!?;]$).)*"
)
# What these open is no order, however many verbs follow.
_DISCUSSED = re.compile(
    r"\b(how to|whether to|(asked|told) (me|us) to|(do not|don't|never) \w+(, \w+)*,? (or|and))\b"
    r".*?(?= but |[.!?;]?$)"
)
_LEAD_IN = re.compile(
    r"^(\W|(ok|okay|yes|hi|hello|now|then|and|but|so|also|just|first|only|actually|wait)\b)+"
)
_POLITE = re.compile(
    r"^(please|kindly|go ahead|let's|help me|(can|could|would|will) (you|u)\b|don't forget to"
    r"|(i|we)('d| would)? (need|want|like)( you)?( to\b|(?= an? )))"
    r"(\s+(please|also|just|now)\b)*\W*"
)
_ADVERB = re.compile(r"^\w{3,}(?<!p)ly ")
_NEGATED = re.compile(r"^(do not|don't|dont|never|no need|not|without)\b")
_RETRACTED = re.compile(
    r"(?:do not|don't)(?: (\w+))?(?: it| that| them)?\W*$|never mind|(?:forget|scratch) (?:it|that)"
    r"|leave (?:it|that)(?: for now| alone| as it is)?\W*$"
)
_SUPPOSING = re.compile(r"(what|how|why|should|suppose|imagine|can i|could i|i (may|might))\b")
_FOR_THE_USER = re.compile(r"(tell|give|let|remind) (me|us)\b|know\b")
_DELEGATING = re.compile(r"get (that|this|it|them|him|her)\b|(get|have|ask) the \w+ to\b|do an? ")
_OBJECT = re.compile(r"\w+ (the|an?|it|him|her|them|this|that|\d)")


@frozen
class Order:
    verb: str
    text: str  # in lower case, up to the next clause with a verb of its own
    background: frozenset[str]  # the topics of the statements that lead up to it
    condition: str

    @property
    def topics(self) -> frozenset[str]:
        """The verb in "whoever cleans it" describes a person, and not what is to be done."""
        return topics(re.sub(r"\bwho(ever)? \w+", "", self.text)) | {self.verb}


@functools.lru_cache(maxsize=16)
def orders_in(text: str, verbs: frozenset[str]) -> Sequence[Order]:
    """`verbs` are stems that count as verbs besides the everyday ones."""
    orders: list[Order] = []
    background = frozenset[str]()
    for clauses, condition in _sentences(text):
        open = False  # whether a clause with no verb goes on with the last order
        for clause in clauses:
            bare = _POLITE.sub("", clause)
            first, *_ = (*split(bare), "")
            if retracted := _RETRACTED.match(bare):
                named = retracted[1] not in (None, "do", "bother")
                orders = (
                    [o for o in orders if o.verb != stem(retracted[1])] if named else orders[:-1]
                )
            if retracted or _NEGATED.match(bare) or _FOR_THE_USER.match(bare) or first in ASKING:
                open = False
                if not _DELEGATING.match(bare):
                    continue
            listed = open and first in split(orders[-1].text)[1:]  # "cancel order 1 and order 2"
            if not listed and (verb := _verb(bare, verbs, polite=bare != clause)):
                orders.append(Order(verb, bare, background, condition))
                background, open = frozenset(), True
            elif open:
                orders[-1] = evolve(orders[-1], text=f"{orders[-1].text}, {clause}")
            else:
                background |= topics(clause)
    return orders


def forbidden_in(text: str) -> frozenset[str]:
    """The verbs of the clauses that say what not to do."""
    negated = r"(?:n't|\bnot|\bnever|\bwithout|\bno)(?: \w+ to)? (\w+)"
    return frozenset(map(stem, re.findall(negated, text.lower())))


def _verb(clause: str, verbs: frozenset[str], *, polite: bool) -> str:
    """The stem of the verb with which a clause gives an order, if it does."""
    if _DELEGATING.match(clause):
        return stem("put")
    clause = _ADVERB.sub("", clause)
    first, *_ = (*split(clause), "")
    plain = first not in FILLER and not re.search(r"[^e]ed$|...ing$|[^s]s$|ly$", first)
    known = first in ACTING or (plain and (stem(first) in verbs or _OBJECT.match(clause)))
    if first in ASKING or not (known or polite):
        return ""
    return stem("send" if first in ("tell", "let", "message") else first)


def _sentences(text: str) -> Iterator[tuple[list[str], str]]:
    """The clauses of each sentence that could be orders, and the condition that it sets."""
    for before, sentence in pairwise(["", *_SENTENCE_END.split(text.lower())]):
        rest = _DISCUSSED.sub("", sentence)
        condition = " and ".join(_CONDITION.findall(rest)).strip()
        if condition in ("if so", "if yes", "if it is"):
            condition = f"if the answer is yes: {before.rstrip('.?')}"
        clauses = [_LEAD_IN.sub("", each) for each in _CLAUSE_END.split(_CONDITION.sub(", ", rest))]
        clauses = list(filter(None, clauses))
        if clauses and _SUPPOSING.match(clauses[0]):
            clauses = [clause for clause in clauses if _POLITE.match(clause)]
        if not sentence.endswith("?") or any(map(_POLITE.match, clauses)):
            yield clauses, condition
