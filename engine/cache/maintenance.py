"""What `judgeline cache` does: statistics, prune, verify and merge."""

import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ...records import Reply, UsageError
from .overflow import ReplyRow
from .store import FILE_NAME, Cache, cache_folder, reply_of

PAGE = 2000
LONGEST_GAP = 20_000


@contextmanager
def opened(folder: Path | None, *, create: bool = False, **how: bool) -> Iterator[Cache]:
    if not create and not (cache_folder(folder) / FILE_NAME).is_file():
        raise UsageError(f"There is no cache in {cache_folder(folder)}. Check the folder's name.")
    cache = Cache(folder, **how)
    try:
        yield cache
    except sqlite3.Error as error:
        raise cache.fault(error) from error
    finally:
        cache.close()


def statistics(folder: Path | None) -> dict[str, Any]:
    with opened(folder, reading=True) as cache:
        counts = cache.db.execute("SELECT model, count(*) FROM replies GROUP BY model ORDER BY 1")
        models = {model.decode(errors="replace"): count for model, count in counts}
        return {
            "path": str(cache.path),
            "bytes": sum(path.stat().st_size for path in cache.path.parent.glob(f"{FILE_NAME}*")),
            "replies": sum(models.values()),
            "models": models,
        }


def prune(
    folder: Path | None, days: float | None, model: str | None, served_by: Sequence[str] = ()
) -> int:
    """Delete the replies that meet every condition given, and return their number."""
    if days is None and model is None and not served_by:
        raise UsageError(
            "Say what to prune: --older-than DAYS, --model PROVIDER/MODEL or --served-by NAME."
        )

    def is_served(key: bytes, stored: bytes, checksum: int) -> bool:
        reply = reply_of(key, stored, checksum)
        return reply is not None and reply.served_by in served_by

    with opened(folder) as cache:
        cache.db.create_function("is_served", 3, is_served)
        deleted = cache.db.execute(
            "DELETE FROM replies WHERE stored <= :before AND model = coalesce(:model, model)"
            + (" AND is_served(key, reply, checksum)" if served_by else ""),
            {"before": time.time() - (days or 0) * 86400, "model": model},
        ).rowcount
        if deleted:
            cache.db.execute("VACUUM")
        return deleted


def verify(folder: Path | None) -> tuple[int, int]:
    """Count the sound and the damaged replies. Damage to the file itself is raised."""
    with opened(folder, reading=True) as cache:
        (finding,) = cache.db.execute("PRAGMA integrity_check(1)").fetchone()
        if finding != b"ok":
            error = sqlite3.DatabaseError(" ".join(finding.decode(errors="replace").split()))
            error.sqlite_errorcode = sqlite3.SQLITE_CORRUPT
            raise error
        sound = damaged = 0
        for row in cache.db.execute("SELECT key, reply, checksum FROM replies"):
            if reply_of(*row):
                sound += 1
            else:
                damaged += 1
        return sound, damaged


def merge(folder: Path | None, source: Path) -> tuple[int, int]:
    """Copy in the replies of another cache. Returns how many were new and how many unreadable."""
    added = unreadable = 0
    with opened(source, reading=True, salvage=True) as other, opened(folder, create=True) as cache:
        rows: list[ReplyRow] = []
        for row in _salvage(other):
            reply = reply_of(row[0], row[3], row[4]) if row else None
            if row is None or reply is None:
                unreadable += 1
            elif _improves(reply, cache.get(row[0])):
                rows.append((row[0], row[1].decode(errors="replace"), row[2], row[3], row[4]))
                added += 1
            if len(rows) == PAGE:
                cache.write(rows)
                rows = []
        cache.write(rows)
    return added, unreadable


def _improves(reply: Reply, held: Reply | None) -> bool:
    return held is None or (
        held.finish == "length" and (reply.finish != "length" or reply.cap > held.cap)
    )


def _salvage(cache: Cache) -> Iterator[Any]:
    """Every row, with None for each that lies on a damaged page."""
    query = "SELECT rowid, * FROM replies WHERE rowid > ? LIMIT 1"
    last = skipped = 0
    while skipped < LONGEST_GAP:
        try:
            row = cache.db.execute(query, (last + skipped,)).fetchone()
        except sqlite3.DatabaseError:
            row = (0,)
        if row and row[0] <= last + skipped:  # A damaged page may also give nonsense.
            skipped += 1
            continue
        yield from [None] * skipped
        if row is None:
            return
        last, skipped = row[0], 0
        yield row[1:]
    yield None  # The rest, however many they were.
