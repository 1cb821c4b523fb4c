"""File locks, which the kernel frees however their holder ends.

`filelock` reopens its file, and recreates its folder, on every attempt. The keeper outlives its
users by a moment, and would put files back into a data folder that is being deleted.
"""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

if sys.platform == "win32":
    from msvcrt import LK_NBLCK, LK_UNLCK, locking

    def _set_lock(descriptor: int, *, locked: bool) -> None:
        locking(descriptor, LK_NBLCK if locked else LK_UNLCK, 1)

else:
    from fcntl import LOCK_EX, LOCK_NB, LOCK_UN, flock

    def _set_lock(descriptor: int, *, locked: bool) -> None:
        flock(descriptor, LOCK_EX | LOCK_NB if locked else LOCK_UN)


class LockFile(AbstractContextManager["LockFile"]):
    """An open file that one holder at a time can lock. Leaving `with` closes it."""

    def __init__(self, path: Path, *, create: bool = True) -> None:
        self.path = path
        self.descriptor = os.open(path, os.O_RDWR | (os.O_CREAT if create else 0), 0o600)

    def __exit__(self, *_: object) -> None:
        os.close(self.descriptor)

    def try_acquire(self) -> bool:
        try:
            _set_lock(self.descriptor, locked=True)
        except (BlockingIOError, PermissionError):
            return False
        return True

    def release(self) -> None:
        _set_lock(self.descriptor, locked=False)

    @contextmanager
    def held(self) -> Iterator[None]:
        while not self.try_acquire():
            time.sleep(0.01)
        try:
            yield
        finally:
            self.release()

    def is_in_place(self) -> bool:
        """False once the file was deleted, moved or replaced."""
        try:
            return os.path.samestat(os.fstat(self.descriptor), self.path.stat())
        except OSError:
            return False


def is_locked(path: Path) -> bool:
    try:
        with LockFile(path, create=False) as lock:
            return not lock.try_acquire()
    except FileNotFoundError:
        return False
