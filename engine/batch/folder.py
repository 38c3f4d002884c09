"""The folder that keeps one journal for each run of a batch."""

import hashlib
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from toolstate.states.errors import BadValue, JournalError, UsageError, expect
from toolstate.states.values import as_text, encode, to_data

Folder = str | os.PathLike[str]
TEMPORAL_MARK = "temporal-batch"  # a file in the folder of a batch that Temporal carries out

# Names that mean the same file everywhere: some file systems ignore case, and Windows has devices.
_PLAIN = re.compile(r"(?!(con|prn|aux|nul|com\d|lpt\d)$)[a-z0-9][a-z0-9_-]{0,79}")


def name_for(id: Any) -> str:
    """A name of its own for each id, which leads nowhere but into the folder."""
    try:
        text = as_text(to_data(id))
    except BadValue as error:
        raise UsageError(f"an id that names a journal cannot be {error}") from None
    if _PLAIN.fullmatch(text):
        return text
    readable = re.sub(r"[^A-Za-z0-9_-]+", "_", text[:60]).lstrip("-")
    return f"{readable or '_'}~{hashlib.sha256(encode(text)).hexdigest()[:12]}"


def journals_in(folder: Folder | None, ids: Iterable[Any]) -> dict[Any, Path]:
    """Makes the folder if need be."""
    if folder is None:
        return {}
    expect("journals", folder, str | os.PathLike, "the path of a folder")
    owners: dict[str, Any] = {}
    for id in ids:
        if (owner := owners.setdefault(name_for(id), id)) is not id:
            raise UsageError(f"the ids {owner!r} and {id!r} would share a journal: change one")
    root = Path(folder).absolute()  # a tool may change the working directory
    try:
        root.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise JournalError(f"cannot make the folder {folder}: {error.strerror}") from None
    return {id: root / f"{name}.jsonl" for name, id in owners.items()}


def check_not_on_temporal(journal: Path) -> None:
    """There a run has no journal until it is over, so a missing one may be well under way."""
    if (mark := journal.with_name(TEMPORAL_MARK)).exists() and not journal.exists():
        raise JournalError(
            f"{journal.stem} may be open on Temporal, and starting it here could repeat its "
            f"writes: finish the batch with Temporal.map, or delete {mark} if it never began"
        )
