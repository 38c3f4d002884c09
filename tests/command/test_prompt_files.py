from datetime import date
from pathlib import Path

import openpyxl
import pytest

import toolstate as ts
from toolstate._cli.prompts import PromptFile

TWO = {"a": "Hi, Zoë", "b": "Bye"}


@pytest.mark.parametrize(
    ("name", "content", "prompts"),
    [
        ("p.txt", "\ufeffHi, Zoë \r\n\r\nBye".encode(), {"0": "Hi, Zoë", "1": "Bye"}),
        ("p.txt", "a\u2028b\rc\r".encode("utf-16"), {"0": "a\u2028b", "1": "c"}),
        ("p.csv", b'Prompt\nHi, you\n"a\n""b"""\n', {"0": "Hi, you", "1": 'a\n"b"'}),
        ("p.csv", "sep=;\nJuly;\n;\n ID ;Prompt;\na;Hi, Zoë;\n;;\nb;Bye\n".encode(), TWO),
        ("p.CSV", "prompt\tid\r\nHi, Zoë\ta\r\nprompt\tid\r\nBye\tb".encode("utf-16"), TWO),
        ("p.csv", ',id, prompt\n0,a, "Hi, Zoë"\n1,b,Bye\n'.encode(), TWO),
        ("p.jsonl", b'"Hi"\r\n\r\n{\n "Prompt": "Bye", "id": 7\n}', {"0": "Hi", "7": "Bye"}),
        ("p.csv", b"```csv\nprompt\nHi\n```\n", {"0": "Hi"}),
        ("p.json", b'["Hi", {"prompt": "Bye"}]', {"0": "Hi", "1": "Bye"}),
        ("p.json", b'{"prompts": ["Hi", "Bye"]}', {"0": "Hi", "1": "Bye"}),
        ("p.json", '{"a": "Hi, Zoë", "b": {"prompt": "Bye"}}'.encode(), TWO),
        ("p.json", b'{"id": "a", "prompt": "Hi"}', {"a": "Hi"}),
        ("p.txt", 'July\t\r\nid\tprompt\r\na\t"Hi, Zoë"\r\nb\tBye\r\n'.encode("utf-16"), TWO),
        ("p.txt", 'Prompt\r\n"Hi, Zoë"\r\n'.encode("utf-16"), {"0": "Hi, Zoë"}),
        ("p.txt", b"Hi\nPrompt\n", {"0": "Hi", "1": "Prompt"}),
        ("p.csv", b"prompt\nHi\nPrompt\n", {"0": "Hi", "1": "Prompt"}),
        ("p.tsv", b'id\tprompt\na\t"Hamlet" is by whom?\n', {"a": '"Hamlet" is by whom?'}),
        ("p.csv", 'id,prompt,sum\na,"Hi, Zoë",1\nb,Bye,2\nTotal,,3\n'.encode(), TWO),
    ],
)
def test_prompts_are_read_as_people_save_them(name, content, prompts):
    Path(name).write_bytes(content)
    assert PromptFile(Path(name)).read().prompts == prompts


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("p.txt", b"\n", "holds no prompts"),
        ("p.txt", b"Zo\xeb!", "--encoding"),
        ("p.csv", b"id,question\n1,Hi\n", "--column"),
        ("p.csv", b"id,prompt\n1,Hi, you\n", "line 2: it has too many cells"),
        ("p.csv", b'id,prompt\n1,"Hi\n2,Bye\n', "line 2: a quote"),
        ("p.csv", b'id,prompt\n1,"a\nb"\n1,Bye\n', "line 4: the id 1 is used twice"),
        ("p.csv", b"id,prompt\n1,\n", "line 2: the prompt is empty"),
        ("p.jsonl", b'"Hi"\n{"prompt": \n', "line 2: it is not JSON"),
        ("p.jsonl", b'{"text": "Hi"}', "line 1: it has no prompt"),
        ("p.jsonl", b"[" * 9999, "too deep"),
        ("p.jsonl", b'{"prompt": ["Hi", "Bye"]}\n"Hi"', "line 1: it has a list"),
        ("p.json", b'{"id": "a", "question": "Hi"}', "--column"),
        ("p.json", b'{"a": "Hi", "a": "Bye"}', "the key a is used twice"),
        ("p.txt", "id\tquestion\r\na\tHi\r\n".encode("utf-16"), "--column"),
        ("p.txt", "Hi".encode("utf-16-le"), "--encoding"),
        ("p.tsv", b'id\tprompt\na\t"Hi\nb\tBye\n', "line 2: a quote"),
        ("p.csv", b"id,prompt\n1,Hi\n2,\n3,Bye", "line 3: the prompt is empty"),
        ("p.yaml", b"- Hi\n", r"\.yaml files are not read"),
        ("p.rtf", rb"{\rtf1 Hi}", r"\.rtf files are not read"),
        ("p.txt", rb"{\rtf1 Hi}", "RTF"),
        ("p.csv", b"PK\x03\x04prompt", "Office"),
        ("p.xlsx", b"prompt\nHi", "cannot be read as a workbook"),
    ],
)
def test_a_file_that_would_be_misread_is_refused_with_its_cause(name, content, cause):
    Path(name).write_bytes(content)
    with pytest.raises(ts.ToolstateError, match=cause):
        PromptFile(Path(name)).read()


def read(name, content=None, **layout):
    if content is not None:
        Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return list(PromptFile(Path(name), **layout).read().prompts.values())


def test_a_list_under_a_named_key_is_a_list_of_prompts():
    content = '{"day": 1, "prompts": ["Book it", "Pay it"]}'
    assert read("p.json", content, column="prompts") == ["Book it", "Pay it"]


def test_a_named_encoding_is_used():
    assert read("p.txt", b"Zo\xeb", encoding="cp1252") == ["Zoë"]
    with pytest.raises(ts.ToolstateError, match="no text encoding"):
        read("p.txt", encoding="hex")


BOOK = "Book {invoice} for {Amount}"


def test_a_template_takes_cells_as_text_and_nothing_else():
    content = "Invoice;amount\n{amount};1,50\n"
    assert read("p.csv", content, template="{{{invoice}}} {amount}") == ["{{amount}} 1,50"]
    assert read("p.jsonl", '{"invoice": "A", "amount": 0}', template=BOOK) == ["Book A for 0"]
    for template, cause in [("{amount.__class__}", "no header row"), ("Book", "in braces")]:
        with pytest.raises(ts.ToolstateError, match=cause):
            read("p.csv", template=template)


@pytest.mark.parametrize(
    ("rows", "options", "outcome"),
    [
        ("A-1;1.000,50|A-2;2,00|Summe;1.002,50", {}, 2),
        ("A-1;$1,000.50|A-2;$2.00|;$1,002.50", {}, 2),
        ("A-1;10|A-2;20|A-3;30", {}, 3),
        ("Ada;1|Bob;1|Cy;1|Total;3", {}, "--totals"),
        ("Ada;1|Bob;1|Cy;1|Total;3", {"totals": True}, 3),
        ("Ada;1|Bob;1|Cy;1|Dee;3", {"totals": False}, 4),
        ("A-1;10|A-2;20|A-3;", {}, "line 4: its Amount is empty"),
    ],
)
def test_a_row_of_totals_is_never_booked_and_no_other_is_lost(rows, options, outcome):
    content = "invoice;amount\n" + rows.replace("|", "\n")
    if isinstance(outcome, int):
        assert len(read("p.csv", content, template=BOOK, **options)) == outcome
    else:
        with pytest.raises(ts.ToolstateError, match=outcome):
            read("p.csv", content, template=BOOK, **options)


def test_a_workbook_is_read_as_its_cells_are_shown():
    book = openpyxl.Workbook()
    book.active.append(["Notes"])
    sheet = book.create_sheet("July")
    for row in [["Invoices"], [], [None, "Invoice", "Amount", "Due", "VAT"]]:
        sheet.append(row)
    sheet.append([None, 42, 0.1 + 0.2, date(2026, 2, 1), 0.19])
    sheet["B4"].number_format, sheet["E4"].number_format = "00000", "0%"
    book.save("p.xlsx")
    assert read("p.xlsx", template=BOOK + " {due} {vat}") == ["Book 00042 for 0.3 2026-02-01 19%"]

    book.copy_worksheet(sheet)["C4"] = "#N/A"
    book.save("p.xlsx")
    assert read("p.xlsx", template=BOOK, sheet="July") == ["Book 00042 for 0.3"]
    for name, cause in [(None, "--sheet"), ("July Copy", "row 4: .* #N/A"), ("May", "no sheet")]:
        with pytest.raises(ts.ToolstateError, match=cause):
            read("p.xlsx", template=BOOK, sheet=name)
