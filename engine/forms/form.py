"""`Form`: a phase that gets the arguments of one tool from a person."""

from collections.abc import Callable, Mapping
from typing import Any

from attrs import evolve

from toolstate.engine.forms.wording import Wording
from toolstate.engine.models.protocol import Model
from toolstate.engine.phases import Phase
from toolstate.engine.reader.slots import slots_of
from toolstate.states.errors import BadArguments, UsageError, expect
from toolstate.states.forms import Fill
from toolstate.states.values import brief, dumps, to_data
from toolstate.states.workflow import PhaseSpec
from toolstate.tools.registry import ToolRegistry
from toolstate.tools.rules import check_takes
from toolstate.tools.schema.check import Checker
from toolstate.tools.signature import CallContext
from toolstate.tools.tool import is_async


class Form(Phase):
    """A phase that collects the arguments of `tool` over many turns, shows them, and calls it.

    `bind` fills parameters from fields of the data, and the others are the form's fields. `ask`
    maps a field to its question. `confirm` is False to call without a yes, or a function from the
    values to the text to show. `texts` replaces anything else that the form says.
    """

    def __init__(
        self,
        tool: Callable[..., Any],
        *,
        name: str | None = None,
        bind: Mapping[str, str] | None = None,
        ask: Mapping[str, str] | None = None,
        confirm: bool | Callable[[dict[str, Any]], str] = True,
        model: Model | None = None,
        texts: Mapping[str, Any] | None = None,
    ) -> None:
        [self.tool] = ToolRegistry([tool])
        name = self.tool.name if name is None else name
        super().__init__(name, private=[self.tool], bind=bind, model=model)
        own, parameters = f"form {name}", self.tool.parameters
        expect(f"{own}: ask", ask, Mapping | None, "a dict from fields to questions")
        expect(f"{own}: texts", texts, Mapping | None, "a dict from names to texts")
        expect(f"{own}: confirm", confirm, bool | Callable, "True, False or a function")
        check_takes(f"{own}: confirm", confirm, "values")
        if is_async(confirm):
            raise UsageError(f"{own}: confirm takes a plain function, not an async one")
        self.confirm, self.ask, self._wording = confirm, dict(ask or {}), Wording(own, texts or {})
        self._slots = {n: slot for n, slot in slots_of(parameters).items() if n not in self.bind}
        for field, question in self.ask.items():
            self._check_field(f"{own}: ask", field)
            expect(f"{own}: ask[{field!r}]", question, str, "text")
        self._required = [n for n in self._slots if n in parameters.get("required", ())]
        self._defaults = {n: s.default for n, s in self._slots.items() if s.default is not None}
        first_paragraph = " ".join(self.tool.description.split("\n\n")[0].split()).rstrip(".")
        self._job = first_paragraph or name.replace("_", " ").capitalize()
        # This checks one field at a time, and the call itself is held to the whole schema.
        kept = {k: v for k, v in parameters.items() if k in ("properties", "$defs", "definitions")}
        self._checker = Checker(kept)

    @property
    def _spec(self) -> PhaseSpec:
        return evolve(super()._spec, form=self.tool.name)

    def _checked(self, name: str, value: Any) -> Any:
        """The value as the tool will get it. Raises BadArguments if the tool would refuse it."""
        try:
            mended = self._checker.check({name: value})
            self.tool._signature.bind(to_data(mended), CallContext)
        except BadArguments as error:
            raise BadArguments(str(error).removeprefix(f"{name}: ")) from None
        return mended.get(name)

    def _check_fill(self, fill: Fill) -> None:
        """An unknown field or a wrong type is the program's mistake, and not the user's."""
        for name, value in fill.values.items():
            self._check_field("Fill", name)
            if value is None:
                continue
            try:
                self._checked(name, value)
            except BadArguments as error:
                if not self._slots[name].has_type_of(value):
                    shown = f"{brief(name)}={brief(dumps(value))}"
                    raise UsageError(f"Fill: {shown} does not fit {self.name}: {error}") from None

    def _check_field(self, where: str, name: str) -> None:
        if name not in self._slots:
            why = "is bound to the data" if name in self.bind else f"is no field of {self.name}"
            fields = ", ".join(self._slots) or "none"
            raise UsageError(f"{where}: {brief(str(name))} {why}; the fields are: {fields}")
