"""Gives the opening's sentences their links to the cases behind them.

A link is made with every field of its row. `without_shared` then drops those that tell no two rows
of the report apart, so that an address stays short.
"""

from collections.abc import Sequence

from ..stats.rows import ReportRow
from .catalogue import ANY, Filter
from .columns import UNSCALED
from .document.blocks import Sentence, by_author
from .document.lines import cases_of, varying
from .kinds import figures_of
from .names import group_name, row_fields
from .wording import counted


def among(rows: Sequence[ReportRow]) -> Filter:
    """The narrowest filter that passes the cases of all these rows."""
    first, *others = (cases_of(row, row_fields(row)) for row in rows)
    return {name: one for name, one in first.items() if all(one == own.get(name) for own in others)}


def within(sentence: Sentence, row: ReportRow) -> Sentence:
    """The sentence, with its link narrowed to the cases of a row."""
    return sentence._replace(cases={**among([row]), **(sentence.cases or {})})


def to_outputs(text: str, row: ReportRow) -> Sentence:
    """To the cases that a row's main figure would have a reader look at first."""
    kind, cases, link = figures_of(row["kind"]), {}, "See the cases"
    first, share = next(iter(row.get("shares", {}).items()), ("", 0))
    if not row["ok"]:
        cases, link = {"kind": "failed"}, "See why"
    elif kind.outputs == 2 and (row.get("conclusion") or {}).get("basis") == "labels":
        cases, link = {"label": ANY}, "See the labelled pairs"
    elif row.get("losses"):
        cases = {**by_author({"verdict": "output 1"}, row)}
        loser = row.get("candidate", "output 2")
        link = f"See the {counted(row['losses'], 'pair')} that {loser} lost"
    elif kind.outputs == 1 and share:
        cases, link = {**kind.cases_of_share(first)}, f"See those judged {first}"
    elif kind.outputs == 1 and "mean_score" in row:
        cases, link = {"sort": "lowest"}, "See the lowest scores"
    return within(Sentence("outputs", text, cases, link), row)


def to_model(text: str, model: str, judged: ReportRow) -> Sentence:
    """To a model's cases, among those of the leaderboard that is on what was `judged`."""
    return within(Sentence("outputs", text, {"model": model}, f"See the cases of {model}"), judged)


def to_group(text: str, row: ReportRow) -> Sentence:
    """For a report of one row, in which the group alone picks out the cases."""
    cases = {**cases_of(row, ()), **({"sort": "lowest"} if "mean_score" in row else {})}
    return Sentence("outputs", text, cases, f"See the cases of {group_name(row['group'])}")


def to_mistakes(text: str, row: ReportRow) -> Sentence:
    """To the cases in which the judge and the labels differ."""
    cases, link = {"kind": "wrong"}, "See its mistakes"
    if row.get("accuracy") == 1 or row.get("kind") == UNSCALED:
        cases, link = {}, "See the cases"
    elif "accuracy" not in row and "mean_error" in row:
        cases, link = {"label": ANY, "sort": "error"}, "See its largest errors"
    return within(Sentence("judge", text, cases, link), row)


def without_shared(sentences: Sequence[Sentence], rows: Sequence[ReportRow]) -> list[Sentence]:
    shared = row_fields(rows[0]).keys() - set(varying(rows))

    def shortened(cases: Filter | None) -> Filter | None:
        return cases and {name: value for name, value in cases.items() if name not in shared}

    return [sentence._replace(cases=shortened(sentence.cases)) for sentence in sentences]
