"""The outputs of several models on the same prompts, kept on disk so that any pair can be drawn."""

import functools
import hashlib
import itertools
import pickle
import sqlite3
import zlib

import msgspec
import numpy as np

from ...analysis.stats.intervals import Array
from ...readers.join import Aligned
from ...records import Case, UsageError


class Pool:
    """`shared` counts the prompts that each two models have. `unread` are the rows with problems.

    Each pair of models meets its prompts in a random order of its own. That depends on the seed and
    their names alone, so it stays the same when other models join.
    """

    def __init__(self, aligned: Aligned, seed: int, limit: int | None) -> None:
        self.names, self._aligned, self._seed = aligned.names, aligned, abs(seed)
        self.unread: list[Case] = []
        self._store = sqlite3.connect("", check_same_thread=False)
        self._order = functools.lru_cache(4096)(self._shuffled)
        digests = [hashlib.sha256(name.encode()) for name in self.names]
        present = bytearray()
        try:
            self._store.execute("CREATE TABLE rows (prompt, model, body, UNIQUE (prompt, model))")
            for prompt, (key, held) in enumerate(itertools.islice(aligned.rows, limit)):
                for model, rows in enumerate(held):
                    self.unread += (row for row in rows if row.problem)
                    present.append(usable := bool(rows) and not any(row.problem for row in rows))
                    if usable:
                        digests[model].update(msgspec.json.encode((key, rows[0].outputs)))
                        row = prompt, model, pickle.dumps((key, rows))
                        self._store.execute("INSERT INTO rows VALUES (?, ?, ?)", row)
        except sqlite3.Error as error:
            raise UsageError(f"Cannot keep the outputs on disk: {error}. Set TMPDIR.") from None
        self.fingerprints = [digest.hexdigest()[:16] for digest in digests]
        self._present = np.frombuffer(present, bool).reshape(-1, len(self.names))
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
        prompt, query = int(self._order(first, second)[nth]), "WHERE prompt = ? AND model = ?"
        held = {}
        for model in (first, second):
            found = self._store.execute(f"SELECT body FROM rows {query}", (prompt, model))
            key, held[model] = pickle.loads(found.fetchone()[0])
        return self._aligned.pair(key, held)
