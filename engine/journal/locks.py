"""A lock on an open file, which dies with its process and never stops a reader.

Windows enforces a lock on the bytes that it covers, and lock libraries cover the first bytes. This
lock covers one byte far past the end of any journal.
"""

import os
import sys

if sys.platform == "win32":
    import msvcrt

    _FAR_BYTE = 2**40

    def try_lock(fd: int) -> bool:
        """Whether the lock was free, and is now taken."""
        os.lseek(fd, _FAR_BYTE, os.SEEK_SET)
        try:
            msvcrt.locking(fd, msvcrt.LK_NBLCK, 1)
        except PermissionError:
            return False
        return True

    def unlock(fd: int) -> None:
        os.lseek(fd, _FAR_BYTE, os.SEEK_SET)
        msvcrt.locking(fd, msvcrt.LK_UNLCK, 1)

else:
    import fcntl

    def try_lock(fd: int) -> bool:
        """Whether the lock was free, and is now taken."""
        try:
            fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True

    def unlock(fd: int) -> None:
        """Closing the file is not enough, since a process that a tool has forked shares it."""
        fcntl.flock(fd, fcntl.LOCK_UN)
