"""Leaderboards, and each model against each other, as charts."""

import itertools
from collections.abc import Collection, Iterator, Sequence

from ...stats.rows import ReportRow
from ..across import board_of
from ..catalogue import declared, figures_in
from ..claims import of_leader
from ..leaderboard import Leaderboard
from ..names import group_values, judge_name, namer
from ..wording import TIED, counted, listed, tied
from .blocks import Bullets, Chart, Document, Heading, Line, Listing, Plot, TextBlock
from .lines import cases_of, failures, lines_of, listing, plots, rows_of, varying

MOST_LISTED = 25
MOST_OPPONENTS = 12

_LEGEND = (
    "A lead of 100 points wins 64% of comparisons. All the possible ranks hold together with 95% "
    "confidence."
)


def _models(board: Leaderboard, fields: Collection[str]) -> list[Line]:
    cases = cases_of(board.judged, fields)
    return [
        Line(row["model"], row, {**cases, "model": row["model"]}, badge=_island(row))
        for row in board.models
    ]


def _island(row: ReportRow) -> str:
    return f"island {row['island']}" if "island" in row else ""


def _effects(board: Leaderboard) -> str:
    if not board.effects:
        return ""
    worth = [f"{feature} {points:+z.0f}" for feature, points in board.effects.items()]
    return f"The judge gave an output with twice as much so many points: {listed(worth)}."


def _source(board: Leaderboard) -> str:
    return "The ratings, ranks and win rates are by the labels." if board.by_labels else ""


def _listing(board: Leaderboard) -> Listing:
    """The number of prompts is shown only where it differs much between the models."""
    by_judge = declared("judge_rating")
    raw = declared("mean_score" if "mean_score" in board.models[0] else "win_rate")
    prompts = [row["prompts"] for row in board.models]
    uneven = min(prompts) < 0.9 * max(prompts)
    lines = []
    for line in _models(board, ()):
        row, (best, worst) = line.row, line.row["rank_ci"]
        ranks = str(row["rank"]), f"{best} to {worst}" if best < worst else str(best)
        rating, interval, _ = line.texts(declared("rating"))
        rest = line.texts(by_judge)[0], line.texts(raw)[0], f"{row['prompts']:,}" if uneven else ""
        lines.append((line.name, str(row.get("island", "")), *ranks, rating, interval, *rest))
    headers = ("island", "rank", "possible ranks", "rating", "95% interval", by_judge.title)
    return Listing("Model", (*headers, raw.title, "prompts"), lines)


def _ties(board: Leaderboard) -> Iterator[TextBlock]:
    """Each tie once, under the model that stands higher."""
    ties, passed = [], set()
    for row in board.models:
        passed.add(row["model"])
        if below := [name for name in row["tied_with"] if name not in passed]:
            ties.append(f"{row['model']} is {tied(below)}.")
    if ties:
        yield f"{TIED}:"
        yield Bullets(ties[:MOST_LISTED])
    if len(ties) > MOST_LISTED:
        yield "--leaderboard --json gives the other models' ties, in `tied_with`."


def _names(boards: Sequence[Leaderboard]) -> list[str]:
    judged = [board.judged for board in boards]
    several = len(judged) > 1 or any(row["group"] for row in judged)
    return list(map(namer(judged) if several else judge_name, judged))


def _as_text(boards: Sequence[Leaderboard]) -> Iterator[TextBlock]:
    for board, name in zip(boards[:MOST_LISTED], _names(boards), strict=False):
        prompts = counted(board.prompts, "prompt")
        yield Heading(f"Leaderboard: {name}, {prompts}")
        yield _listing(board)
        yield from _ties(board)
        yield _source(board)
        yield _effects(board)
        yield Bullets(board.warnings)
    if boards:
        yield _LEGEND
    if len(boards) > MOST_LISTED:
        yield f"These are {MOST_LISTED} of {len(boards):,}. --leaderboard --json gives all."


def leaderboard_chart(
    boards: Sequence[Leaderboard], in_text: Sequence[Leaderboard], fields: Collection[str]
) -> Chart:
    """The reader chooses among the `boards`. Text shows those `in_text`, one after another."""
    rankings = []
    for board, name in zip(boards, _names(boards), strict=True):
        keys = ("rating", "judge_rating", "win_rate", "mean_score", "comparisons")
        figures = [declared(key) for key in keys if key in board.models[0]]
        caption = " ".join(filter(None, (_source(board), _LEGEND, _effects(board))))
        lines = _models(board, fields)
        rankings.append(Plot(name, "ranking", lines, figures, caption, board.warnings))
    return Chart("Leaderboard", rankings, list(_as_text(in_text)))


def ratings_by_group(title: str, boards: Sequence[Leaderboard], fields: Collection[str]) -> Chart:
    """Each model in each group, in the order of the whole run's leaderboard."""
    grouped = [board for board in boards if board.judged["group"]]
    judges: list[ReportRow] = [board.judged | {"group": {}} for board in grouped]
    name, several = namer(judges), bool(varying(judges))
    lines = [
        line._replace(
            name=f"{line.name}, by {name(judge)}" if several else line.name,
            column=group_values(board.judged["group"]),
            badge="",
        )
        for board, judge in zip(grouped, judges, strict=True)
        for line in _models(board, fields)
    ]
    order = {row["model"]: at for board in boards[:1] for at, row in enumerate(board.models)}
    lines.sort(key=lambda line: order.get(line.row["model"], len(order)))
    figures = figures_in(rows_of(lines), "leaderboard", "outputs")
    return Chart(title, plots(lines, figures), list(_as_text(grouped)))


def _from_the_other_side(line: Line) -> Line:
    ends = [1 - end for end in reversed(line.row.get("win_rate_ci", ()))]
    row = line.row | {"win_rate": 1 - line.row["win_rate"], "win_rate_ci": ends}
    return line._replace(name=line.column, column=line.name, row=row)


def _matrix(lines: Sequence[Line], board: Leaderboard, title: str) -> list[Plot]:
    """Each of the board's models against each other, best first. A pairing fills two cells."""
    models = [row["model"] for row in board.models]
    sides = [
        line._replace(name=line.row["candidate"], column=line.row["baseline"])
        for line in lines
        if board_of(line.row, [board])
        and {line.row.get("candidate"), line.row.get("baseline")} <= set(models)
    ]
    met = {(one.name, one.column): one for one in (*map(_from_the_other_side, sides), *sides)}
    cells = [
        met.get((name, column), Line(name, {}, column=column))
        for name, column in itertools.product(models, repeat=2)
    ]
    caption = "The win rate that the judge gives each row's model against each column's."
    return [Plot(title, "heat map", cells, [declared("win_rate")], caption)] if sides else []


def head_to_head(rows: Sequence[ReportRow], boards: Sequence[Leaderboard], in_text: bool) -> Chart:
    """The rows of pairings. They make a matrix for each judge that compared a few models."""
    lines = [line for line in lines_of(rows) if "win_rate" in line.row]
    win_rate, *counts = map(declared, ("win_rate", "wins", "losses", "ties"))
    table = listing("Head to head", lines, [win_rate, *counts], [win_rate])
    whole = [board for board in boards if not board.judged["group"]]
    matrices = []
    for board, name in zip(whole, _names(whole), strict=True):
        if len(board.models) <= MOST_OPPONENTS:
            matrices += _matrix(lines, board, name if len(whole) > 1 else "win rate")
    return Chart("Head to head", matrices, [table] if in_text else [])


def leaderboard_document(boards: Sequence[Leaderboard], unmet: Sequence[str] = ()) -> Document:
    boards = [board for board in boards if board.models]
    whole = [board for board in boards if not board.judged["group"]]
    leaders = [of_leader(board) for board in whole]
    if len(whole) > 1:
        leaders = [f"By {name}: {text}" for name, text in zip(_names(whole), leaders, strict=True)]
    fields = varying([board.judged for board in boards])
    return [failures(unmet), *leaders, leaderboard_chart(boards, boards, fields)]
