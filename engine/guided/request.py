"""The values that a user's message gives: names, ids, numbers, dates and quoted text."""

import re
from collections.abc import Iterator
from itertools import groupby

from attrs import frozen

from toolstate.engine.guided.words import ACTING, ASKING, FILLER, MONEY, split, stem, stems, topics

MAX_READ = 8_000  # characters of a message that are searched, half from each end

_QUOTED = re.compile(r"\"([^\"]+)\"|“([^”]+)”|(?<!\w)['\u2018](\S.*?)['\u2019](?!\w)")
_DICTATED = re.compile(
    r"\b(?:(?:text|message|e?mail|note|send|tell|write|comment|post|reply|notify|remind|report)\b"
    r"[^.?!:]{0,80}:|(?:saying|that says|to say)\b:?(?: that\b)?)\s+(\S.*)",
    re.I | re.S,
)
_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec"
_MONTH = rf"(?:{'|'.join(_MONTHS.title().split())})(?:r?uary|ch|il|e|y|ust|t?ember|ober)?"
_DAY = r"\d{1,2}(?:st|nd|rd|th)?"
_DATE = re.compile(
    rf"\b(?:\d{{4}}-\d\d-\d\d|\d\d?[/.]\d\d?[/.]\d{{2,4}}|\d\d?:\d\d|\d\d? ?[ap]m"
    rf"|(?:{_DAY} (?:of )?{_MONTH}|{_MONTH} {_DAY})(?:,? \d{{4}})?|\w+day|tomorrow|tonight)\b"
)
_IDENTIFIER = re.compile(r"\d|@|\w[_/.-]\w|^[A-Z]{2,}$")
_TOKEN = re.compile(r"[\w@/](?:[\w@/+.-]*\w)?(?:(?<=\b[OD])'\w\w+)?|\S")
_NUMBER = re.compile(r"(?<![\w.])(?<![A-Za-z]-)(\d{1,3}(?:,\d{3})+|\d{1,18})(\.\d+)?(?!\d)")
# What follows the digits of a code: 9A, 7C's, 4B2. The letters that are left out may be units.
_CODE_ENDING = re.compile(r"-?[ABDEHJNPQRSUYZ]\b|[A-Za-z]+['\u2019]s\b|[A-Z]+\d")
_PLEASANTRY = re.compile(
    r"(?:^|(?<=[.!?] ))(?:(?:(?:good )?(?:morning|afternoon|evening)|good|great|perfect|lovely|cool"
    r"|brilliant|excellent|awesome|nice|fine|right|alright|sure|sorry|cheers|hiya|oh|oops|actually"
    r"|anyway|quick (?:one|question))[,.!:]+ )+",
    re.I,
)
_COUNTING = """
    zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen
    sixteen seventeen eighteen nineteen twenty
"""
_TENS = "thirty forty fifty sixty seventy eighty ninety hundred"
_SPELT = {word: float(n) for n, word in enumerate(_COUNTING.split())}
_SPELT |= {word: 10.0 * n for n, word in enumerate(_TENS.split(), 3)}
_SPELT |= {"half": 0.5, "once": 1, "single": 1, "twice": 2, "dozen": 12, "thousand": 1000}
_SOME = ("bit", "little", "few", "lot", "couple", "while", "number", "touch", "tad")  # not one
_SCALES = {r"%|percent": 0.01, r"k\b|thousand": 1e3, "million": 1e6, "billion": 1e9}
_SCALES |= {"hundred": 100, "dozen": 12, "hour": 60, "minute": 60, "week": 7}
_EXCLUDED = re.compile(
    r"(?:(?:^|[.,;!?] |\b(?:but|and|please) )(?:do not|don't(?! forget)|never|not)|\bexcept"
    r"|\b(?:(?:other|rather) than|instead of|apart from|looks? like|such as|for example|e\.g))\b"
    r"[.,]?(?:(?![.,;!?](?:\s|$)| but ).)*",
    re.I,
)
_FORBIDDEN_VERB = re.compile(r"(^|(?<=[.,;!?] ))(please )?(do not|don't|no need to) \w+", re.I)
_GENERAL = re.compile(
    r"\b(why|explain|define|means?|stands? for|causes|invent(ed|or)|difference between"
    r"|in general|generally|usually|typically|tips?|advice|poem|joke|story"
    r"|what( i|')s an?|what do you call|how (to|do|does|can|would|should|often)"
    r"|how many \w+ (are |is )?(there )?[io]n an?)\b",
    re.I,
)
_IMPLIED = {
    r"\bwhere\b": "location",
    r"\bhow much (is|are|does|do)\b": "price",
    r"\d ?([+*/^]| - |plus|minus|times|divided)": "arithmetic calculator expression math",
}


@frozen
class UserRequest:
    text: str
    frame: str  # the text without its pleasantries, and without what it quotes or dictates
    quotes: list[str]

    @classmethod
    def read(cls, text: str) -> "UserRequest":
        if len(text) > MAX_READ:
            text = f"{text[: MAX_READ // 2]}\n{text[-MAX_READ // 2 :]}"
        text = re.sub(r'^"([^"]+)"$', r"\1", text.strip())
        quotes = ["".join(groups) for groups in _QUOTED.findall(text)]
        frame = _QUOTED.sub('""', text).replace("\u2019", "'")
        dictated = None if quotes else _DICTATED.search(frame)
        if dictated:
            frame, quotes = frame[: dictated.start(1)], [dictated[1].strip().removesuffix(".")]
        return cls(text, _PLEASANTRY.sub("", frame), quotes)

    @property
    def topics(self) -> frozenset[str]:
        implied = [words for sign, words in _IMPLIED.items() if re.search(sign, self.frame, re.I)]
        asked = stems(" ".join(implied))
        words = _FORBIDDEN_VERB.sub("", self.frame).split()
        return topics(" ".join(word for word in words if not is_identifier(word))) | asked

    @property
    def sentences(self) -> list[str]:
        return re.split(r"(?<=[.!?])\s+", self.frame)

    @property
    def is_english(self) -> bool:
        words = split(self.frame)
        return any(len(word) > 2 and word in FILLER | ASKING | ACTING for word in words)

    def says(self, pattern: str) -> bool:
        return bool(re.search(rf"(?<!\w)(?:{pattern})(?!\w)", self.text, re.I))

    @property
    def excluded(self) -> str:
        """What the message sets aside: "not A-2", "except Dune", "such as A-0"."""
        return " ".join(_EXCLUDED.findall(self.frame))

    def excludes(self, value: str) -> bool:
        return mentions(self.excluded, value) and not mentions(
            _EXCLUDED.sub(" ", self.frame), value
        )

    @property
    def asks(self) -> bool:
        """Whether any part of it wants information."""
        return "?" in self.frame or self.says("|".join([*ASKING, "if|unless|(tell|give) me|know"]))

    @property
    def is_general(self) -> bool:
        """Whether it is worded as a question about things at large, and not about one record."""
        return bool(_GENERAL.search(self.frame)) and not re.search(r"\d", self.frame)

    @property
    def is_elliptic(self) -> bool:
        return bool(re.match(r"(and|what about|how about|same for)\b", self.frame, re.I))

    @property
    def has_date(self) -> bool:
        return bool(_DATE.search(self.frame))

    @property
    def without_dates(self) -> str:
        return _DATE.sub(",", self.frame)

    def days(self) -> list[str]:
        """Each whole date that is given, as YYYY-MM-DD."""
        days = []
        for date in _DATE.findall(self.frame):
            month, digits = re.search(_MONTH, date), re.findall(r"\d+", date)
            if month and len(digits) == 2:
                days.append(f"{digits[1]}-{_month_number(month[0]):02}-{int(digits[0]):02}")
            elif re.match(r"\d{4}-", date):
                days.append(date)
        return days

    def date_parts(self) -> set[int]:
        """The numbers that a date or a time taken from this text can hold."""
        parts = {int(each) for each in re.findall(r"\d{1,4}", self.text)}
        months = re.findall(rf"\b{_MONTH}\b", self.text, re.I)
        parts |= set(map(_month_number, months))
        return parts | {int(hour) + 12 for hour in re.findall(r"(\d\d?)(?::\d\d)? ?pm", self.text)}

    def numbers(self, wanted: frozenset[str] | None = None) -> set[float]:
        """Each number given, in digits or words, and as its unit may scale it.

        With the words of the parameter that is `wanted`, only the readings that suit it.
        """
        text = self.text
        found = [
            (float(match[0].replace(",", "")), match.end())
            for match in _NUMBER.finditer(text)
            if not (wanted and _CODE_ENDING.match(text, match.end()))
        ]
        for match in re.finditer(r"\b([a-z]+)(?=[- ]([a-z]+)|)", text, re.I):
            word, following = map(str.lower, match.groups(""))
            if word in ("a", "an"):
                counts = following not in _SOME and not (wanted and wanted & MONEY)
                if counts or following in ("hundred", "thousand"):
                    found.append((1, match.end()))
            elif (value := _SPELT.get(word)) is not None:
                found += [(value, match.end()), (value + _SPELT.get(following, 0), match.end())]
        numbers = {value for value, _ in found}
        for unit, scale in _SCALES.items():
            if wanted and unit.isalpha() and wanted & stems(unit):
                continue  # it is in the right unit already
            scaled = re.compile(rf"\s?(an? )?(?:{unit})", re.I)
            numbers |= {round(n * scale, 9) for n, end in found if scaled.match(text, end)}
        return numbers

    def subjects(self, vocabulary: frozenset[str]) -> list[str]:
        """The spans that may name a thing: identifiers and names, or failing those, nouns."""
        tokens, names, nouns = _TOKEN.findall(self.without_dates), [], []
        for run in _runs(tokens, vocabulary):
            own = [word for word in run if not stems(word) <= vocabulary or is_identifier(word)]
            named = " ".join(w if w[0].isupper() and not is_identifier(w) else "|" for w in run)
            names += [each.strip() for each in named.split("|") if each.strip()]
            names += [word for word in run if is_identifier(word)]
            if own and not any(map(is_identifier, run)):
                nouns += [" ".join(run), first_stretch(run, vocabulary)]
        names += [quote for quote in self.quotes if len(quote) < 60 and '""' in self.frame]
        # Any word has a capital at the start of a sentence. A name is known by what follows it.
        opening = r"(?:^|[.!?] )([A-Z][a-z]+) (?![A-Z][a-z]|(?:and|is|has|was|\w+(?:ed|s))\b)"
        doubtful = re.findall(opening, self.frame)
        proper = [name for name in names if name not in self.quotes and not _is_number(name)]
        if any(name not in doubtful for name in proper):
            names = [name for name in names if name not in doubtful]
        return list(dict.fromkeys(names if proper else names + nouns))

    def only_names_things(self, vocabulary: frozenset[str]) -> bool:
        """Whether the tools have every word but the thing asked about, as in "Who grows kale"."""
        runs = _runs(_TOKEN.findall(self.without_dates), vocabulary)
        known = [k for run in runs for k, _ in groupby(run, lambda w: stems(w) <= vocabulary)]
        return 0 < known.count(False) <= 1 + split(self.frame).count("and")

    def label(self, value: str) -> frozenset[str]:
        """What the message calls an identifier: `customer` in "customer number 17"."""
        listed = r"(?:[\w-]*\d(?:,|,? and|,? or) ){0,20}"  # in "rooms 4 and 5", both are rooms
        pattern = rf"\b(\w+)(?: (?:id|number|no\.?|code))?:? {listed}#?{re.escape(value)}(?!\w)"
        match = re.search(pattern, self.text, re.I)
        return stems("email") if "@" in value else stems(match[1] if match else "")

    def pairs(self, first: str, second: str) -> bool:
        """Whether two words have one role: "kale and leeks", "grows kale and who grows leeks"."""
        one, other = (rf"(?:the )?{re.escape(word)}\b" for word in (first, second))
        listed = rf"\b{one}(?:, [\w -]{{1,30}}?){{0,5}}(?:,|,? and|,? or) {other}"
        again = re.search(rf"\b(\w+) {one},? and (?:\w+ )?\1 {other}", self.frame, re.I)
        return bool(again or re.search(listed, self.frame, re.I))

    def is_owner(self, value: str) -> bool:
        return self.says(f"{re.escape(value)}['\u2019]s")

    def owned_by(self, value: str) -> frozenset[str]:
        """The things said to belong to `value`: `order` in "the order of X" and "X's order"."""
        name = re.escape(value)
        pattern = rf"(\w+) (?:of|for|from|by|at) (?:\w+ )?{name}(?!\w)|{name}'s((?: \w+){{1,3}})"
        return stems(" ".join(map(" ".join, re.findall(pattern, self.frame, re.I))))


def mentions(text: str, value: str) -> bool:
    """Whether `value` stands whole in `text`: A-1 does not in A-1-2."""
    pattern = re.escape(value.strip())
    if is_identifier(value):
        return bool(re.search(rf"(?<![\w@])(?<!\w[./+-]){pattern}(?![\w@]|[./-]\w)", text, re.I))
    return bool(re.search(rf"(?<!\w){pattern}(e?s)?(?!\w)", text, re.I))


def is_identifier(text: str) -> bool:
    hyphenated_words = re.fullmatch(r"[A-Za-z][a-z]+(-[A-Za-z][a-z]+)+", text)
    return " " not in text and bool(_IDENTIFIER.search(text)) and not hyphenated_words


def is_proper(subject: str) -> bool:
    return subject[0].isupper() or is_identifier(subject)


def first_stretch(words: list[str], vocabulary: frozenset[str]) -> str:
    """The first words that no tool uses: `wiki` in "wiki service runs"."""
    stretches = groupby(words, lambda word: stems(word) <= vocabulary)
    return next((" ".join(stretch) for known, stretch in stretches if not known), "")


def _runs(tokens: list[str], vocabulary: frozenset[str]) -> Iterator[list[str]]:
    """Stretches of words with no filler or punctuation. A sentence's opening verb is left out."""
    run: list[str] = []
    for before, token in zip([".", *tokens], [*tokens, "."], strict=True):
        low = token.lower()
        opening = before in ".!?" or before.lower() in ("please", "you", "and", "then", "now")
        verb = opening and (low in ASKING | ACTING or stem(low) in vocabulary)
        filler = low in FILLER and (low == token or before in ".!?" or low == "i")
        degree = before.lower() == "how" and low == token  # "how wet is", "how old is"
        if verb or filler or degree or not re.search(r"\w", token):
            if run:
                yield run
            run = []
        else:
            run.append(token)


def _month_number(name: str) -> int:
    return _MONTHS.split().index(name[:3].lower()) + 1


def _is_number(text: str) -> bool:
    return bool(_NUMBER.fullmatch(text))
