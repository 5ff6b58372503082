"""Results as a flat table."""

from collections.abc import Iterable, Iterator
from typing import Any

import msgspec
import orjson

from ..common.spool import Spool
from ..records import Notice, Result, no_notice
from .texts import written_part

COLUMNS = (
    "id", "judge", "strategy", "status", "winner", "score", "label", "consistent", "preference",
    "confidence", "candidate", "baseline", "suite", "error.kind", "error.message", "usage.calls",
    "usage.cache_hits", "usage.input_tokens", "usage.output_tokens", "usage.cost",
    "usage.full_cost", "usage.estimated", "input", "output", "output_1", "output_2", "reference",
    "setup",
)  # fmt: skip
OCCASIONAL = (
    "strict", "loose", "source", "run", "choice", "best", "output_scores", "models", "outputs",
    "context", "criteria", "claims", "tools", "rewards", "proxy", "picked", "stratum",
)  # fmt: skip
"""These are columns only if some result has them."""


def _cell(value: Any) -> str:
    if value is None:
        return ""
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()


def _cells(result: Result) -> dict[str, str]:
    cells = {}
    for column in COLUMNS:
        field, _, part = column.partition(".")
        value = getattr(result, field)
        cells[column] = _cell(getattr(value, part) if part and value else value)
    extra: dict[str, Any] = {field: getattr(result, field) or None for field in OCCASIONAL}
    extra["images"] = " ".join(map(written_part, result.images)) or None
    extra["step"], extra["kept"] = result.step, result.kept
    for field in ("meta", "scores", "choices"):
        values = getattr(result, field) or {}
        extra |= {f"{field}.{name}": value for name, value in values.items()}
    for place, label in enumerate(result.labels, 1):
        name = ".".join(filter(None, ("labels", label.rater or str(place), label.criterion)))
        extra[name] = label.value
    return cells | {name: _cell(value) for name, value in extra.items() if value is not None}


def flat(results: Iterable[Result], notice: Notice = no_notice) -> Iterator[list[str]]:
    """A header, then a row for each result. Rows wait on disk until all columns are known."""
    columns, settled = dict.fromkeys(COLUMNS, ""), 0
    with Spool("the rows", orjson.dumps, orjson.loads) as spool:
        for cells in map(_cells, results):
            columns |= cells
            settled += "proxy" in cells
            spool.append(cells)
        yield list(columns)
        for cells in spool:
            cells.setdefault("proxy", "false")
            yield [cells.get(name, "") for name in columns]
    if settled:
        notice(
            f"{settled:,} of the rows were settled by a proxy, and the judge never saw them. The "
            "column proxy marks them."
        )
