"""Finding the clauses of a message that tell the assistant to do something."""

import re
from collections.abc import Iterator

from attrs import frozen

from toolstate.engine.guided.words import ACTING, ASKING, FILLER, split, stem, topics

_SENTENCE_END = re.compile(r"(?<=[.!?;])\s+|\n")
_CLAUSE_END = re.compile(r",\s|\s[-—]\s|\s(?:and|but|then|so)\s|(?=\b(?:if|unless)\b)")
_LEAD_IN = re.compile(r"^(\W|(ok|okay|yes|hi|hello|now|then|and|but|so|also|just|first)\b)+")
_POLITE = re.compile(
    r"^(please|kindly|go ahead|let's|help me|(can|could|would|will) (you|u)\b"
    r"|(i|we)('d| would)? (need|want|like)( you)?( to)?\b)(\s+(please|also|just|now)\b)*\W*"
)
_NEGATED = re.compile(r"^(do not|don't|dont|never|no need|not|without)\b")
_SUPPOSING = re.compile(r"(what|how|why|should|suppose|imagine|can i|could i|i (may|might))\b")
_FOR_THE_USER = re.compile(r"(tell|give|let|remind) (me|us)\b|know\b")
_DELEGATING = re.compile(r"get (that|this|it|them|him|her)\b|(get|have|ask) the \w+ to\b")
_OBJECT = re.compile(r"\w+ (the|an?|it|him|her|them|this|that|\d)")


@frozen
class Order:
    verb: str
    topics: frozenset[str]
    background: frozenset[str]  # the topics of the statements that lead up to it
    condition: str


def orders_in(text: str, verbs: frozenset[str]) -> list[Order]:
    """`verbs` are stems that count as verbs besides the everyday ones."""
    orders, background = [], frozenset[str]()
    for clause, condition in _clauses(text):
        bare = _POLITE.sub("", clause)
        first, *_ = (*split(bare), "")
        if _NEGATED.match(bare) or _FOR_THE_USER.match(bare) or clause == condition:
            continue
        if _DELEGATING.match(bare):
            first = "put"
        if first in ASKING:
            continue
        plain = first not in FILLER and not re.search(r"[^e]ed$|...ing$|[^s]s$|ly$", first)
        known = first in ACTING or (plain and (stem(first) in verbs or _OBJECT.match(bare)))
        if first and (known or bare != clause):
            verb = stem("send" if first in ("tell", "let", "message") else first)
            orders.append(Order(verb, topics(bare) | {verb}, background, condition))
            background = frozenset()
        else:
            background |= topics(clause)
    return orders


def forbidden_in(text: str) -> frozenset[str]:
    """The verbs of the clauses that say what not to do."""
    negated = r"(?:n't|\bnot|\bnever|\bwithout|\bno)(?: \w+ to)? (\w+)"
    return frozenset(map(stem, re.findall(negated, text.lower())))


def _clauses(text: str) -> Iterator[tuple[str, str]]:
    """Each clause that could be an order, with the condition that its sentence sets."""
    for sentence in _SENTENCE_END.split(text.lower()):
        clauses = [_LEAD_IN.sub("", each) for each in _CLAUSE_END.split(sentence)]
        conditions = [each for each in clauses if re.match(r"(if|unless)\b", each)]
        condition = next((c for c in conditions if not re.match("if (you|possible)", c)), "")
        if _SUPPOSING.match(next(filter(None, clauses), "")):
            clauses = [clause for clause in clauses if _POLITE.match(clause)]
        if not sentence.endswith("?") or any(map(_POLITE.match, clauses)):
            for clause in clauses:
                yield clause, condition
