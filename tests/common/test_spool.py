"""A list in a temporary file."""

import tempfile

import pytest

from judgeline import RunStopped
from judgeline.common.spool import Spool


def test_a_spool_is_read_in_order_or_by_position_while_it_grows():
    items = [{"number": number, "text": "x" * 5000} for number in range(50)]
    with Spool("items") as spool:
        positions = []
        for item in items:
            positions.append(spool.append(item))
            assert spool.read(positions[0])[0] == items[0]
        assert list(spool) == items
        assert spool.read(positions[30]) == (items[30], positions[31])


def test_a_spool_that_serves_as_a_queue_uses_its_space_again():
    with Spool("rows", bytes, bytes) as spool:
        for rows in ([b"a long first row", b""], [b"b", b"c"]):
            assert [spool.append(row) for row in rows][0] == 0  # noqa: RUF015
            assert [spool.popleft() for _ in rows] == rows


def test_a_spool_with_no_room_says_what_to_do(monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", "missing")
    with Spool("rows") as spool, pytest.raises(RunStopped, match=r"keep rows in missing.*TMPDIR"):
        spool.append("x" * 100_000)
