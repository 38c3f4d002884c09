"""The folder that keeps one journal for each run of a batch."""

import hashlib
import json
import os
import re
from collections import defaultdict, deque
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

from toolstate.engine.journal.reading import load
from toolstate.engine.requests.prompt import Prompt, to_messages
from toolstate.states.errors import BadValue, JournalError, UsageError, expect
from toolstate.states.messages import Image, Message
from toolstate.states.values import as_text, encode, to_data

Folder = str | os.PathLike[str]
TEMPORAL_MARK = "temporal-batch"  # This file marks the folder of a batch that runs on Temporal.
_INDEX = "prompts.index"  # Each line has a journal's number and the fingerprint of its prompt.

# These names mean the same file everywhere. Some file systems ignore case, and Windows has devices.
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


def journals_in(
    folder: Folder | None, prompts: Mapping[Any, Prompt], unnamed: Collection[Any]
) -> dict[Any, Path]:
    """A journal is named after its id, or numbered if the id is in `unnamed`. Makes the folder."""
    if folder is None:
        return {}
    expect("journals", folder, str | os.PathLike, "the path of a folder")
    owners: dict[str, Any] = {}
    for id in prompts:
        if id not in unnamed and (owner := owners.setdefault(name_for(id), id)) is not id:
            raise UsageError(f"the ids {owner!r} and {id!r} would share a journal: change one")
    root = Path(folder).absolute()  # A tool may change the working directory.
    try:
        root.mkdir(parents=True, exist_ok=True)
        if unnamed:
            owners |= _numbered(root, {id: prompts[id] for id in unnamed}, taken=owners)
    except OSError as error:
        raise JournalError(f"cannot make the folder {folder}: {error.strerror}") from None
    return {id: root / f"{name}.jsonl" for name, id in owners.items()}


def _numbered(root: Path, prompts: Mapping[Any, Prompt], taken: Collection[str]) -> dict[str, Any]:
    """The id that owns each number. A prompt keeps the number that this folder first gave to its
    content, wherever it now stands in the list, and a new one gets the lowest that is free.

    Numbers are reserved in the index before any run starts, so jobs that overlap agree on them.
    """
    import portalocker

    with open(root / _INDEX, "a+", encoding="latin-1", opener=private) as index:
        portalocker.lock(index, portalocker.LOCK_EX)
        index.seek(0)
        listed = dict(re.findall(r"^(\d+) (\w{64})$", index.read(), re.MULTILINE))
        known = dict(listed)
        for path in root.glob("*.jsonl"):
            if path.stem.isdecimal() and path.stem not in known:
                with suppress(JournalError):  # The run that gets this number reports the damage.
                    known[path.stem] = fingerprint(load(path).events[0]["messages"])
        numbers = defaultdict[str, deque[str]](deque)  # A list may hold one prompt several times.
        for number in sorted(known.keys() - taken, key=int):
            numbers[known[number]].append(number)
        free = (n for n in map(str, count()) if n not in known and n not in taken)
        owners = {}
        for id, prompt in prompts.items():
            try:
                key = fingerprint(to_messages(prompt))
            except UsageError:  # The prompt's own run reports the fault.
                key = fingerprint(())
            number = numbers[key].popleft() if numbers[key] else next(free)
            owners[number], known[number] = id, key
        # A line begins with its newline, so that one torn by a crash spoils no other.
        index.writelines(f"\n{n} {key}" for n, key in known.items() if n not in listed)
    return owners


def fingerprint(messages: Iterable[Message]) -> str:
    """It is the same for equal prompts. Folders store it, so its recipe must not change."""
    facts = [
        [
            message.role,
            message.content,
            [[call.name, call.arguments] for call in message.calls],
            [part.data for part in message.parts if isinstance(part, Image)],
        ]
        for message in messages
    ]
    return hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()


def private(path: str, flags: int) -> int:
    """An `opener` for a file that, like a journal, only its owner may read."""
    return os.open(path, flags, 0o600)


def check_not_on_temporal(journal: Path) -> None:
    """A run on Temporal has no journal until it is over, so a missing one may be under way."""
    if (mark := journal.with_name(TEMPORAL_MARK)).exists() and not journal.exists():
        raise JournalError(
            f"{journal.stem} may be open on Temporal, and starting it here could repeat its "
            f"writes: finish the batch with Temporal.map, or delete {mark} if it never began"
        )
