"""Guided mode with one technique taken out. This reaches into private modules on purpose."""

import functools
from unittest import mock

from contestants import toolstate


def _at_once(value):
    """A stand-in for a step that may question the model."""
    return value
    yield


def _patches():
    from toolstate.engine.guided import choosing, grounding, outcome, planner, spans, writes

    def every_tool(turn):
        return _at_once(list(turn.catalog.entries.values()))

    def model_words_it(turn, format):
        return turn.model.answer(f"Answer in a sentence: {turn.request.text}", format)

    return {
        "no-offer": [
            (choosing, "first_offer", every_tool),
            (writes, "confirmed", lambda *_: _at_once(True)),
        ],
        "no-spans": [(spans, "_spans", lambda *_: {})],
        "no-lookups": [(grounding, "_looked_up", lambda *_: _at_once(False))],
        "no-second-look": [
            (choosing, "further_offer", lambda _: []),
            (choosing, "second_guess", lambda _: []),
            (choosing, "trail", lambda _: []),
            (choosing, "overlooked", lambda _: ("", [])),
            (planner, "repair", lambda *_: _at_once(None)),
            (planner, "relink", lambda _: False),
        ],
        "no-account": [(outcome, "_account", model_words_it)],
    }


def _without(technique, *task):
    patches = [mock.patch.object(*each) for each in _patches()[technique]]
    for patch in patches:
        patch.start()
    try:
        return toolstate(*task, guided=True)
    finally:
        mock.patch.stopall()


ABLATIONS = {
    name: functools.partial(_without, name)
    for name in ("no-offer", "no-spans", "no-lookups", "no-second-look", "no-account")
}
