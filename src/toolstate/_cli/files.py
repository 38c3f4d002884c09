"""Reading the text files that the command is given, and writing the files that it makes."""

import codecs
import os
from pathlib import Path

import click

from toolstate.diagrams.text import visible
from toolstate.engine.batch.folder import private
from toolstate.states.errors import UsageError

MAX_FILE = 256_000_000  # bytes
_ADVICE = "save it as UTF-8, or for a file of prompts name its encoding, as in --encoding cp1252"


def text_of(path: Path, encoding: str | None = None) -> str:
    """Every kind of line end becomes a newline. A byte order mark overrides `encoding`."""
    import webencodings

    with path.open("rb") as file:
        data = file.read(MAX_FILE + 1)
    if len(data) > MAX_FILE:
        raise UsageError(f"{path} is larger than {MAX_FILE // 1_000_000} MB: split it")
    if data.startswith((b"PK\x03\x04", b"%PDF-", b"{\\rtf")):
        raise UsageError(f"{path} is an Office, ZIP, PDF or RTF file: save it as plain text")
    name = encoding or "UTF-8"
    try:
        "a".encode(name)  # This refuses the codecs that are not for text, such as hex.
        assumed = webencodings.Encoding(name, codecs.lookup(name))
        text = webencodings.decode(data, assumed, errors="strict")[0]
    except LookupError:
        raise UsageError(f"there is no text encoding named {name}") from None
    except UnicodeError:
        raise UsageError(f"{path} is not {name} text: {_ADVICE}") from None
    if "\0" in text:
        raise UsageError(f"{path} holds NUL characters, so it is not {name} text: {_ADVICE}")
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def check_output(output: Path, source: Path | None, suffixes: list[str]) -> None:
    if source and output.exists() and output.samefile(source):
        raise UsageError(f"{output} is the input itself: choose another file for -o")
    if output.suffix.lower() not in suffixes:
        raise UsageError(f"cannot write {output}: its name must end in {', '.join(suffixes)}")


def claim_file(output: Path) -> None:
    """Make sure that `output` can be written, and that like a journal it is its owner's alone."""
    try:
        with open(output, "ab", opener=private):
            os.chmod(output, 0o600)
    except OSError as error:
        raise UsageError(f"cannot write {output}: {error.strerror}") from None


def write_file(output: Path, content: str | bytes) -> None:
    """If two jobs write at once, the file gets the whole content of one of them."""
    import portalocker

    claim_file(output)
    try:
        with output.open("r+b") as file:
            portalocker.lock(file, portalocker.LOCK_EX)
            file.truncate()
            file.write(content.encode() if isinstance(content, str) else content)
    except OSError as error:
        raise UsageError(f"cannot write {output}: {error.strerror}") from None
    click.echo(visible(f"Wrote {output}"), err=True)
