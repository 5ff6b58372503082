"""Opens standard input like a file, and lets a pipe be read more than once."""

import io
import sys
from collections.abc import Iterator
from typing import Any

from ..common.spool import Spool

CHUNK = 1 << 16


def open_unbuffered(path: str) -> io.RawIOBase:
    piped = path == "-"
    return io.FileIO(sys.stdin.fileno() if piped else path, closefd=not piped)


class Recording:
    """Keeps on disk what is read from one pipe, so that each `open` starts at its beginning."""

    def __init__(self) -> None:
        self._kept: Spool[bytes] = Spool("the input", bytes, bytes)
        self._pipe: io.RawIOBase | None = None

    def open(self, path: str) -> io.RawIOBase:
        self._pipe = self._pipe or open_unbuffered(path)
        return _Chunks(self._chunks(self._pipe))

    def _chunks(self, pipe: io.RawIOBase) -> Iterator[bytes]:
        yield from self._kept
        while not pipe.closed and (chunk := pipe.read(CHUNK)):
            self._kept.append(chunk)
            yield chunk
        pipe.close()  # A terminal would wait for more after its end.

    def close(self) -> None:
        self._kept.close()
        if self._pipe:
            self._pipe.close()


class _Chunks(io.RawIOBase):
    """A stream of these bytes."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks, self._rest = chunks, b""

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        chunk = self._rest or next(self._chunks, b"")
        size = min(len(chunk), len(buffer))
        buffer[:size], self._rest = chunk[:size], chunk[size:]
        return size
