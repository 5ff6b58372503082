"""What a row is called."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence

from ..stats.rows import ReportRow
from .columns import KEY_FIELDS

DEFAULT_SETUP = "default"
"""What a filter of cases calls the setup of a run that has no options of its own."""

NONE = "(none)"
"""What a missing value is called, also by a filter of cases."""

_ALWAYS = 6
"""The parts after these are named only where rows differ in them."""


def group_value(value: object) -> str:
    """A value from a user's field, as people write it: a list reads "a, b"."""
    if isinstance(value, list | tuple):
        text = ", ".join(map(group_value, value))
    elif isinstance(value, dict):
        text = ", ".join(f"{name}: {group_value(one)}" for name, one in value.items())
    elif isinstance(value, bool):
        text = str(value).lower()
    else:
        text = NONE if value is None else str(value)
    return text.strip() or "(empty)"


def scale_name(scale: Sequence[float] | None, suite: str | None) -> str | None:
    """A benchmark has one scale, which its results may not record. So it goes without."""
    return "{:g}-{:g}".format(*scale) if scale and not suite else None


def row_fields(row: ReportRow) -> dict[str, str | None]:
    """What was judged and how, under the names and in the words of a filter of cases."""
    return {field: row.get(field) for field in KEY_FIELDS} | {
        "setup": row.get("setup", DEFAULT_SETUP),
        "question": row["kind"],
        "scale": scale_name(row.get("scale"), row.get("suite")),
    }


def judge_name(row: ReportRow) -> str:
    """The judge with its strategy, unless that adds nothing."""
    plain = row["strategy"] in (row["judge"], "plain")
    return str(row["judge"]) if plain else f"{row['judge']} ({row['strategy']})"


def group_name(group: ReportRow) -> str:
    """Such as `topic "coding"` or `step 100`. Quotes show where a value that is words ends."""

    def quoted(value: object) -> str:
        text = group_value(value)
        is_words = isinstance(value, str | list | dict) and text != "(empty)"
        return f'"{text}"' if is_words else text

    return ", ".join(f"{name} {quoted(value)}" for name, value in group.items())


def group_values(group: ReportRow) -> str:
    values = [group_value(value) for value in group.values()]
    return ("; " if any("," in value for value in values) else ", ").join(values)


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


def is_picked(pick: str, fields: Iterable[object]) -> bool:
    """Whether --pick is one of these, such as a judge, or several with spaces between."""
    names = [field for field in fields if isinstance(field, str)]
    return pick in names or Counter(pick.split()) <= Counter(" ".join(names).split())
