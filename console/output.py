"""What a command writes: rows, results and texts, to standard output or a file."""

import contextlib
import functools
import gzip
import io
import itertools
import os
import re
import select
import stat
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from ..common.files import DRAFT, FileWriter, paths_in
from ..config.settings import Settings
from ..readers.results import Lines, ResultEncoder
from ..records import Notice, Result, RunStopped, UsageError, visible

T = TypeVar("T")
NAME_MAX = 255  # Bytes in the name of a file.
_encode_lines = msgspec.json.Encoder().encode_lines
_JUDGED = re.compile(rb'"status": ?"(ok|unparsed)"')


def check_output(path: Path | None, inputs: Iterable[str | Path]) -> None:
    """Refuse a destination that is one of the inputs or cannot be written."""
    if path is not None:
        if path.is_dir():
            raise UsageError(f"-o {path} is a folder. Name a file.")
        if not os.access(path if path.exists() else path.parent, os.W_OK):
            raise UsageError(f"Cannot write {path}. Check that its folder exists and is yours.")
    with contextlib.suppress(OSError):
        target = os.stat(path or sys.stdout.fileno())
        for name in inputs if stat.S_ISREG(target.st_mode) else ():
            with contextlib.suppress(OSError):
                if os.path.samestat(target, os.stat(0 if name == "-" else name)):
                    raise UsageError(
                        f"The output would overwrite the input {name}. Choose another."
                    )


def check_outputs(settings: Settings, inputs: Iterable[object], flips: Path | None = None) -> None:
    """For audit, explain and compare: no output may be a file that they read, or another output."""
    read: list[str | Path] = [file for given in inputs for file in paths_in(given)]
    read += [*settings.read, *settings.read_for_config, settings.config.path]
    html, modes = settings.values.get("html"), settings.values.get("save_modes")
    flags: dict[Path, str] = {}
    for flag, path in ("--html", html), ("--flips", flips), ("--save-modes", modes):
        if path:
            check_output(path, read)
            if (other := flags.setdefault(path.resolve(), flag)) != flag:
                raise UsageError(f"{other} and {flag} name the same file. Choose another for one.")


class Output(FileWriter):
    """A file that appears whole or not at all, in gzip if its name ends in .gz.

    Its draft is NAME.partial, which the next attempt writes over. A full disk stops the command in
    a way that can be resumed.
    """

    @functools.cached_property
    def _may_block(self) -> bool:
        """Whether a write may have to wait for a reader, as with a pipe."""
        try:
            return not stat.S_ISREG(os.stat(self.path or sys.stdout.fileno()).st_mode)
        except OSError:  # It is yet to be made.
            return False

    async def send(self, rows: bytes) -> None:
        """Write rows of data from the event loop.

        A slow reader holds up a thread, never the replies, whose deadlines would pass.
        """
        if self._may_block and not self.is_terminal:
            import anyio.to_thread  # It is slow to load, and a run into a file does without it.

            await anyio.to_thread.run_sync(self.write, rows, abandon_on_cancel=True)
        else:
            self.write_data(rows)

    def write_data(self, rows: bytes) -> None:
        """As `write`, for text from outside, whose control characters a terminal must not obey."""
        self.write(visible(rows.decode(errors="replace")).encode() if self.is_terminal else rows)

    def is_abandoned(self) -> bool:
        """Whether the reader has closed the pipe. Writing would tell only after the next result."""
        if self.path is not None or not hasattr(select, "poll"):
            return False
        poll = select.poll()
        poll.register(sys.stdout.fileno(), 0)
        return any(events & (select.POLLERR | select.POLLHUP) for _, events in poll.poll(0))

    def _draft_of(self, path: Path) -> Path | None:
        unnamed, name = super()._draft_of(path), path.name + DRAFT
        return path.with_name(name) if unnamed and len(os.fsencode(name)) <= NAME_MAX else unnamed

    def _create(self, path: Path) -> io.BufferedIOBase:
        if self.path and self.path.suffix == ".gz":
            return gzip.open(path, "wb", compresslevel=1)
        return super()._create(path)

    def _close(self, file: io.BufferedIOBase) -> None:
        if not self._may_block:  # Otherwise a thread may be stuck in a write, and so would this.
            super()._close(file)

    def _error(self, message: str) -> RunStopped:
        return RunStopped("disk", message)


class RowsOutput(Output):
    """The rows that `filter` sorts out. A run that stops, as at --max-cost, keeps those it has.

    They never take the place of an earlier file, nor appear after a kill or on a full disk.
    """

    def __exit__(self, kind: type[BaseException] | None, *exception: object) -> None:
        stopped = isinstance(exception[0], RunStopped) and exception[0].kind != "disk"
        is_first = self.path is not None and not _has_content(self.path)
        super().__exit__(None if stopped and is_first else kind, *exception)


class RunOutput(Output):
    """The results of a run, which can be read as they come. Each says how large its run is.

    So only a file that already has content gets a draft. A run that went wrong gives way to an
    earlier file with more verdicts.
    """

    def __init__(self, path: Path | None, notice: Notice) -> None:
        super().__init__(path)
        self._notice, self._encoder = notice, ResultEncoder()
        self._judged = self._errors = 0
        self._missed_cache = False

    async def send_results(self, results: Sequence[Result | Lines]) -> None:
        encoded: list[Lines] = []
        for kind, group in itertools.groupby(results, type):
            same: list[Any] = list(group)
            encoded += same if kind is Lines else [self._encoder.counted(same)]
        await self.send(b"".join(lines.text for lines in encoded))
        for lines in encoded:
            self._judged += lines.judged
            self._errors += lines.errors
            self._missed_cache |= lines.missed_cache

    def _draft_of(self, path: Path) -> Path | None:
        return super()._draft_of(path) if _has_content(path) else None

    def _finish(self, path: Path, draft: Path, *, failed: bool) -> None:
        went_wrong = failed or self._missed_cache or self._errors > self._judged
        if went_wrong and (earlier := _judged_in(path)) > self._judged:
            self._notice(
                f"{self.path} is unchanged, since it has {earlier:,} judged results and this "
                f"run gave {self._judged:,}. This run's are in {draft.name}."
            )
        else:
            super()._finish(path, draft, failed=False)


def _has_content(path: Path) -> bool:
    return path.is_file() and path.stat().st_size > 0


def _judged_in(path: Path) -> int:
    """How many results in a file are no errors."""
    count = 0
    with (
        contextlib.suppress(OSError, EOFError),
        (gzip.open if path.suffix == ".gz" else open)(path, "rb") as lines,
    ):
        for line in lines:
            count += bool(_JUDGED.search(line))
    return count


def write_text(path: Path | None, text: str) -> None:
    with Output(path) as output:
        output.write(text.encode())


def write_rows(path: Path | None, rows: Iterable[Any]) -> None:
    """Write NDJSON. With no rows, the file is left empty."""
    with Output(path) as output:
        for chunk in in_chunks(rows):
            output.write_data(_encode_lines(chunk))
        output.write(b"")


def write_results(path: Path | None, results: Iterable[Result]) -> None:
    encoder = ResultEncoder()
    with Output(path) as output:
        for chunk in in_chunks(results):
            output.write_data(encoder.lines(chunk))


def in_chunks(items: Iterable[T]) -> Iterator[list[T]]:
    items = iter(items)
    while chunk := list(itertools.islice(items, 256)):
        yield chunk
