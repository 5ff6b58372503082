"""The outputs of several models on the same prompts, kept on disk so that any pair can be drawn."""

import array
import functools
import hashlib
import itertools
import weakref
import zlib
from typing import Any

import msgspec
import numpy as np

from ...analysis.stats.intervals import Array
from ...common.spool import Spool
from ...readers.join import Join
from ...records import Case

ABSENT = -1


class Pool:
    """`shared` counts the prompts that each two models have. `unread` are the rows with problems.

    Each pair of models meets its prompts in a random order of its own. That depends on the seed and
    their names alone, so it stays the same when other models join.
    """

    def __init__(self, join: Join, seed: int, limit: int | None) -> None:
        self.names, self._join, self._seed = join.names, join, abs(seed)
        self.unread: list[Case] = []
        self._rows: Spool[tuple[Any, Any]] = Spool("the outputs")
        weakref.finalize(self, self._rows.close)
        self._order = functools.lru_cache(4096)(self._shuffled)
        digests = [hashlib.sha256(name.encode()) for name in self.names]
        positions = array.array("q")  # In the spool, for each prompt and model.
        for key, held in itertools.islice(join.rows(), limit):
            for model, rows in enumerate(held):
                self.unread += (row for row in rows if row.problem)
                if rows and not any(row.problem for row in rows):
                    digests[model].update(msgspec.json.encode((key, rows[0].outputs)))
                    positions.append(self._rows.append((key, rows)))
                else:
                    positions.append(ABSENT)
        self.fingerprints = [digest.hexdigest()[:16] for digest in digests]
        self._positions = np.frombuffer(positions, np.int64).reshape(-1, len(self.names))
        self._present = self._positions != ABSENT
        self.shared = (self._present.T.astype(float) @ self._present).astype(int)
        np.fill_diagonal(self.shared, 0)

    def lacking(self) -> dict[str, int]:
        """How many of all the prompts each model has no usable output for, if any."""
        counts = (~self._present).sum(axis=0).tolist()
        return {name: count for name, count in zip(self.names, counts, strict=True) if count}

    def _shuffled(self, first: int, second: int) -> Array:
        names = sorted(zlib.crc32(self.names[model].encode()) for model in (first, second))
        both = np.flatnonzero(self._present[:, first] & self._present[:, second])
        return np.random.default_rng([self._seed, *names]).permutation(both.astype(np.int32))

    def case(self, first: int, second: int, nth: int) -> Case:
        prompt, held = self._order(first, second)[nth], {}
        for model in (first, second):
            (key, held[model]), _ = self._rows.read(int(self._positions[prompt, model]))
        return self._join.pair(key, held)
