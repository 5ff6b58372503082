"""The plain sentences that a report opens with: those on the models and those on the judge."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ..served import change_sentence, changes
from ..stats.rows import ReportRow
from . import links
from .across import Entry, board_of
from .claims import of_duel, of_leader
from .columns import Table
from .differences import Side, compared
from .document.blocks import Sentence
from .evidence import conclusion_on, evidence_on
from .extremes import of_benchmark, of_groups
from .figures import measures
from .judges import of_judges
from .kinds import figures_of
from .leaderboard import Leaderboard
from .names import namer
from .paired import paired
from .proxied import lacks_estimate, of_bounds, of_proxy
from .reasons import Terms, explanation
from .wording import MOST, counted, listed, main_figure, shown, with_interval


def _duel(entries: Sequence[tuple[Table, str]], rows: Sequence[ReportRow]) -> Iterator[Sentence]:
    """Which of two named sets of rated outputs is better, on the instructions that both answered.

    The `rows` that they stand in get the conclusion.
    """
    if any(table.is_biased for table, _ in entries):
        return
    name, title, _ = main_figure(rows[0])
    key = f"shares.{next(iter(rows[0]['shares']))}" if name == "shares" else "mean_score"
    sides = {own: Side(table, one) for table, own in entries if (one := measures(table).get(key))}
    if len(sides) < 2:
        return
    both = paired(*(side.measure for side in sides.values()))
    answered = min(len(np.unique(table.cases["cluster"])) for table, _ in entries)
    if 2 * len(np.unique(both.clusters)) < answered:
        return  # They are parts of one set, which happen to share a few.
    behind, ahead = sides if both.second.sum() >= both.first.sum() else reversed(sides)
    if not (made := compared(key, sides[behind], sides[ahead])):
        return
    text = of_duel(made._replace(terms=made.terms._replace(figure=name)), behind, ahead, title)
    for row in rows:
        row["conclusion"] = made.conclusion.fields() | {
            "of": ahead,
            "against": behind,
            "text": text,
        }
    yield Sentence("outputs", text, links.among(rows), "See the cases of both")


def _by_labels(table: Table, row: ReportRow) -> Iterator[str]:
    """The labels' figure comes before the judge's, where they show that one to be off."""
    name, title, _ = main_figure(row)
    path = f"shares.{next(iter(row['shares']))}" if name == "shares" else "mean_score"
    evidence = evidence_on(table, row, path)
    if evidence and evidence.labels and evidence._replace(all_labelled=False).labels_contradict():
        whose = f" of {row['candidate']}" if "candidate" in row else ""
        yield f"By the labels, the {title}{whose} is {Terms(name).estimate(evidence.labels)}."


def _weakest(row: ReportRow) -> Iterator[Sentence]:
    return (links.within(sentence, row) for sentence in figures_of(row["kind"]).weakest(row))


def _on_first_places(table: Table, row: ReportRow) -> str:
    """What overturns the lead of the output that was best most often, among three or more."""
    if figures_of(table.key.kind).outputs < 3:
        return ""
    found = conclusion_on(table, row, f"shares.{next(iter(row['shares']))}")
    return explanation(found, Terms("shares")) if found and found.overturned_by else ""


def _of_row(table: Table, row: ReportRow) -> Iterator[Sentence]:
    kind = figures_of(table.key.kind)
    if len(sources := table.sources()) == 2 and kind.outputs == 1 and row["ok"]:
        files = [(table.where(table.cases["source"] == code), name) for name, code in sources]
        yield from _duel(files, [row])
    if not row["ok"]:
        yield links.to_outputs(f"None of the {counted(row['n'], 'case')} could be scored.", row)
    elif lacks_estimate(row):
        yield links.to_outputs(of_bounds(row), row)
    elif "mean_reward" in row:
        rewarded = counted(row["completions"], "completion")
        text = f"The mean reward is {with_interval(row, 'mean_reward')} over {rewarded}."
        yield links.to_outputs(text, row)
        yield from _weakest(row)
    elif kind.outputs == 2:
        if "conclusion" in row:
            yield links.to_outputs(row["conclusion"]["text"], row)
    elif kind.headline in row:
        if first := next(_by_labels(table, row), None):
            alone = kind.summary({key: row[key] for key in row if not key.startswith("corrected_")})
            text = f"{first} By the judge alone, {alone[0].lower()}{alone[1:]}"
        else:
            text = kind.summary(row) + _on_first_places(table, row)
        yield links.to_outputs(text, row)
        yield from _weakest(row)


def _of_change(overall: Sequence[Entry]) -> Iterator[Sentence]:
    """A judge that changed, and the main figure under each of the models that stood behind it."""
    if not (changed := changes(*(table.served for table, _ in overall))):
        return
    text, row = change_sentence(changed), overall[0][1]
    if len(overall) == 1 and "versions" in row:
        name, title, _ = main_figure(row)
        parts = {model: main_figure(own, row)[2] for model, own in row["versions"].items()}
        each = [
            f"{shown(name, own[name])} by {model}" for model, own in parts.items() if name in own
        ]
        text += f" The {title} is {listed(each)}." if each else ""
        last = [*parts][-1]
        yield Sentence("judge", text, {"served_by": last}, f"See the cases of {last}")
    else:
        yield Sentence("judge", text, {})


def _of_models(entries: Sequence[Entry], boards: Sequence[Leaderboard]) -> Iterator[Sentence]:
    """For the rows of one judge, which differ in their models alone."""
    tables, rows = zip(*entries, strict=True)
    board, kind = board_of(rows[0], boards), figures_of(rows[0]["kind"])
    if scored := [(table, row) for table, row in entries if "benchmark_score" in row]:
        text = of_benchmark(scored, [row.get("candidate", "The candidate") for _, row in scored])
        yield Sentence("outputs", text, links.among([row for _, row in scored]))
    elif board and len(board.models) > 2:
        yield links.to_model(of_leader(board), board.models[0]["model"], board.judged)
        if len(rows) == 1:
            yield from _weakest(rows[0])
    else:
        if len(rows) == 2 and kind.outputs == 1 and all(row["ok"] for row in rows):
            names = [row.get("candidate", "The rest") for row in rows]
            yield from _duel(list(zip(tables, names, strict=True)), rows)
        for table, row in entries[:MOST]:
            yield from _of_row(table, row)


def opening(
    overall: Sequence[Entry],
    groups: Sequence[Entry],
    boards: Sequence[Leaderboard],
    recommendations: Sequence[str],
) -> list[Sentence]:
    """The most important come first. Where a judge is recommended, the models go by that one."""
    by_judge: defaultdict[Any, list[Entry]] = defaultdict(list)
    trusted = [entry for entry in overall if entry[1].get("recommended")] or overall
    for table, row in [entry for entry in trusted if entry[1]["ok"]] or trusted:
        if not table.suite.tests_judges:
            by_judge[table.key.without_models()].append((table, row))
    judges = {table.key.without_models() for table, row in overall if row["ok"]}
    name = namer([key.row() for key in judges] or [overall[0][1]])
    models = []
    for key, entries in list(by_judge.items())[:MOST]:
        prefix = f"By {name(key.row())}: " if len(judges) > 1 else ""
        for sentence in _of_models(entries, boards):
            models.append(sentence._replace(text=prefix + sentence.text))
    if len(overall) == 1:
        models += of_groups(overall[0][1], groups)
    if settled := of_proxy([row for _, row in overall]):
        models.append(Sentence("outputs", settled, {"kind": "proxy"}, "See the proxy's cases"))
    judge = list(of_judges(overall, recommendations))
    # A sweep of judges over outputs that have no authors is there to choose a judge.
    unnamed = not boards and not any("candidate" in row for _, row in overall)
    if recommendations and unnamed and all(figures_of(t.key.kind).outputs != 1 for t, _ in overall):
        models = []  # Which side of such pairs won tells nothing.
    said = [*judge, *models] if (recommendations and unnamed) or not by_judge else [*models, *judge]
    return links.without_shared([*_of_change(overall), *said], [row for _, row in overall])
