"""Files that outlast a failed write."""

import os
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
