from pathlib import Path

import toolstate as ts

RECORDING = Path(__file__).parents[2] / "examples/recorded/demo.jsonl"


def test_compile_prints_the_source_or_writes_it_to_a_new_file(toolstate, folder):
    source = ts.to_routine(RECORDING, name="where_is")
    assert toolstate("compile", RECORDING, "--name", "where_is").stdout == source
    toolstate("compile", RECORDING, "--name", "where_is", "-o", "where.py")
    assert (folder / "where.py").read_text() == source


def test_compile_overwrites_no_file(toolstate, folder):
    before = (folder / "shop.py").read_text()
    assert "shop.py exists" in toolstate("compile", RECORDING, "-o", "shop.py", status=2).stderr
    assert (folder / "shop.py").read_text() == before
