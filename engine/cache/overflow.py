"""Replies that could not be committed, because a stopped process holds the cache's lock.

They wait in a file of their own, so that the run can go on and nothing is lost if it ends first.
"""

import os
from collections.abc import Callable
from pathlib import Path

import msgspec

ReplyRow = tuple[bytes, str, int, bytes, int]
"""A row of the cache: the key, the model, the time, the reply and its checksum."""

PREFIX = "overflow-"
_decode = msgspec.json.Decoder(ReplyRow).decode


class Overflow:
    def __init__(self, folder: Path) -> None:
        self.rows: dict[bytes, ReplyRow] = {}
        self._path = folder / (PREFIX + os.urandom(8).hex())

    def add(self, rows: list[ReplyRow]) -> None:
        with self._path.open("ab") as file:
            file.write(msgspec.json.Encoder().encode_lines(rows))
        self.rows |= {row[0]: row for row in rows}

    def clear(self) -> None:
        self.rows.clear()
        self._path.unlink(missing_ok=True)

    def recover(self, commit: Callable[[list[ReplyRow]], bool]) -> None:
        """Commit what earlier runs have left. A line that was cut short is dropped."""
        for path in self._path.parent.glob(f"{PREFIX}*"):
            try:
                rows = [_decode(line) for line in path.read_bytes().split(b"\n")[:-1]]
            except (OSError, msgspec.DecodeError):
                continue
            if commit(rows):
                path.unlink(missing_ok=True)
            else:
                self.rows |= {row[0]: row for row in rows}
