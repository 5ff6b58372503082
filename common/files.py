"""Writing a file so that a failure never destroys what it held before."""

import contextlib
import io
import os
import shutil
import sys
from pathlib import Path
from typing import Self

from ..records import JudgelineError, UsageError

DRAFT = ".partial"  # How the name of a draft ends.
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
        failed = kind is not None
        try:
            if self._file:
                self._close(self._file)
        except OSError as error:  # NFS tells of a full disk only now, and gzip writes its end now.
            if not failed:
                failed = True
                raise self._cannot_write(error) from error
        finally:
            if self.path and self._draft:
                self._finish(self.path.resolve(), self._draft, failed=failed)

    def write(self, content: bytes) -> None:
        try:
            self._file = self._file or self._open()
            self._file.write(content)
            self._file.flush()
        except BrokenPipeError:
            raise
        except OSError as error:
            raise self._cannot_write(error) from error

    def _cannot_write(self, error: OSError) -> JudgelineError:
        return self._error(f"Cannot write {self.path or 'standard output'}: {error.strerror}.")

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
        return path.with_name(f"judgeline-{os.urandom(6).hex()}{DRAFT}")

    def _create(self, path: Path) -> io.BufferedIOBase:
        return path.open("wb")

    def _close(self, file: io.BufferedIOBase) -> None:
        with contextlib.suppress(BrokenPipeError):  # `write` has raised it.
            file.close()

    def _finish(self, path: Path, draft: Path, *, failed: bool) -> None:
        if failed:
            draft.unlink(missing_ok=True)
            return
        try:
            with draft.open("rb+") as file:  # Or a power cut could leave the name on half of it.
                os.fsync(file.fileno())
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


def paths_in(given: object) -> list[str]:
    """The files that are given, or none if it is their contents."""
    paths = [given] if isinstance(given, str | os.PathLike) else given
    if isinstance(paths, list | tuple) and paths and isinstance(paths[0], str | os.PathLike):
        return [os.fspath(path) for path in paths]
    return []
