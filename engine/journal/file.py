"""A journal in a JSON Lines file."""

import codecs
import copy
import errno
import json
import os
import stat
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import count, islice
from pathlib import Path
from typing import Any, BinaryIO, Self

from toolstate.engine.journal.codec import FORMAT
from toolstate.engine.journal.locks import try_lock, unlock
from toolstate.engine.journal.protocol import Ending, Seekable, in_use
from toolstate.states.errors import JournalError
from toolstate.states.values import encode

MAX_LINE = 256_000_000  # bytes
_OPENING = encode({"format": FORMAT})[:-1]
# Without O_NONBLOCK, opening a named pipe would hang before it could be refused.
_FLAGS = getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_BINARY", 0)


class FileJournal(Seekable):
    """It serves one reader, or one writer who reads before appending. It may raise OSError."""

    def __init__(self, path: str | os.PathLike[str], *, create: bool = False) -> None:
        self.path = Path(path).absolute()  # A tool may change the working directory.
        self._create = create
        # While the lock is held, these are its descriptor and the identity of the file behind it.
        self._locked: int | None = None
        self._opened: os.stat_result | None = None
        # These are what the file held when it was last read or written, and its stamp at that time.
        self._seen: Ending | None = None
        self._stamp: tuple[int, ...] | None = None
        self._size = 0
        self._end = 0  # The last whole record ends here. Any bytes after it are a torn line.
        self._lacks_newline = False
        self._folder_synced = False

    def __str__(self) -> str:
        return str(self.path)

    def reopened(self) -> Self:
        """A journal for the next writer, which need not read again what this one has seen."""
        twin = copy.copy(self)
        twin._create, twin._locked, twin._folder_synced = False, None, False
        return twin

    def ending(self) -> Ending | None:
        """None if anyone has touched the file since it was seen."""
        assert self._locked is not None
        return self._seen if self._stamp == _stamp(os.fstat(self._locked)) else None

    def read(self) -> list[dict[str, Any]]:
        records: list[dict[str, Any]] = []
        self._end, self._lacks_newline = 0, False
        with self._reader() as file:
            self._stamp = _stamp(os.fstat(file.fileno()))
            for number, line in self._lines(file):
                try:
                    records.append(json.loads(line.decode()))
                except (ValueError, RecursionError) as error:
                    if _is_torn(line, error, first=not records):
                        break
                    raise self._damaged(number, line, error, first=not records) from None
                self._end, self._lacks_newline = file.tell(), not line.endswith(b"\n")
            self._size = file.tell()
        self._seen = Ending(records[0], records[-1], len(records)) if records else None
        return records

    def line_of(self, position: int) -> int:
        """The line that holds a record, blank lines counted."""
        with self._reader() as file:
            return next(islice(self._lines(file), position, None), (position + 1,))[0]

    def append(self, records: Sequence[dict[str, Any]], expected: int, *, durable: bool) -> None:
        fd = self._locked
        assert fd is not None
        status = self._status(self._size)
        if expected != (self._seen.length if self._seen else 0):
            raise self._changed()
        lines = [encode(record) + b"\n" for record in records]
        if max(map(len, lines), default=0) > MAX_LINE:
            raise JournalError(f"{self}: an event is larger than {MAX_LINE // 1_000_000} MB")
        data = b"".join([b"\n", *lines] if self._lacks_newline else lines)
        try:
            if not expected and status.st_mode & 0o077:  # Someone else made the empty file.
                with suppress(OSError):
                    os.chmod(self.path, 0o600)
            if self._size > self._end:
                os.ftruncate(fd, self._end)
            written = 0
            while written < len(data):
                written += os.write(fd, data[written:])
            if durable:
                self._sync(fd)
        except OSError:
            # If the bytes cannot be taken back, the next reader drops them as a torn line.
            with suppress(OSError):
                os.ftruncate(fd, self._end)
                self._size = self._end
            raise
        # A copy that took the file's place during the write may lack these records.
        after = self._status(self._end + len(data))
        self._stamp = _stamp(after) if self._stamp == _stamp(status) else None
        self._size = self._end = after.st_size
        self._lacks_newline = False
        header = self._seen.header if self._seen else records[0]
        self._seen = Ending(header, records[-1], expected + len(records))

    @contextmanager
    def lock(self) -> Iterator[None]:
        fd = self._open(os.O_RDWR | os.O_APPEND | (os.O_CREAT if self._create else 0))
        with open(fd, "r+b", buffering=0):
            if not try_lock(fd):
                raise in_use(self)
            self._locked, self._opened = fd, os.fstat(fd)
            try:
                yield
            finally:
                self._locked = None
                unlock(fd)

    def _status(self, size: int) -> os.stat_result:
        """The open file's status, provided that it has this size and is still at its path."""
        assert self._opened is not None
        try:
            status = os.stat(self.path)
        except (FileNotFoundError, NotADirectoryError):
            raise self._changed() from None
        if status.st_size != size or not os.path.samestat(status, self._opened):
            raise self._changed()
        return status

    def _changed(self) -> JournalError:
        return JournalError(
            f"{self} was changed, replaced or removed while this run was writing to it: "
            "resume from the file that holds the most of the run"
        )

    def _open(self, flags: int) -> int:
        fd = os.open(self.path, flags | _FLAGS, 0o600)
        if not stat.S_ISREG(os.fstat(fd).st_mode):
            os.close(fd)
            raise OSError(errno.EINVAL, "Not a regular file")
        return fd

    def _reader(self) -> BinaryIO:
        if self._locked is None:
            return open(self._open(os.O_RDONLY), "rb")
        os.lseek(self._locked, 0, os.SEEK_SET)
        return open(self._locked, "rb", closefd=False)

    def _lines(self, file: BinaryIO) -> Iterator[tuple[int, bytes]]:
        for number in count(1):
            if not (line := file.readline(MAX_LINE + 1)):
                return
            if len(line) > MAX_LINE:
                raise JournalError(f"{self}, line {number}: over {MAX_LINE // 1_000_000} MB long")
            if (line := line.removeprefix(codecs.BOM_UTF8)) and not line.isspace():
                yield number, line

    def _damaged(self, number: int, line: bytes, error: Exception, *, first: bool) -> JournalError:
        cause = "it is not one JSON object"
        if isinstance(error, UnicodeDecodeError):
            cause = "it is not UTF-8"
        elif isinstance(error, RecursionError):
            cause = "it is nested too deeply"
        elif b"}\r{" in line:
            cause = "its lines end in CR alone, and must end in LF or CRLF"
        if first and not line.startswith(_OPENING):
            return JournalError(f"{self} is not a toolstate journal: line {number}: {cause}")
        return JournalError(f"{self}, line {number} is damaged: {cause}")

    def _sync(self, fd: int) -> None:
        _flush(fd)
        # A new file survives a loss of power only once its folder's entry does.
        if not self._folder_synced and os.name == "posix":
            folder = os.open(self.path.resolve().parent, os.O_RDONLY)
            try:
                _flush(folder)
            finally:
                os.close(folder)
            self._folder_synced = True


def _flush(fd: int) -> None:
    """On macOS, fsync leaves the data in the drive's own cache, which a loss of power empties."""
    if sys.platform == "darwin":
        import fcntl

        try:
            fcntl.fcntl(fd, fcntl.F_FULLFSYNC)
            return
        except OSError as error:
            # A network file system may lack that call. Any other error is a failed write.
            if error.errno not in (errno.ENOTSUP, errno.ENOTTY, errno.EINVAL):
                raise
    os.fsync(fd)


def _stamp(status: os.stat_result) -> tuple[int, ...]:
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _is_torn(line: bytes, error: Exception, *, first: bool) -> bool:
    """Whether a write that was cut short explains a line that is not JSON."""
    if line.endswith(b"\n") or getattr(error, "msg", "") == "Extra data":
        return False
    return not first or line.startswith(_OPENING) or _OPENING.startswith(line)
