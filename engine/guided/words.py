"""Comparing English texts by their words."""

import functools
import re


def word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Words that carry no subject matter.
FILLER = word_set("""
    a about after again ago all also am an and another any anything are as at be because been before
    being both but by can could d did didn do does doesn don done each else every for from give
    given gives had has have he hello her here hers hey hi him his how i if in into is isn it its
    just kindly know let like ll m many may me might mine much must my need needs no not now of off
    ok okay on one only onto or our ours out over please re s shall she should so some someone
    something t tell than thank thanks that the their them then there these they this those to too
    under up us using ve very via want wants got was we well were what when where whether which
    while who whom whose why will with would yes yet you your anybody anyone myself per somebody
    whoever
""")
# Verbs that ask for information. The first kind says nothing about which tool is meant.
FETCHING = word_set("""
    calculate check compute determine display fetch find get look lookup provide query retrieve
    search see show view
""")
ASKING = FETCHING | word_set("""
    analyse analyze compare convert count define describe estimate evaluate explain identify list
    predict read say solve summarise summarize translate verify
""")
# Verbs that ask for a change. A light one leaves it to the other words to say which.
_LIGHT = """
    add apply change enter file fit give issue let log make mark move note pass place post push put
    raise record register save schedule send set stick submit tell update write
"""
_UNDOING = "cancel close delete disable discard drop reject remove revoke stop undo unlock void"
ACTING = word_set(f"""
    {_LIGHT} {_UNDOING} approve assign bill book buy call charge create edit email enable extend
    invite message notify open order pay remind renew reply report reserve reset start switch text
    transfer turn
""")
_ALIKE = """
    id identifier uuid
    plate registration
    ref reference
    email mail
    phone telephone mobile cell
    latest last newest recent
    location locate whereabouts
    price cost
    size big large capacity
    weather forecast rain temperature
    send notify inform
    book reserve reservation
    buy bought purchase
    delete remove erase
    add create plus
    multiply times
    subtract minus
    update change set edit
    pay paid
    quantity qty
    record log save
    weight weigh heavy kg kilo kilogram
    charge bill
    owner belong
    balance owe
    renew extend prolong
    reboot restart
    silence mute snooze
    dry simulate pretend preview
"""


def _stem(word: str) -> str:
    word = re.sub(r"ies$|ied$", "y", word)
    word = re.sub(r"(?<=...)(?<![su])s$", "", word)
    word = re.sub(r"(?<=...)(ing|ed|er)$", "", word)
    return re.sub(r"(?<=..)(.)\1$", r"\1", re.sub(r"(?<=...)e$", "", word))[:7]


_USUAL = {_stem(w): _stem(line.split()[0]) for line in _ALIKE.splitlines() for w in line.split()}
_NOT_A_KEY = re.compile(r"(^|\b(the|a|total|max|maximum|min|minimum) )number of\b")


def split(text: str) -> list[str]:
    """The words of a sentence or of a name in code, in lower case."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|_", " ", re.sub(r"_(no|num)\b", "_number", text)).lower()
    return re.findall(r"[^\W\d]+", _NOT_A_KEY.sub(" ", spaced))


def stem(word: str) -> str:
    """One spelling for a word, its inflections and its close synonyms."""
    short = _stem(word)
    return _USUAL.get(short, short)


@functools.lru_cache(maxsize=4096)
def stems(text: str) -> frozenset[str]:
    return frozenset(stem(word) for word in split(text) if word not in FILLER)


def topics(text: str) -> frozenset[str]:
    """What a text is about."""
    return stems(text) - _FETCHING_STEMS


_FETCHING_STEMS = frozenset(map(stem, FETCHING))
MONEY = stems("amount total price fee")
LIGHT = frozenset(map(stem, _LIGHT.split()))
UNDOING = frozenset(map(stem, _UNDOING.split()))
