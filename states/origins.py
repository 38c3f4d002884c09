"""Where each argument of each call came from, judged by equal values and by names alone."""

import re
from collections import Counter, defaultdict, deque
from collections.abc import Iterator
from typing import Any

from attrs import frozen

from toolstate.states import events as ev
from toolstate.states.messages import Result
from toolstate.states.progress import entry_of, open_call
from toolstate.states.references import REFERENCE, path_to, references_in, steps
from toolstate.states.run import OrchestrationState
from toolstate.states.values import as_text

Path = tuple[str | int, ...]

# Only so many places are kept for one value, so that the work grows in step with the run.
_PLACES_IN_A_RESULT, _PLACES = 8, 32
_LONGEST_PHRASE = 16  # A value of at most so many tokens is looked for within a text.
# In scripts that put no spaces between words, each character is a token.
_LETTER = r"[^\W\u0e00-\u1dff\u2e80-\U0010ffff]"
_TOKEN = re.compile(rf"{_LETTER}+(?:(?:[-.@]|(?<=\d)[,:/](?=\d)){_LETTER}+)*|\S")
_NUMBER = re.compile(r"[0-9][0-9,]{0,20}(\.[0-9]+)?")


@frozen
class Source:
    """A part of the result of call `index`."""

    index: int
    path: Path = ()

    @property
    def field(self) -> str:
        """The path as a reference spells it, such as `.items[0].id`."""
        return "".join([path_to(s) if isinstance(s, str) else f"[{s}]" for s in self.path])


@frozen
class Reused:
    """A value from an earlier result, by a reference or else copied."""

    source: Source
    copied: bool = False
    rivals: tuple[Source, ...] = ()  # The value could also have been copied from these.


@frozen
class Given:
    """A value from the user's message if it was `said`, and else from nowhere."""

    value: Any
    said: bool = False
    rivals: tuple[Source, ...] = ()  # These results hold the value too, or mention it.


@frozen
class Joined:
    """A text with values in it."""

    pieces: tuple[str | Reused | Given, ...]


# A list or an object is taken apart only if something in it is Reused.
Flow = Reused | Given | Joined | list["Flow"] | dict[str, "Flow"]


def origins(run: OrchestrationState) -> dict[int, dict[str, Flow]]:
    """By each call's index, the flow of each argument. Steps are the calls of a nested run."""
    known, flows, askers = _Known(run), dict[int, dict[str, Flow]](), _askers(run)
    ended = 0
    for message in run.messages:
        if result := message.result:
            ended += 1
            known.add_result(result)
        elif message.role == "user":
            known.add_words(message.text)
        else:
            for index, call in enumerate(message.calls, ended):
                origin, references = askers.get(call.id, ("model", False))
                asked = call.arguments if isinstance(call.arguments, dict) else {}
                flows[index] = {
                    name: known.flow(asked[name], name, index, references=True)
                    if references and any(references_in(asked.get(name)))
                    else Given(value)  # The workflow held the value before any result did.
                    if origin == "phase"
                    else known.flow(value, name, index)
                    for name, value in (_as_run(run, index) or asked).items()
                }
    return flows


def reused_in(flow: Flow) -> Iterator[Reused]:
    """All that a flow, or a call's dict of flows, has from earlier results."""
    match flow:
        case Reused():
            yield flow
        case Joined(pieces):
            yield from (piece for piece in pieces if isinstance(piece, Reused))
        case dict() | list():
            for item in flow.values() if isinstance(flow, dict) else flow:
                yield from reused_in(item)


def last_key(path: Path) -> str:
    return next((step for step in reversed(path) if isinstance(step, str)), "")


def words_of(name: str) -> list[str]:
    """The parts of a name in snake case, camel case or any other."""
    spaced = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})", " ", name)
    return re.findall(r"[^\W_]+", spaced.lower())


def _askers(run: OrchestrationState) -> dict[str, tuple[ev.Decider, bool]]:
    """By each call's id, who asked for it and whether `$[n]` in it was a reference."""
    askers, literal = dict[str, tuple[ev.Decider, bool]](), set[str]()
    for event in run.events:
        if event.within != run.events[0].within:
            continue
        if isinstance(event, ev.Configured):
            literal = {spec.name for spec in event.specs if not spec.references}
        elif isinstance(event, ev.Replied) and not event.discarded:
            askers |= {call.id: ("model", call.name not in literal) for call in event.reply.calls}
        elif isinstance(event, ev.Issued):
            by: ev.Decider = "model" if event.by == "guided" else event.by
            resolves = by in ("model", "phase")
            askers |= {call.id: (by, resolves and call.name not in literal) for call in event.calls}
    return askers


def _as_run(run: OrchestrationState, index: int) -> dict[str, Any] | None:
    if open := open_call(run, index):
        return open.arguments
    history = run.execution_history
    return history[index].arguments if index < len(history) else None


class _Known:
    """All that whoever asks for the next call has seen."""

    def __init__(self, run: OrchestrationState) -> None:
        self._run = run
        self._words = " "  # These are the user's words, as tokens between spaces.
        self._numbers: set[str] = set()  # These are the numbers among those words.
        self._passed: dict[str, Given] = {}  # The user said these, and a call was given them.
        self._places: dict[Any, deque[Source]] = defaultdict(lambda: deque(maxlen=_PLACES))
        self._mentions: dict[str, Source] = {}  # These codes occur in a result's texts or keys.
        self._echoes: set[tuple[int, Any]] = set()  # Each is a call and a value that it was given.
        self._shapes: dict[Any, int] = {}

    def add_words(self, text: str) -> None:
        tokens = _TOKEN.findall(text.casefold())
        self._words += " ".join(tokens) + " \n "
        numbers = [token.replace(",", "") for token in tokens if _NUMBER.fullmatch(token)]
        self._numbers |= {self._key(float(number)) for number in numbers}

    def add_result(self, entry: Result) -> None:
        if not entry.success:
            return
        found: list[tuple[Any, Path, Any]] = []
        self._key(entry.result, (), found)
        counts = Counter[Any]()
        for key, path, value in found:
            counts[key] += 1
            if counts[key] <= _PLACES_IN_A_RESULT:
                self._places[key].append(Source(entry.index, path))
                text = " ".join(value) if isinstance(value, dict) else value
                for token in _TOKEN.findall(text if isinstance(text, str) else ""):
                    if len(token) > 1 and not token.isalpha():
                        self._mentions[token] = Source(entry.index, path)
        self._echoes |= {(entry.index, self._key(value)) for value in entry.arguments.values()}

    def flow(self, value: Any, name: str, index: int, *, references: bool = False) -> Flow:
        refers = references and any(references_in(value))
        if references and isinstance(value, str) and REFERENCE.search(value):
            return self._referring(value, name, index)
        whole = Given(value) if refers else self._whole(value, name)
        if isinstance(whole, Reused):
            return whole
        parts: Flow
        if isinstance(value, dict):
            parts = {k: self.flow(v, k, index, references=references) for k, v in value.items()}
        elif isinstance(value, list):
            parts = [self.flow(item, name, index, references=references) for item in value]
        elif isinstance(value, str) and not whole.said:
            parts = Joined(tuple(self._pieces(value, name)))
        else:
            return whole
        return parts if any(reused_in(parts)) else whole

    def _whole(self, value: Any, name: str) -> Reused | Given:
        """The user's word outranks a result: one who names an item of a list means that item."""
        if value is None or value in ("", [], {}):
            return Given(value)
        key = self._key(value)
        places = sorted(self._places.get(key, ()), key=lambda p: self._rank(p, name, key))
        if self._said(value):
            given = Given(value, True, tuple(places))
            if not isinstance(value, dict | list):
                self._passed[key] = given
            if not (places and isinstance(value, dict | list)):
                return given
        if isinstance(value, bool):  # A boolean matches by chance half of the time.
            places = [p for p in places if p.path and words_of(str(p.path[-1])) == words_of(name)]
        likely = places
        if isinstance(key, str) and len(key) == 1:  # One digit matches nearly as often.
            likely = [p for p in places if not p.path or _shared(name, last_key(p.path))]
        if likely:
            return Reused(likely[0], True, tuple([p for p in places if p is not likely[0]]))
        mention = self._mentions.get(key)
        return Given(value, False, tuple(places or ([mention] if mention else [])))

    def _rank(self, place: Source, name: str, key: Any) -> tuple[int, ...]:
        """The most alike in name, then one that is not its own call's argument, then the latest."""
        tool = self._run.execution_history[place.index].tool
        around = " ".join([tool, *map(str, place.path)])
        echo = (place.index, key) in self._echoes
        return -_shared(name, around), -_shared(name, last_key(place.path)), echo, -place.index

    def _said(self, value: Any) -> bool:
        if isinstance(value, dict | list):
            return any(map(self._said, value.values() if isinstance(value, dict) else value))
        if value is None or isinstance(value, bool):
            return False
        tokens = " ".join(_TOKEN.findall(as_text(value).casefold()))
        return bool(tokens) and (f" {tokens} " in self._words or self._key(value) in self._numbers)

    def _referring(self, text: str, name: str, index: int) -> Flow:
        pieces: list[str | Reused | Given] = []
        position = 0
        for match in REFERENCE.finditer(text):
            pieces += self._pieces(text[position : match.start()], name)
            position = match.end()
            if match["escape"] or not 0 <= int(match["index"]) < index:
                pieces.append(match[0][bool(match["escape"]) :])
            elif match[0] == text:
                return Reused(self._referred(int(match["index"]), match["path"]))
            else:
                pieces.append(Reused(self._referred(int(match["index"]), match["path"])))
        joined = Joined((*pieces, *self._pieces(text[position:], name)))
        unescaped = REFERENCE.sub(lambda match: match[0][bool(match["escape"]) :], text)
        return joined if any(reused_in(joined)) else Given(unescaped)

    def _referred(self, index: int, written: str) -> Source:
        entry = entry_of(self._run, index)
        value, path = entry.result if entry else None, list[str | int](steps(written))
        if path[:1] == ["result"] and not (isinstance(value, dict) and "result" in value):
            del path[0]
        for at, step in enumerate(map(str, path)):
            if isinstance(value, dict):
                value = value.get(step)
            elif re.fullmatch(r"-?[0-9]{1,18}", step):
                path[at] = position = int(step)
                there = isinstance(value, list) and -len(value) <= position < len(value)
                value = value[position] if there and value else None
        return Source(index, tuple(path))

    def _pieces(self, text: str, name: str) -> Iterator[str | Reused | Given]:
        """A text, cut around the longest known values that stand in it as whole tokens."""
        spans = [match.span() for match in _TOKEN.finditer(text)]
        position = 0
        for at, (start, _) in enumerate(spans):
            for _, end in reversed(spans[at : at + _LONGEST_PHRASE] if start >= position else ()):
                phrase = text[start:end]
                if phrase not in self._places and phrase not in self._passed:
                    continue
                if len(phrase) < (2 if phrase.isdigit() else 3):
                    continue
                piece = self._passed.get(phrase) or self._whole(phrase, name)
                yield from filter(None, [text[position:start], piece])
                position = end
                break
        yield from filter(None, [text[position:]])

    def _key(self, value: Any, path: Path = (), found: list[Any] | None = None) -> Any:
        """Equal for 7, 7.0 and "7". Every part of the value is added to `found`."""
        key: Any
        if isinstance(value, dict | list):
            items = value.items() if isinstance(value, dict) else enumerate(value)
            shape = frozenset([(at, self._key(item, (*path, at), found)) for at, item in items])
            key = self._shapes.setdefault(shape, len(self._shapes))
        elif value is None or isinstance(value, bool):
            key = (value,)
        else:
            key = as_text(int(value) if isinstance(value, float) and value.is_integer() else value)
        if found is not None:
            found.append((key, path, value))
        return key


def _shared(name: str, other: str) -> int:
    return len({*words_of(name)} & {*words_of(other)})
