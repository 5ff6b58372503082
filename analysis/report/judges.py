"""Sentences on the judges: how well they match the labels, and which one to choose."""

from collections.abc import Iterator, Sequence

from ..stats.rows import ReportRow
from . import links
from .across import Entry
from .cautions import not_at_random, on_random_labels, unfit
from .columns import Table
from .document.blocks import Sentence
from .extremes import of_benchmark
from .names import judge_name, namer
from .proxied import on_accuracy
from .wording import MOST, with_interval


def _against_labels(row: ReportRow) -> str | None:
    if "accuracy" in row:
        return f"matches {with_interval(row, 'accuracy')} of the labels"
    if "mean_error" in row:
        return f"is off the labels by {with_interval(row, 'mean_error')} on average"
    if "kendall_tau" in row:
        return f"has a rank correlation of {with_interval(row, 'kendall_tau')} with the labels"
    own = row.get("criteria", {})
    if errors := {name: own[name]["mean_error"] for name in own if "mean_error" in own[name]}:
        worst = max(errors, key=errors.__getitem__)
        error = with_interval(own[worst], "mean_error")
        return f'is furthest from the labels on "{worst}", where it is off by {error} on average'
    return None


def _on_picked_labels(table: Table) -> str:
    if table.is_biased:
        return f" {on_accuracy(table)}"
    if "picked labels" in table.flags:
        return " Those labels may have been picked by hand, and so say little of the rest."
    if not (picked := int(not_at_random(table.cases).sum())):
        return ""
    labelled = int(table.cases["labelled"].sum())
    which = "The labels are" if picked == labelled else f"Of {labelled:,} labels, {picked:,} are"
    return f" {which} no random sample, and any judge does worse on cases picked as doubtful."


def of_judges(entries: Sequence[Entry], recommendations: Sequence[str]) -> Iterator[Sentence]:
    rows = [row for _, row in entries]
    chosen = [row for row in rows if row.get("recommended")]
    doubts = (_on_picked_labels(table) for table, _ in entries if len(recommendations) == 1)
    doubt = next(filter(None, doubts), "")
    for text in (recommendation + doubt for recommendation in recommendations[:MOST]):
        is_only_choice = len(chosen) == len(recommendations) == 1
        yield links.to_mistakes(text, chosen[0]) if is_only_choice else Sentence("judge", text, {})
    tested = [one for one in entries if one[0].suite.tests_judges and "benchmark_score" in one[1]]
    name = namer(rows) if len(rows) > 1 else judge_name
    for suite in dict.fromkeys(row["suite"] for _, row in tested):
        own = [(table, row) for table, row in tested if row["suite"] == suite]
        text = of_benchmark(own, [name(row) for _, row in own])
        yield Sentence("judge", text, links.among([row for _, row in own]))
    labelled = [(table, row, said) for table, row in entries if (said := _against_labels(row))]
    if not (recommendations or tested):
        for table, row, said in labelled[:MOST]:
            named = len(rows) > 1 and "candidate" in row
            where = f" on the outputs of {row['candidate']}" if named else ""
            doubt = _on_picked_labels(table)
            if not table.is_biased and unfit(row) and unfit(on_random_labels(table, row)):
                doubt += " It is not shown to be better than chance."
            yield links.to_mistakes(f"The judge {judge_name(row)} {said}{where}.{doubt}", row)
    on_settled = any(table.cases["labelled"][table.settled].any() for table, _ in entries)
    if not (labelled or on_settled) and any(row["ok"] and "suite" not in row for row in rows):
        yield Sentence(
            "judge",
            "No label checks the judge, so these figures include any bias that it has. "
            "`judgeline review` writes a sample to label.",
        )
