"""The turn of a form, or of a phase that leads into forms. Each pass gives one event.

A form records its whole decision in one `Filled`, and the passes after that carry it out. Its call
may move the run before a word is said, so the report of that call falls to whichever phase follows.
"""

from collections.abc import Generator, Sequence
from itertools import takewhile
from typing import Any

from attrs import evolve

from toolstate.engine.config import without
from toolstate.engine.core import form_history as history
from toolstate.engine.core.consulting import consult
from toolstate.engine.core.deciders import Ask, issued
from toolstate.engine.core.form_history import fill_of
from toolstate.engine.core.messages import aside
from toolstate.engine.core.moves import judge
from toolstate.engine.effects import Effect
from toolstate.engine.forms.dialogue import Dialogue, Leave, Setting, Switch
from toolstate.engine.forms.form import Form
from toolstate.engine.forms.menu import pick
from toolstate.engine.guided.errand import Due
from toolstate.engine.models.protocol import Delta
from toolstate.engine.reader.question import Unanswered, from_answers
from toolstate.engine.reader.slots import Slot
from toolstate.engine.routines.targets import has_a_run
from toolstate.states import events as ev
from toolstate.states.errors import BadRule, ModelError
from toolstate.states.forms import Fill, FormState
from toolstate.states.messages import Call, Message, Result
from toolstate.states.nesting import nested_runs
from toolstate.states.workflow import Cause

_SITUATION = (
    "Code is dealing with the user's request, so answer only the question in the message. "
    "If neither your tools nor your instructions give the answer, say that you do not know."
)


def form_turn(ask: Ask) -> Generator[Effect, Any, bool]:
    """Returns False, having done nothing, if the turn is the model's."""
    event: ev.Event | None
    try:
        event = _Turn(ask).event()
    except Unanswered as unanswered:
        if ask.config.model is None:
            raise ModelError("this engine has no model to read words: send a Fill") from None
        event = yield from consult(ask.frame, unanswered.question)
    except Due as due:
        event = issued(ask.frame, due.calls, "guided")
    except BadRule as error:
        event = ev.exhausted("bad_rule", str(error))
    if isinstance(event, ev.Said):
        yield Delta("text", event.text)
    if event:
        yield event
    return event is not None


def without_forms(ask: Ask) -> Ask:
    """The pick has already said that the user wants no form, so the model is offered none."""
    config = ask.config
    assert config.workflow is not None
    hidden = {name for name, each in config.choices.items() if each.dest in config.workflow._forms}
    specs = tuple([spec for spec in config.specs if spec.name not in hidden])
    return evolve(ask, config=evolve(config, specs=specs))


class _Turn:
    def __init__(self, ask: Ask) -> None:
        assert ask.config.workflow is not None
        self.frame, self.config, self.workflow = ask.frame, ask.config, ask.config.workflow
        self.run, self.now = ask.frame.run, ask.frame.progress
        self.form = self.workflow._forms.get(self.run.phase or "")
        self.choices = {each.dest: each.spec for each in self.config.choices.values()}
        said = (each for each in reversed(self.run.messages) if each.role == "user")
        self.message = next(said, Message("user", ""))
        self.ask = from_answers({each.key: each.answer for each in self.now.turn.consulted})
        self.ended = history.unreported(self.run)

    def event(self) -> ev.Event | None:
        state = self.now.stay.form
        if self.form and state and state.read == len(self.run.messages):
            return self._carry_out(self.form, state)
        if self.ended and self.ended[-1][1] is None:
            return self._say(self._form_of(self.ended[-1][0])._wording.say("left"))
        if self.form:
            return self._in_form(self.form, state)
        if self.now.turn.prompted and (event := self._at_a_menu()):
            return event
        return self._say() if self._reports() else None

    def _at_a_menu(self) -> ev.Event | None:
        fill, forms = fill_of(self.message), self.workflow._forms
        jobs = {name: about for name, about in self._jobs().items() if name in forms}
        messages = history.about_this_job(self.run, self.workflow, None)
        is_unused = bool(messages) and messages[-1] is self.message
        wording = self._form_of(self.ended[-1][0] if self.ended else FormState(""))._wording
        if fill and fill.form and is_unused:
            return self._choose(fill.form, wording.say("unavailable"))
        if fill and (jobs or self.config.model is None) and not self._reports():
            return self._say(wording.say("next"))
        if jobs and is_unused and (dest := pick(self.ask, jobs, _texts(messages))):
            return self._choose(dest, wording.say("unavailable"))
        return None

    def _in_form(self, form: Form, state: FormState | None) -> ev.Event:
        job = history.about_this_job(self.run, self.workflow, form)
        since = self.run.messages[state.read :] if state else []
        unread = unanswered = _unanswered(since) if state else job
        if fill_of(self.message):
            unread = [each for each in unread if fill_of(each)]  # No model is asked for a Fill.
        fill = fill_of(unread[-1]) if unread else None
        if fill and fill.form not in (None, form.name):
            return self._choose(fill.form or "", form._wording.say("unavailable"))

        results = [
            each.result for each in since if each.result and each.result.tool == form.tool.name
        ]
        if state and state.says is None and results:
            # The form has made its call, and no move has followed.
            state = FormState(form.tool.name) if results[0].success else state
            if not unread:
                return ev.Filled(self._after_its_call(form, state, results[0]))
        dialogue = Dialogue(form, state, self._setting(form))
        if state and not unread:  # Something other than a message has woken the run.
            return ev.Filled(dialogue.prompt(""))
        # A yes counts only if the showing was said, and this message alone has come since.
        was_shown = bool(since) and _is_an_answer(since[0]) and len(unanswered) == 1
        may_agree = was_shown and (bool(fill) or Fill() not in self.message.parts)
        earlier = _texts(job[: max(0, len(job) - len(unread))])
        match dialogue.respond(earlier, _parts(unread), may_agree=may_agree):
            case Switch(dest):
                return self._choose(dest, form._wording.say("unavailable"))
            case Leave():
                verdict = judge(self.frame, Cause("leave"))
                if isinstance(verdict, ev.Entered):
                    return verdict
                return ev.Entered(history.phase_before(self.run, self.workflow), "leave")
            case decided:
                return ev.Filled(decided)

    def _after_its_call(self, form: Form, state: FormState, result: Result) -> FormState:
        is_gate = history.is_gate(self.workflow, form)
        lead = form._wording.say("again") if is_gate and result.success else ""
        after = Dialogue(form, state, self._setting(form)).prompt(lead)
        if result.success and not is_gate:  # The report is all that there is to say.
            return evolve(after, says="", confirming=None, asked=None)
        return after

    def _carry_out(self, form: Form, state: FormState) -> ev.Event:
        if state.says is None:
            return issued(self.frame, [Call(form.tool.name, state.values)], "form")
        return self._say(state.says, state)

    def _say(self, text: str = "", state: FormState | None = None) -> ev.Said | ev.Started:
        """End the turn with any reports, the answer to a question on the side, and then `text`."""
        paragraphs = self._reports()
        states = [*[each for each, result in self.ended if result], *([state] if state else [])]
        if asking := next((each for each in states if each.aside), None):
            assert asking.aside is not None
            if self.now.aside_count < asking.aside and self._can_look_up():
                return aside(self.frame, Message("user", self.message.text), _SITUATION)
            answered = nested_runs(self.run).get(-asking.aside)
            sorry = self._form_of(asking)._wording.say("unanswered")
            paragraphs.append((answered and answered.final_result) or sorry)
        return ev.Said("\n\n".join(filter(None, [*paragraphs, text])), "form")

    def _can_look_up(self) -> bool:
        """With no tool to find an answer, a small model invents one."""
        return self.config.model is not None and bool(self.config.for_an_aside(has_a_run).specs)

    def _reports(self) -> list[str]:
        """A gate that has answered has nothing to report, and its result may be a secret."""
        reports = []
        for state, result in self.ended:
            form = self._form_of(state)
            if result and result.error_type == "Denied" and result.detail is None:
                # The error of a denial is worded for a model, so the user gets only its reason.
                reason = history.reason_for_denying(self.run, result)
                reports.append(form._wording.say("declined", reason=reason))
            elif result and not (result.success and history.is_gate(self.workflow, form)):
                reports.append(form._wording.report(result, state.values, form._slots))
        return reports

    def _choose(self, dest: str, refusal: str) -> ev.Event:
        if dest in self.choices:
            verdict = judge(self.frame, Cause("choose", self.choices[dest].name))
            if isinstance(verdict, ev.Entered):
                return verdict
        if self.form is None:
            return self._say(refusal)
        dialogue = Dialogue(self.form, self.now.stay.form, self._setting(self.form))
        return ev.Filled(dialogue.prompt(refusal))

    def _jobs(self) -> dict[str, str]:
        """They keep the workflow's order, so that each phase's question begins alike."""
        jobs = {dest: spec.description for dest, spec in self.choices.items()}
        if self.form:
            ways_in = (m.description for m in self.workflow._spec.moves if m.dest == self.form.name)
            jobs[self.form.name] = next(filter(None, ways_in), self.form._job)
        return {name: jobs[name] for name in self.workflow._phases if name in jobs}

    def _setting(self, form: Form) -> Setting:
        data = self.now.data or {}
        return Setting(
            bound={parameter: data.get(field) for parameter, field in form.bind.items()},
            jobs=self._jobs(),
            now=self.now.local(self.now.turn.began),
            salt=self.now.stay.began,
            messages=len(self.run.messages),
            next_aside=self.now.aside_count + 1,
            ask=self.ask,
            look_up=self._look_up,
        )

    def _look_up(self, slot: Slot, words: str) -> Any:
        """If the form has bound values, a read must take one of them or take nothing at all.
        Then "my last order" is this customer's, and no words can lead to another's."""
        from toolstate.engine.guided.deciding import looked_up

        reads, bound = self.config.for_an_aside(has_a_run), self.form.bind if self.form else {}
        taken = [(spec, spec.parameters.get("properties", {}).keys()) for spec in reads.specs]
        safe = [spec for spec, names in taken if not bound or not names or names & bound.keys()]
        specs = tuple([without(spec, bound) for spec in safe])
        return looked_up(self.run, evolve(reads, specs=specs), slot, words) if specs else None

    def _form_of(self, state: FormState) -> Form:
        """If the form has been renamed or removed since, another lends its wording."""
        forms = self.workflow._forms
        return forms.get(state.phase) or self.form or next(iter(forms.values()))


def _is_an_answer(message: Message) -> bool:
    return message.role == "assistant" and not message.calls


def _unanswered(messages: Sequence[Message]) -> list[Message]:
    latest = takewhile(lambda each: not _is_an_answer(each), reversed(messages))
    return [each for each in latest if each.role == "user"][::-1]


def _texts(messages: Sequence[Message]) -> list[str]:
    return [each.text for each in messages if each.text.strip()]


def _parts(messages: Sequence[Message]) -> list[str | Fill]:
    parts: list[str | Fill] = []
    for message in messages:
        fill = fill_of(message)
        if message.text.strip() or not fill:
            parts.append(message.text)
        if fill:
            parts.append(fill)
    return parts
