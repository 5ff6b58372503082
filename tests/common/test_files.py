"""Files that outlast a failed write."""

import os
import tempfile
from pathlib import Path

import pytest

from judgeline import UsageError
from judgeline.common.files import FileWriter, write_file


def test_a_file_is_replaced_whole_or_not_at_all():
    path = Path("folder/page.html")
    write_file(path, b"old", make_folder=True)
    path.chmod(0o600)

    def fail_halfway():
        with FileWriter(path) as file:
            file.write(b"half")
            raise KeyError

    with pytest.raises(KeyError):
        fail_halfway()
    assert (path.read_bytes(), os.listdir("folder")) == (b"old", ["page.html"])
    write_file(path, b"new")
    assert (path.read_bytes(), path.stat().st_mode & 0o777) == (b"new", 0o600)
    with pytest.raises(UsageError, match=r"Cannot write missing.page"):
        write_file(Path("missing/page"), b"")


@pytest.mark.skipif(not os.path.isdir("/dev/fd"), reason="There are no names for open files.")
@pytest.mark.parametrize("opened", [tempfile.TemporaryFile, tempfile.NamedTemporaryFile])
def test_an_open_file_that_is_named_by_its_descriptor_gets_the_content(opened):
    os.mkdir("folder")
    with opened(dir="folder") as file:
        write_file(Path(f"/dev/fd/{file.fileno()}"), b"page")
        assert file.read() == b"page"
    assert not os.listdir("folder")


def test_long_names_that_begin_alike_can_be_written_at_once():
    first, second = (Path("x" * 250 + ending) for ending in ("a.csv", "b.csv"))

    with FileWriter(first) as one, FileWriter(second) as other:
        one.write(b"first")
        other.write(b"second")

    assert (first.read_bytes(), second.read_bytes()) == (b"first", b"second")
