"""Temporary storage on disk, which keeps memory flat however large the input is."""

import contextlib
import mmap
import pickle
import sqlite3
import tempfile
import threading
from collections.abc import Callable, Iterator
from typing import Generic, Self, TypeVar

from ..records import RunStopped, UsageError

T = TypeVar("T")
_HEADER = 4  # Bytes that stand before each item and give its length.


class Spool(Generic[T]):
    """A list in a temporary file. Items are added at its end, and read in order or by position.

    `what` names the items in the error that a full disk raises. They are pickled, unless `encode`
    and `decode` know a quicker way. Threads may share a spool.
    """

    def __init__(
        self,
        what: str,
        encode: Callable[[T], bytes] = pickle.dumps,
        decode: Callable[[bytes], T] = pickle.loads,
    ) -> None:
        self._what, self._encode, self._decode = what, encode, decode
        self._file = tempfile.SpooledTemporaryFile(2**16)  # noqa: SIM115 - `close` ends it.
        self._lock = threading.RLock()
        self._at_end = True  # Seeking empties the file's buffer, so writes in a row avoid it.
        self._oldest = 0
        self.end = 0
        """The position that the next item will get."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __iter__(self) -> Iterator[T]:
        position = self._oldest
        while position < self.end:
            item, position = self.read(position)
            yield item

    def append(self, item: T) -> int:
        """Add an item, and return its position."""
        content = self._encode(item)
        with self._lock:
            position = self.end
            try:
                if not self._at_end:
                    self._file.seek(position)
                    self._at_end = True
                self.end += self._file.write(len(content).to_bytes(_HEADER) + content)
            except OSError as error:
                raise _no_room(self._what, error) from error
        return position

    def read(self, position: int) -> tuple[T, int]:
        """The item at a position, and the position of the next."""
        with self._lock:
            self._at_end = False
            try:
                self._file.seek(position)
                content = self._file.read(int.from_bytes(self._file.read(_HEADER)))
            except OSError as error:
                raise _no_room(self._what, error) from error
        return self._decode(content), position + _HEADER + len(content)

    def mapped(self, position: int) -> memoryview:
        """The bytes of the item at a position, which are read from disk only as they are used."""
        with self._lock:
            self._at_end = False
            try:
                file = self._file.fileno()
                self._file.flush()
                self._file.seek(position)
                length = int.from_bytes(self._file.read(_HEADER))
                page, skipped = divmod(position + _HEADER, mmap.ALLOCATIONGRANULARITY)
                start = page * mmap.ALLOCATIONGRANULARITY
                pages = mmap.mmap(file, skipped + length, access=mmap.ACCESS_READ, offset=start)
            except OSError as error:
                raise _no_room(self._what, error) from error
        return memoryview(pages)[skipped:]

    def popleft(self) -> T:
        """Take the oldest item, as from a queue. Once all are taken, their space is used again."""
        with self._lock:
            item, self._oldest = self.read(self._oldest)
            if self._oldest == self.end:
                self._oldest = self.end = 0
        return item

    def close(self) -> None:
        with contextlib.suppress(OSError):  # What could not be written is not needed now.
            self._file.close()


def _no_room(what: str, error: OSError) -> RunStopped:
    problem = f"Cannot keep {what} in {tempfile.gettempdir()}: {error.strerror}."
    return RunStopped("disk", f"{problem} Free some space, or set TMPDIR.")


@contextlib.contextmanager
def scratch_database(what: str, *schema: str) -> Iterator[sqlite3.Connection]:
    """A temporary SQLite database with this schema, for items that are looked up or sorted."""
    # SQLite keeps a database with no name in a temporary file.
    database = sqlite3.connect("", check_same_thread=False)
    with contextlib.closing(database), scratch_errors(what):
        for statement in schema:
            database.execute(statement)
        yield database


@contextlib.contextmanager
def scratch_errors(what: str) -> Iterator[None]:
    """Says what to do when a scratch database fails, as on a full disk."""
    try:
        yield
    except sqlite3.Error as error:
        raise UsageError(f"Cannot keep {what} on disk: {error}. Set TMPDIR.") from None
