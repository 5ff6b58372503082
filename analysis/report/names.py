"""What a row is called."""

from collections.abc import Callable, Sequence

from ..stats.rows import ReportRow

DEFAULT_SETUP = "default"
"""What a filter of cases calls the setup of a run that has no options of its own."""

_ALWAYS = 6
"""The parts after these are named only where rows differ in them."""


def group_value(value: object) -> str:
    return "(none)" if value is None else str(value).strip() or "(empty)"


def judge_name(row: ReportRow) -> str:
    """The judge with its strategy, unless that adds nothing."""
    plain = row["strategy"] in (row["judge"], "plain")
    return str(row["judge"]) if plain else f"{row['judge']} ({row['strategy']})"


def group_name(group: ReportRow) -> str:
    return " ".join(f"{name}={group_value(value)}" for name, value in group.items())


def group_values(group: ReportRow) -> str:
    return ", ".join(map(group_value, group.values()))


def _parts(row: ReportRow) -> tuple[str, ...]:
    return (
        row["judge"],
        row["strategy"] if row["strategy"] != row["judge"] else "",
        row.get("candidate", ""),
        f"vs {row['baseline']}" if "baseline" in row else "",
        row.get("suite", "") if row.get("suite") != row["judge"] else "",
        group_name(row.get("group", {})),
        row["kind"],
        "scale {:g}-{:g}".format(*row["scale"]) if "scale" in row else "",
        f"setup {row['setup']}" if "setup" in row else "default setup",
    )


def _varying(rows: Sequence[ReportRow]) -> list[bool]:
    """Which parts differ. A setup is only a hash, so it is named only if nothing else will do."""
    parts = set(map(_parts, rows))
    varies = [len(set(values)) > 1 for values in zip(*parts, strict=True)]
    return [*varies[:-1], len({own[:-1] for own in parts}) < len(parts)]


def _joined(row: ReportRow, wanted: Sequence[bool]) -> str:
    return " ".join(part for part, keep in zip(_parts(row), wanted, strict=False) if keep and part)


def namer(rows: Sequence[ReportRow], *, full: bool = False) -> Callable[[ReportRow], str]:
    """Names each row by what sets it apart from the others, or in `full`."""
    varies = _varying(rows)
    whole = [True] * _ALWAYS + varies[_ALWAYS:]
    return lambda row: _joined(row, whole if full else varies) or _joined(row, whole)
