"""What a form does with a message. It records nothing, and does no I/O but through `ask`."""

from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from typing import Any

from attrs import evolve, frozen

from toolstate.engine.forms import acts
from toolstate.engine.forms.form import Form
from toolstate.engine.forms.menu import other_job
from toolstate.engine.reader.question import Ask, choose
from toolstate.engine.reader.reader import (
    MAX_MESSAGE,
    find,
    is_code,
    length,
    mentions,
    overlooked,
)
from toolstate.engine.reader.slots import Slot
from toolstate.engine.reader.values import Converter, Reading
from toolstate.states.errors import BadArguments, BadRule
from toolstate.states.forms import Fill, FormState, bound_digest
from toolstate.states.progress import digest
from toolstate.states.values import brief, dumps, to_data
from toolstate.tools.failures import words_of

_CONFIRMING = "all correct"  # This is how the reader's examples put the question of a showing.
_TOO_FEW = 2  # So many words can name no job.
_RECENT = 300  # A second look covers this many characters of what the user has said.


@frozen
class Switch:
    """The user wants the job of the phase `dest`."""

    dest: str


@frozen
class Leave:
    """The user has given up."""


@frozen(kw_only=True)
class Setting:
    """What the run around a form tells it."""

    bound: Mapping[str, Any]  # The workflow's data gives these arguments.
    jobs: Mapping[str, str]  # This describes the form, and each phase that it may move to.
    now: datetime
    salt: float  # This stays the same while the run stays in the form.
    messages: int  # The run has this many messages.
    next_aside: int
    ask: Ask
    look_up: Callable[[Slot, str], Any]  # It gives the id that some words describe, or None.


class Dialogue:
    """One decision of a form. The state that it returns says what to say, or else to call."""

    def __init__(self, form: Form, state: FormState | None, setting: Setting) -> None:
        self.form, self.setting, self.ask = form, setting, setting.ask
        self.entering, self.state = state is None, state or FormState(form.tool.name)
        self.wording, self.values = form._wording, dict(self.state.values)
        self.refusals: dict[str, str] = {}  # This says why a field's new value was not taken.
        self.unreadable: dict[str, str] = {}

    def respond(
        self, earlier: Sequence[str], unread: Sequence[str | Fill], *, may_agree: bool
    ) -> FormState | Switch | Leave:
        """`earlier` holds the messages about this job that came before the unread ones."""
        *others, last = unread or [Fill()]
        if isinstance(last, str) and len(last) > MAX_MESSAGE:
            too_long = self.wording.say("too_long", limit=MAX_MESSAGE)
            for message in others:
                self._take(message)
            return self.prompt(too_long)
        texts = [each for each in (*earlier, *unread) if isinstance(each, str)]
        may_switch = isinstance(last, str) and not self.entering and not self._only_answers(last)
        if may_switch and (dest := self._other_job(texts)):
            return Switch(dest)
        for message in others:
            self._take(message)
        may_agree = may_agree and not self._changes()
        quotes = self._take(last)
        if isinstance(last, Fill):
            agrees = last.agree is True or last.agree == self.state.confirming
            return self._next(agreed=agrees and may_agree, unasked=not self.form.confirm)
        if self.state.confirming and not others:
            return self._after_showing(last, quotes, may_agree)
        self._look_again(texts)
        return self._while_collecting(last, quotes)

    def prompt(self, lead: str) -> FormState:
        """Say `lead`, and then the next question or the summary."""
        return self._next(lead)

    def _only_answers(self, message: str) -> bool:
        """Whether too few words are left over to name another job."""
        found, slots = self._find(message), self.form._slots
        quotes = [words for n in found if slots[n].kind != "boolean" for words in found[n]]
        if length(message) - sum(map(length, quotes)) > _TOO_FEW:
            return False
        return bool(quotes or (self.state.confirming and acts.reply(self.ask, message) == "yes"))

    def _look_again(self, messages: list[str]) -> None:
        """A small model passes over "for two" among other values, but finds it if asked alone."""
        missing = [name for name in self.form._required if name not in self.values]
        if len(missing) != 1 or self.refusals or not self.form.confirm:
            return
        slot = self.form._slots[missing[0]]
        text = " ".join(messages[-1:] if missing == self.state.missing else messages)[-_RECENT:]
        if slot.kind not in ("integer", "number", "choice", "date") or slot.many or slot.id_of:
            return
        if words := overlooked(self.ask, self.form._job, slot, text):
            converter = Converter(self.ask, self.form._job, text, self.setting.now)
            self._set(slot.name, converter.read(slot, [words]).value)
            self.refusals.clear()  # The user may have been told of this value already.

    def _while_collecting(self, message: str, quotes: dict[str, str]) -> FormState | Leave:
        # Any words can pass for a text or a choice, so they replace no value or default unchecked.
        had, slots = self.form._defaults | self.state.values, self.form._slots
        loose = [n for n in self._changes() if n in had and n in quotes and n in self.values]
        loose = [n for n in loose if slots[n].kind in ("text", "choice")]
        loose = [
            n for n in loose if not slots[n].choices or not mentions(quotes[n], str(self.values[n]))
        ]
        self._doubt(loose, message, quotes)
        act, news = "orders", self.entering or bool(self._changes())
        # A question that gives a value, as "Can it be Friday?" does, is none on the side.
        given = [words for name, words in quotes.items() if name not in self.unreadable]
        bare = [q for q in acts.QUESTION.findall(message) if not any(w in q for w in given)]
        if bare or not news:
            act = acts.aside(self.ask, message)
        for name in self.unreadable if act == "asks" and self.form.confirm else ():
            if any(quotes.get(name, "?") in each for each in bare):
                self.refusals.pop(name, None)  # The words were part of the question, and no value.
        if act == "cancels" and not news and acts.gives_up(self.ask, message):
            return Leave()
        return self._next(unasked=news and not self.form.confirm, aside=act == "asks", recap=True)

    def _after_showing(
        self, message: str, quotes: dict[str, str], may_agree: bool
    ) -> FormState | Switch | Leave:
        act = acts.reply(self.ask, message)
        # Earlier messages can hold a small model to the wrong job, so an objection that changes
        # nothing in this form is also read alone.
        if act == "change" and not self._changes() and (dest := self._other_job([message])):
            return Switch(dest)
        if act == "yes":
            self.refusals |= self.unreadable  # Even a change that cannot be read is no yes.
        # The words of "Yes. Is it 2 stops?" can look like a value, so each change is checked.
        if act in ("yes", "undecided"):
            self._doubt(self._changes(), message, quotes)
        if act == "change" and not self._changes():
            self._withdraw(message)
        aside = bool(acts.QUESTION.search(message))
        is_plain = act in ("yes", "undecided")
        if (aside and (self._changes() or not is_plain)) or (act == "undecided" and not aside):
            aside = acts.aside(self.ask, message) == "asks"
        if act == "cancel" and not self._changes() and acts.gives_up(self.ask, message):
            return Leave()
        # An objection withdraws the showing. A message that repeats its values or asks does not.
        repeats = quotes.keys() - self.unreadable.keys()
        if act == "change" and not (self._changes() or repeats or aside):
            return self._state(self.values, _joined(self._recap(), self.wording.say("change")))
        unasked = bool(self._changes()) and not self.form.confirm
        agreed = act == "yes" and may_agree
        return self._next(agreed=agreed, unasked=unasked, aside=aside, recap=True)

    def _other_job(self, messages: Sequence[str]) -> str | None:
        return other_job(self.ask, self.setting.jobs, self.form.name, messages)

    def _take(self, message: str | Fill) -> dict[str, str]:
        """Take the values that a message gives, and return the words that gave each."""
        if isinstance(message, Fill):
            for name, value in message.values.items():
                if name in self.form._slots:  # The run may have moved since the Fill was checked.
                    self._set(name, value)
            return {}
        if len(message) > MAX_MESSAGE:
            return {}
        slots, asked = self.form._slots, self.state.asked
        found = self._find(message)
        converter = Converter(self.ask, self.form._job, message, self.setting.now)
        quotes = {name: ", ".join(each) for name, each in found.items()}
        for name, words in quotes.items():
            reading = self._described(slots[name], words)
            reading = reading or converter.read(slots[name], found[name], self.values.get(name))
            parts = {"label": self.wording.label(name), "words": brief(words)}
            if reading.value is None:
                self.unreadable[name] = self.wording.say("unreadable", **parts)
                # A field that was not asked for was more likely found by mistake than given badly,
                # and the showing will tell.
                if not self.form.confirm:
                    self._refuse(name, self.unreadable[name])
                elif name == asked and slots[name].kind != "boolean":
                    self.refusals[name] = self.unreadable[name]
            elif not reading.certain and not self.form.confirm:
                self._refuse(name, self.wording.say("ambiguous", **parts))
            else:
                self._set(name, reading.value)
        return quotes

    def _described(self, slot: Slot, words: str) -> Reading | None:
        """The id that some words describe. None means that they may be the id itself."""
        if not slot.id_of or slot.many or is_code(words):
            return None
        # The user has not seen an id that was looked up, so only a showing can settle it.
        found = self.setting.look_up(slot, words) if self.form.confirm else None
        return None if found is None and " " not in words else Reading(found)

    def _find(self, message: str) -> dict[str, list[str]]:
        slots, asked = self.form._slots, self.state.asked
        put = _CONFIRMING if self.state.confirming else asked
        found = find(self.ask, self.form._job, list(slots.values()), message, put)
        # A bare yes or no answers only what was asked, and not even that in "No, make it three".
        corrects = any(name in self.values for name in found if name != asked)
        for name in [name for name, slot in slots.items() if slot.kind == "boolean"]:
            others = " ".join([self.form._job, *(s.line for s in slots.values() if s.name != name)])
            told = message if name in self.state.missing else acts.QUESTION.sub("", message)
            if mentions(told, self._topic(name), but=others) or (name == asked and not found):
                found.setdefault(name, [message])
            elif (
                name in found
                and (corrects or name != asked)
                and self._is_bare(found[name], message)
            ):
                del found[name]
        return found

    def _is_bare(self, quotes: list[str], message: str) -> bool:
        """Whether the words that gave a boolean are only a reply, which does not name the field."""
        words = quotes[-1]
        is_first_word = length(words) == 1 and message.lstrip().startswith(words)
        return is_first_word or acts.reply(self.ask, words) == "yes"

    def _topic(self, name: str) -> str:
        return f"{name.replace('_', ' ')} {self.wording.label(name)}"

    def _set(self, name: str, value: Any) -> None:
        self.refusals.pop(name, None)
        if value is None:
            self.values.pop(name, None)
            return
        try:
            value = self.form._checked(name, value)
        except BadArguments as error:
            shown = brief(self.wording.value(value, self.form._slots[name]))
            parts = {"label": self.wording.label(name), "reason": str(error).rstrip(".")}
            self._refuse(name, self.wording.say("refused", value=shown, **parts))
        else:
            self.values[name] = value

    def _refuse(self, name: str, reason: str) -> None:
        self.values.pop(name, None)
        self.refusals[name] = reason

    def _doubt(self, names: list[str], message: str, quotes: dict[str, str]) -> None:
        """Undo each of these changes that the model, asked about it alone, does not stand by."""
        # A boolean that the message names has been asked about alone already.
        for name in [name for name in names if not self._is_named(name, message)]:
            value = self.values.get(name)  # Of two texts that were found, this one was picked.
            words = value if isinstance(value, str) and value in quotes[name] else quotes[name]
            text = f'Customer: {message}\nChange {name} to "{words}"?'
            if choose(self.ask, "change", text, ["yes", "no"]) == "no":
                self.refusals.pop(name, None)
                self.values.pop(name, None)
                self.values |= {n: v for n, v in self.state.values.items() if n == name}

    def _is_named(self, name: str, message: str) -> bool:
        is_boolean = self.form._slots[name].kind == "boolean"
        return is_boolean and mentions(acts.QUESTION.sub("", message), self._topic(name))

    def _withdraw(self, message: str) -> None:
        """Let "leave the note out" put an optional field back to its default."""
        given = [n for n, value in self.values.items() if value != self.form._defaults.get(n)]
        if optional := [name for name in given if name not in self.form._required]:
            text = f"Fields: {', '.join(optional)}\nCustomer: {message}"
            name = choose(self.ask, "withdraw", text, [*optional, None])
            if name and mentions(message, f"{self._topic(name)} {self.values[name]}"):
                del self.values[name]

    def _changes(self) -> list[str]:
        before = self.state.values
        names = self.form._slots
        return [n for n in names if n in self.refusals or self.values.get(n) != before.get(n)]

    def _next(
        self,
        lead: str = "",
        *,
        agreed: bool = False,
        unasked: bool = False,
        aside: bool = False,
        recap: bool = False,
    ) -> FormState:
        """Ask for a missing value, show the values, or call. If `unasked`, a call needs no yes."""
        form, before = self.form, self.state
        missing = [name for name in form._required if name not in self.values]
        if not form.confirm:
            # A default must not take the place of a refused value unseen, so the form asks for
            # that field in its turn, and shows the values if the user passes over it.
            lacking = [
                name for name in form._slots if name in before.missing and name not in self.values
            ]
            if missing or self.refusals or lacking != [before.asked]:
                missing += lacking
            unasked = unasked and not lacking
        if missing := list(dict.fromkeys([*self.refusals, *missing])):
            asked = form.ask.get(missing[0]) or self.wording.question(form._slots[missing[0]])
            text = _joined(lead, self._recap() if recap else "", *self.refusals.values(), asked)
            return evolve(self._state(self.values, text, aside), missing=missing, asked=missing[0])
        state = self._state(form._defaults | self.values, None, aside)
        # The texts are compared, since Python holds True and 1 to be equal.
        same = dumps([state.values, state.bound]) == dumps([before.values, before.bound])
        showing = before.confirming if same else None
        if unasked or (agreed and showing):
            return state
        showing = showing or digest(self.setting.salt, form.name, state.read)[:12]
        return evolve(state, confirming=showing, says=_joined(lead, self._summary(state.values)))

    def _state(self, values: dict[str, Any], says: str | None, aside: bool = False) -> FormState:
        return FormState(
            self.form.tool.name,
            self._ordered(values),
            phase=self.form.name,
            bound=bound_digest(self.setting.salt, self.setting.bound),
            read=self.setting.messages,
            says=says,
            aside=self.setting.next_aside if aside else None,
        )

    def _summary(self, values: dict[str, Any]) -> str:
        if not callable(confirm := self.form.confirm):
            lines = self.wording.lines(values, self.form._slots)
            return self.wording.say("confirm", job=self.form._job, values=lines)
        name = f"the confirm of the form {self.form.name}"
        try:
            text = confirm(to_data({**values, **self.setting.bound}))
        except Exception as error:
            raise BadRule(f"{name} raised {type(error).__name__}: {words_of(error)}") from None
        if not isinstance(text, str) or not text.strip():
            raise BadRule(f"{name} returned {brief(repr(text))}, and not the text to show")
        return text

    def _recap(self) -> str:
        lines = self.wording.lines(self._ordered(self.values), self.form._slots)
        return self.wording.say("noted", values=lines) if lines else ""

    def _ordered(self, values: dict[str, Any]) -> dict[str, Any]:
        return {n: values[n] for n in self.form._slots if values.get(n) is not None}


def _joined(*texts: str) -> str:
    return "\n".join(text for text in texts if text)
