"""Notes on finished rankings, beside the cache, so that a later one only places new models."""

import contextlib
from collections.abc import Sequence
from pathlib import Path

import msgspec
import numpy as np
from msgspec import Struct

from ...analysis.stats.intervals import Array
from ...analysis.texts import digest
from ...common.files import write_file
from ...records import UsageError


class _Note(Struct):
    """`builds_on` names the note of an earlier ranking. `taken` is set once this one has ended."""

    models: list[str]
    builds_on: str | None = None
    taken: list[list[int]] | None = None


class History:
    """The notes of rankings with one `goal`. A note that is lost costs some calls, and no more.

    A ranking notes at its start which one it builds on, so that a rerun builds on the same.
    """

    def __init__(self, cache: Path, goal: object, models: Sequence[str]) -> None:
        self._folder = cache / "rankings" / digest(goal)
        self._name, self._models = digest(sorted(models)), list(models)
        self._notes: dict[str, _Note] = {}
        for path in sorted(self._folder.glob("*.json")):
            with contextlib.suppress(OSError, msgspec.DecodeError):
                self._notes[path.stem] = msgspec.json.decode(path.read_bytes(), type=_Note)
        if self._name not in self._notes:
            within = [
                name
                for name, note in self._notes.items()
                if note.taken and set(note.models) < set(models)
            ]
            largest = max(within, key=lambda name: len(self._notes[name].models), default=None)
            self._write(_Note(self._models, largest))

    def earlier(self) -> Array:
        """How many prompts each two models met on, in the ranking that this one builds on."""
        taken = np.zeros((len(self._models),) * 2, int)
        if (note := self._notes.get(self._notes[self._name].builds_on or "")) and note.taken:
            places = [self._models.index(model) for model in note.models]
            taken[np.ix_(places, places)] = note.taken
        return taken

    def finished(self, taken: Array) -> None:
        self._write(_Note(self._models, self._notes[self._name].builds_on, taken.tolist()))

    def _write(self, note: _Note) -> None:
        self._notes[self._name] = note
        path = self._folder / f"{self._name}.json"
        with contextlib.suppress(UsageError):  # An offline run may have a cache that is read-only.
            write_file(path, msgspec.json.encode(note), make_folder=True)
