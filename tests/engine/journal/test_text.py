import pytest
from scripting import echo, scripted

import toolstate as ts


@pytest.mark.parametrize("spacers", [0, 1, 2])
def test_text_reads_back_from_a_journal_as_it_was_written(spacers, journal):
    high, low = chr(0xD83D), chr(0xDE00)
    text = (
        high + "\u2060" * spacers + f"{low} {low}{high} \\{high}{high}{low}😀\x00\u2028\r\n{high}"
    )
    engine = scripted([ts.call("echo", {"value": {text: text}}), text, "."], [echo])
    run = engine.run(text, journal=journal)
    loaded = ts.load(journal)
    assert loaded.events == run.events
    assert (loaded.final_result, loaded.execution_history[0].result) == (text, {text: text})
    assert engine.resume(run, "More.").state == "done"
