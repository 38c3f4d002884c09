"""A real server takes the reader's grammars. Its model is too small to be right."""

from attrs import evolve
from readers import TABLE

import toolstate as ts


def test_ollama_takes_the_grammar_of_each_question(desk, reader, ollama_host, ollama_model):
    engine = desk.engine(reader)
    quotes = {"day": "tomorrow", "at": "Half past seven", "people": "three"}
    said = reader.means(
        "Half past seven tomorrow, 'three' of us, dear señor", quotes, reply="change"
    )
    engine.resume(engine.run(ts.Fill(TABLE, form="book_table")), said)
    assert {"job", "find", "date", "time", "number", "reply"} <= set(reader.asked)

    options = {"temperature": 0, "num_predict": 1}
    with ts.Ollama(ollama_model, host=ollama_host, options=options) as model:
        for request in reader.requests:
            # The examples are left out, since they only cost time here.
            reply = model.send(evolve(request, messages=request.messages[-1:]))
            assert reply.text.startswith("{"), reply
