"""Writing a file so that a failure never destroys what it held before."""

import contextlib
import io
import os
import shutil
import sys
from pathlib import Path
from typing import Self

from ..records import JudgelineError, UsageError

_OPEN_FILES = ("/dev", "/dev/fd", "/proc/self/fd")  # The folders of /dev/stdout and the like.


class FileWriter:
    """Writes to `path`, or with None to standard output. Nothing is opened before the first write.

    The bytes go to a draft beside the file, which takes its place if the block ends without an
    error. Pipes and devices are written to directly.
    """

    def __init__(self, path: Path | None) -> None:
        self.path = path
        self.is_terminal = path is None and sys.stdout.isatty()
        self._file: io.BufferedIOBase | None = None
        self._draft: Path | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *exception: object) -> None:
        if self._file:
            self._close(self._file)
        if self.path and self._draft:
            self._finish(self.path.resolve(), self._draft, failed=kind is not None)

    def write(self, content: bytes) -> None:
        try:
            self._file = self._file or self._open()
            self._file.write(content)
            self._file.flush()
        except BrokenPipeError:
            raise
        except OSError as error:
            name = self.path or "standard output"
            raise self._error(f"Cannot write {name}: {error.strerror}.") from error

    def _open(self) -> io.BufferedIOBase:
        if self.path is None:
            return open(sys.stdout.fileno(), "wb", closefd=False)
        real = self.path.resolve()
        is_special = self.path.exists() and not self.path.is_file()
        draft = None if is_special or not os.access(real.parent, os.W_OK) else self._draft_of(real)
        file = self._create(draft or self.path)
        self._draft = draft
        return file

    def _draft_of(self, path: Path) -> Path | None:
        """Where to write until the end. None means the file itself."""
        if self.path and str(self.path.parent) in _OPEN_FILES:
            return None  # Whoever holds the file open would not see one that took its place.
        # The file's own name may already be as long as a name can be.
        return path.with_name(f"judgeline-{os.urandom(6).hex()}.partial")

    def _create(self, path: Path) -> io.BufferedIOBase:
        return path.open("wb")

    def _close(self, file: io.BufferedIOBase) -> None:
        with contextlib.suppress(OSError):  # `write` has reported it.
            file.close()

    def _finish(self, path: Path, draft: Path, *, failed: bool) -> None:
        if failed:
            draft.unlink()
            return
        try:
            if path.exists():
                shutil.copymode(path, draft)
            draft.replace(path)
        except OSError as error:
            problem = f"Cannot replace {path}: {error.strerror}."
            raise self._error(f"{problem} What was written is in {draft.name}.") from error

    def _error(self, message: str) -> JudgelineError:
        return UsageError(message)


def write_file(path: Path | None, content: bytes, *, make_folder: bool = False) -> None:
    """Write all of `content` or nothing. A failure raises `UsageError`."""
    if path and make_folder:
        with contextlib.suppress(OSError):  # Writing then fails, and says why.
            path.parent.mkdir(parents=True, exist_ok=True)
    with FileWriter(path) as file:
        file.write(content)
