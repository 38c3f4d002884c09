"""What a user's message orders, and which values it gives."""

import re
from collections.abc import Iterator

from attrs import frozen

from toolstate.engine.guided.words import ASKING, FILLER, split, stem, stems, topics, word_set

MAX_READ = 8_000  # characters of a message that are searched, half from each end

_QUOTED = re.compile(r"\"([^\"]+)\"|“([^”]+)”|(?<!\w)['\u2018](\S.*?)['\u2019](?!\w)")
_DICTATED = re.compile(r"(?::|\b(?:saying|that says|to say)\b:?(?: that\b)?)\s+(\S.*)", re.S)
_SENTENCE_END = re.compile(r"(?<=[.!?;])\s+|\n")
_CLAUSE_END = re.compile(r",\s|\s[-—]\s|\s(?:and|but|then|so)\s|(?=\b(?:if|unless)\b)")
_LEAD_IN = re.compile(r"^(\W|(ok|okay|yes|hi|hello|now|then|and|also|just|first|actually)\b)+")
_POLITE = re.compile(
    r"^(please|kindly|go ahead|let's|help me|(can|could|would|will) (you|u)\b"
    r"|(i|we)('d| would)? (need|want|like)( you)?( to)?\b)(\s+(please|also|just|now)\b)*\W*"
)
_NEGATED = re.compile(r"^(do not|don't|dont|never|no need|not|without)\b")
_IDENTIFIER = re.compile(r"\d|@|\w[_/.-]\w|^[A-Z]{2,}$")
_TOKEN = re.compile(r"[\w@/](?:[\w@/+.-]*\w)?(?:(?<=\b[OD])'\w\w+)?|\S")
_NUMBER = re.compile(r"(?<![\w.])(?<![A-Za-z]-)(\d{1,3}(?:,\d{3})+|\d{1,18})(\.\d+)?(?!\d)")
_COUNTING = """
    zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen
    sixteen seventeen eighteen nineteen twenty
"""
_TENS = "thirty forty fifty sixty seventy eighty ninety hundred"
_SPELT = {word: float(n) for n, word in enumerate(_COUNTING.split())}
_SPELT |= {word: 10.0 * n for n, word in enumerate(_TENS.split(), 3)}
_SPELT |= {"half": 0.5, "once": 1, "single": 1, "twice": 2, "dozen": 12, "thousand": 1000}
_SCALES = {r"%|percent": 0.01, r"k\b|thousand": 1e3, "million": 1e6, "billion": 1e9}
_SCALES |= {"hundred": 100, "dozen": 12, "hour": 60, "minute": 60, "week": 7}
_IMPLIED = {
    r"\bwhere\b": "location",
    r"\bhow much (is|are|does|do)\b": "price",
    r"\d ?([+*/^]| - |plus|minus|times|divided)": "arithmetic calculator expression math",
}
_ACTING = word_set("""
    add apply approve assign book buy call cancel change charge close create delete disable edit
    email enable give invite issue let log make mark message move note notify open order pay place
    post put raise record register remind remove renew reply report reserve reset save schedule
    send set start stop submit switch tell text transfer turn update write
""")


@frozen
class Order:
    """A clause that tells the assistant to do something."""

    verb: str
    topics: frozenset[str]
    condition: str


@frozen
class UserRequest:
    text: str
    frame: str  # the text without what it quotes or dictates
    quotes: list[str]

    @classmethod
    def read(cls, text: str) -> "UserRequest":
        if len(text) > MAX_READ:
            text = f"{text[: MAX_READ // 2]}\n{text[-MAX_READ // 2 :]}"
        quotes = ["".join(groups) for groups in _QUOTED.findall(text)]
        frame = _QUOTED.sub('""', text).replace("\u2019", "'")
        dictated = None if quotes else _DICTATED.search(frame)
        if dictated and len(frame[: dictated.start()].split()) > 1:
            return cls(text, frame[: dictated.start()], [_without_full_stop(dictated[1])])
        return cls(text, frame, quotes)

    @property
    def topics(self) -> frozenset[str]:
        implied = [words for sign, words in _IMPLIED.items() if re.search(sign, self.frame, re.I)]
        asked = stems(" ".join(implied))
        return topics(" ".join(w for w in self.frame.split() if not is_identifier(w))) | asked

    @property
    def is_english(self) -> bool:
        words = split(self.frame)
        return any(len(word) > 2 and word in FILLER | ASKING | _ACTING for word in words)

    def says(self, pattern: str) -> bool:
        return bool(re.search(rf"(?<!\w)(?:{pattern})(?!\w)", self.text, re.I))

    def orders(self, verbs: frozenset[str]) -> list[Order]:
        """The imperative clauses. `verbs` are stems that count besides the everyday ones."""
        orders = []
        for clause, condition in self._clauses():
            bare = _POLITE.sub("", clause)
            first, second, *_ = (*split(bare), "", "")
            if _NEGATED.match(bare) or first in ASKING or first == "know":
                continue
            if first in ("tell", "give", "let") and second in ("me", "us"):
                continue
            known = first in _ACTING or (stem(first) in verbs and not _is_inflected(first))
            if known or (first and bare != clause):
                verb = stem("send" if first in ("tell", "let", "message") else first)
                orders.append(Order(verb, topics(bare) | {verb}, condition))
        return orders

    def forbidden(self) -> frozenset[str]:
        """The verbs of the clauses that say what not to do."""
        found = re.findall(r"(?:n't|\bnot|\bnever|\bwithout)(?: \w+ to)? (\w+)", self.frame.lower())
        return frozenset(map(stem, found))

    def _clauses(self) -> Iterator[tuple[str, str]]:
        """Each clause that could be an order, with the condition that its sentence sets."""
        for sentence in _SENTENCE_END.split(self.frame.lower()):
            clauses = [_LEAD_IN.sub("", each) for each in _CLAUSE_END.split(sentence)]
            condition = next((c for c in clauses if re.match(r"(if|unless)\b", c)), "")
            opening = next(filter(None, clauses), "")
            if re.match(r"(what|how|why|should|suppose|imagine|can i|could i)\b", opening):
                clauses = [clause for clause in clauses if _POLITE.match(clause)]
            if sentence.endswith("?") and not any(map(_POLITE.match, clauses)):
                continue
            for clause in clauses:
                yield clause, condition

    def numbers(self) -> set[float]:
        """Each number given, in digits or words, and as its unit may scale it."""
        text = self.text.lower()
        found = [(float(m[0].replace(",", "")), m.end()) for m in _NUMBER.finditer(text)]
        for match in re.finditer(r"\b([a-z]+)(?=[- ]([a-z]+)|)", text):
            if match[1] in ("a", "an"):
                found.append((1, match.end()))
            elif (value := _SPELT.get(match[1])) is not None:
                found += [(value, match.end()), (value + _SPELT.get(match[2], 0), match.end())]
        numbers = {value for value, _ in found}
        for unit, scale in _SCALES.items():
            scaled = re.compile(rf"\s?(an? )?(?:{unit})")
            numbers |= {round(n * scale, 9) for n, end in found if scaled.match(text, end)}
        return numbers

    def subjects(self, vocabulary: frozenset[str]) -> list[str]:
        """The spans that may name a thing: identifiers and names, or failing those, nouns."""
        tokens, names, nouns = _TOKEN.findall(self.frame), [], []
        for run in _runs(tokens, vocabulary):
            own = [word for word in run if not stems(word) <= vocabulary or is_identifier(word)]
            named = " ".join(w if w[0].isupper() and not is_identifier(w) else "|" for w in run)
            names += [each.strip() for each in named.split("|") if each.strip()]
            names += [word for word in run if is_identifier(word)]
            if own and not any(map(is_identifier, run)):
                nouns += [" ".join(run), " ".join(own)]
        names += [quote for quote in self.quotes if len(quote) < 60 and '""' in self.frame]
        proper = [name for name in names if name not in self.quotes and not _is_number(name)]
        return list(dict.fromkeys(names if proper else names + nouns))

    def label(self, value: str) -> frozenset[str]:
        """What the message calls an identifier: `customer` in "customer number 17"."""
        pattern = rf"(\w+)(?: (?:id|number|no\.?|code))?:? #?{re.escape(value)}(?!\w)"
        match = re.search(pattern, self.text, re.I)
        return stems("email") if "@" in value else stems(match[1] if match else "")

    def owned_by(self, value: str) -> frozenset[str]:
        """The things said to belong to `value`: `order` in "the order of X" and "X's order"."""
        name = re.escape(value)
        pattern = rf"(\w+) (?:of|for|from|by) (?:\w+ )?{name}(?!\w)|{name}'s((?: \w+){{1,3}})"
        return stems(" ".join(map(" ".join, re.findall(pattern, self.frame, re.I))))


def is_identifier(text: str) -> bool:
    hyphenated_words = re.fullmatch(r"[A-Za-z][a-z]+(-[A-Za-z][a-z]+)+", text)
    return " " not in text and bool(_IDENTIFIER.search(text)) and not hyphenated_words


def _runs(tokens: list[str], vocabulary: frozenset[str]) -> Iterator[list[str]]:
    """Stretches of words with no filler or punctuation. A sentence's opening verb is left out."""
    run: list[str] = []
    for before, token in zip([".", *tokens], [*tokens, "."], strict=True):
        low = token.lower()
        opening = before in ".!?" or before.lower() in ("please", "you", "and", "then", "now")
        verb = opening and (low in ASKING | _ACTING or stem(low) in vocabulary)
        filler = low in FILLER and (low == token or before in ".!?" or low == "i")
        if verb or filler or not re.search(r"\w", token):
            if run:
                yield run
            run = []
        else:
            run.append(token)


def _is_inflected(word: str) -> bool:
    return bool(re.search(r"[^e]ed$|...ing$|[^s]s$", word))


def _is_number(text: str) -> bool:
    return bool(_NUMBER.fullmatch(text))


def _without_full_stop(text: str) -> str:
    return text.strip().removesuffix(".")
