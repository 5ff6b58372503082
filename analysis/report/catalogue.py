"""How each figure is shown: its title, its format, its section and what its interval needs.

A figure is declared once, and the terminal, Markdown, the page and the sentences all go by that.
Those that several kinds of answer share are declared here. A kind of answer or a benchmark
declares its own at the top of its module, and they appear wherever a row has them:

    declare("f_score", "F-score", percent, "benchmark")

A field of a row that is not declared is only in `report --json`.
"""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal, NamedTuple

from ..stats.rows import ReportRow

Topic = Literal["benchmark", "outputs", "judge", "run", "leaderboard"]
"""What a figure is about, which decides its section of the report."""

Filter = Mapping[str, str]
"""Picks out cases in the page, such as `{"kind": "wrong"}`. `scripts/filters.js` has the names."""

ANY = "(any)"
"""As a value in a filter, it passes the cases that have any value."""


def percent(value: float) -> str:
    """Rounding never turns "nearly all" into "all"."""
    nearly_all = 0.999 < value < 1 - 1e-12
    return f"{99.9 if nearly_all else 100 * value:z.1f}%"


def decimal(value: float) -> str:
    return f"{value:z.2f}"


def score(value: float) -> str:
    """A score from 0 to 1 needs one more digit than a score from 1 to 5."""
    return f"{value:z.3f}" if abs(value) < 1 else decimal(value)


def count(value: float) -> str:
    return f"{value:,.0f}"


def dollars(value: float) -> str:
    if value >= 1 or not value:
        return f"${value:,.2f}"
    return f"${value:.4f}" if value >= 1e-3 else f"${value:.6f}"


class Figure(NamedTuple):
    """A row holds the figure under `key`, and perhaps `KEY_ci` and `KEY_bounds` beside it."""

    key: str
    title: str
    format: Callable[[float], str] = decimal
    about: Topic | None = None
    cases: Filter | None = {}
    """The cases that explain the figure, to which the page links it. None gives no link."""
    counts: bool = False
    """Whether it is the number or the share of those cases, so that at zero it has no link."""
    of_labels: bool = False
    """Whether a category's cases are those with its label, and not those judged to be in it."""
    minor: bool = False
    """Whether it comes last in its section, and is left out of breakdowns and charts."""
    omit_zero: bool = False
    """Whether it is left out where it is zero in every row."""
    even: float | None = None
    """The value that favours neither side, which a chart marks."""
    on_scale: bool = False
    """Whether it lies on the row's `scale`, which a chart then shows whole."""
    mean_over: str = "ok"
    """The count that it is a mean over, and so its weight when groups share a line."""
    lower_is_better: bool = False
    """Whether a case on which it rises broke, in `compare`."""

    def shown(self, value: float | None, unit: str = "%") -> str:
        """`unit` takes the place of a share's per cent sign."""
        return "unknown" if value is None else self.format(value).replace("%", unit)

    def is_in(self, row: ReportRow) -> bool:
        """An object by name, such as `shares`, is no figure until one name is picked from it."""
        return self.key in row and not isinstance(row[self.key], dict | list | str)

    def interval(self, row: ReportRow) -> str:
        """In brackets, with a star if the run could stop early and it does not allow for that."""
        if not (self.is_in(row) and (ends := row.get(f"{self.key}_ci"))):
            return ""
        text = "[{}, {}]".format(*(self.shown(end, "") for end in ends))
        repeated = row.get("benchmark_metric") if self.key == "benchmark_score" else None
        allows = (repeated or self.key) in (row.get("anytime_valid"), row.get("fixed_width"))
        return f"{text}*" if row.get("sequential") and not allows else text

    def bounds(self, row: ReportRow) -> str:
        """The worst and the best that the unscored cases could make it, if there are any."""
        bounds = (self.is_in(row) or "proxy" in row) and row.get(f"{self.key}_bounds")
        low, high = bounds if isinstance(bounds, list) else (0, 0)
        return f"{self.shown(low, '')} to {self.shown(high, '')}" if high - low > 1e-12 else ""


class Breakdown(NamedTuple):
    """A row holds under `key` the figures of each of its parts, such as its criteria.

    `title` is what one part is called, and `facet` the page's filter for that part's cases.
    """

    key: str
    title: str
    facet: str


_FIGURES: dict[str, Figure] = {}
BREAKDOWNS: dict[str, Breakdown] = {}
_MEMBER = re.compile(r"(\w+[.@])(.+)", re.DOTALL)


def declare(
    key: str, title: str, format: Callable[[float], str], about: Topic | None, **rules: Any
) -> None:
    """Figures are shown in the order of their declarations. `rules` are fields of `Figure`.

    A key that ends in "." or "@" stands for a family, such as `pass@` for `pass@5`. The rest of a
    member's key fills the braces in the title.
    """
    figure = Figure(key, title, format, about, **rules)
    if _FIGURES.setdefault(key, figure) != figure:
        raise ValueError(f"The figure {key!r} is already declared differently. Use another key.")


def declare_breakdown(key: str, title: str, facet: str) -> None:
    BREAKDOWNS[key] = Breakdown(key, title, facet)


def _family_and_member(key: str) -> tuple[str, str]:
    found = _MEMBER.fullmatch(key)
    return (found[1], found[2]) if found else (key, "")


def declared(key: str) -> Figure:
    """A figure that nobody declared goes by its key, and belongs to no section."""
    family, member = _family_and_member(key)
    if not (figure := _FIGURES.get(family)):
        return Figure(key, key.replace("_", " "))
    return figure._replace(key=key, title=figure.title.format(member)) if member else figure


def figures_in(rows: Iterable[ReportRow], *topics: Topic) -> list[Figure]:
    """The figures on these topics that any of the rows has."""
    rows, places = list(rows), {key: place for place, key in enumerate(_FIGURES)}

    def order(figure: Figure) -> tuple[bool, int, int]:
        family, _ = _family_and_member(figure.key)
        return figure.minor, topics.index(figure.about), places[family]

    def tells(figure: Figure) -> bool:
        values = (row[figure.key] for row in rows if figure.is_in(row))
        return any(value != 0 or not figure.omit_zero for value in values)

    every = map(declared, dict.fromkeys(key for row in rows for key in row))
    return sorted((one for one in every if one.about in topics and tells(one)), key=order)


_WRONG, _INCONSISTENT, _FAILED = ({"kind": kind} for kind in ("wrong", "inconsistent", "failed"))
_WON, _LOST, _TIED = ({"verdict": verdict} for verdict in ("output 2", "output 1", "tie"))
_UNPARSED, _ERROR, _SETTLED = {"status": "unparsed"}, {"status": "error"}, {"kind": "proxy"}
_LOWEST_FIRST, _FURTHEST_FIRST = {"sort": "lowest"}, {"sort": "error"}

declare("benchmark_score", "benchmark score", percent, "benchmark")

declare("corrected_win_rate", "corrected win rate", percent, "outputs", even=0.5)
declare("win_rate", "win rate", percent, "outputs", even=0.5)
declare("lc_win_rate", "length-controlled win rate", percent, "outputs", even=0.5)
declare(
    "corrected_mean_score",
    "corrected mean score",
    score,
    "outputs",
    cases=_LOWEST_FIRST,
    on_scale=True,
)
declare("mean_score", "mean score", score, "outputs", cases=_LOWEST_FIRST, on_scale=True)
declare("corrected_pass_rate", "corrected pass rate", percent, "outputs", cases=_LOWEST_FIRST)
declare("pass_rate", "pass rate", percent, "outputs", cases=_LOWEST_FIRST)
declare("met_rate", "share met", percent, "outputs", cases=_LOWEST_FIRST)
declare("corrected_shares", "corrected share", percent, "outputs")
declare("shares", "share", percent, "outputs")
declare("shares.", "share of {}", percent, "outputs")
declare("prompt_strict", "prompt strict", percent, "outputs", cases=_LOWEST_FIRST)
declare("instruction_strict", "instruction strict", percent, "outputs", cases=_LOWEST_FIRST)
declare("prompt_loose", "prompt loose", percent, "outputs", cases=_LOWEST_FIRST)
declare("instruction_loose", "instruction loose", percent, "outputs", cases=_LOWEST_FIRST)
declare("mean_reward", "mean reward", score, "outputs", cases=_LOWEST_FIRST)
declare("tie_rate", "no single best", percent, "outputs", cases=_TIED, counts=True)
declare("label_shares", "share by labels", percent, "outputs", of_labels=True)
declare("label_win_rate", "win rate by labels", percent, "outputs", minor=True)
declare("label_mean_score", "mean score by labels", score, "outputs", minor=True)
declare("label_pass_rate", "pass rate by labels", percent, "outputs", minor=True)
declare("weighted_win_rate", "weighted win rate", percent, "outputs", minor=True)
declare("wins", "wins", count, "outputs", cases=_WON, counts=True, minor=True)
declare("losses", "losses", count, "outputs", cases=_LOST, counts=True, minor=True)
declare("ties", "ties", count, "outputs", cases=_TIED, counts=True, minor=True)
declare("passed", "passed", count, "outputs", cases={"min": "1"}, counts=True, minor=True)
declare("score_sd", "standard deviation", decimal, "outputs", minor=True)
declare("mean_length", "mean length", count, "outputs", minor=True, mean_over="n")

declare("accuracy", "accuracy", percent, "judge", cases=_WRONG, mean_over="labelled")
declare(
    "mean_error",
    "mean error",
    decimal,
    "judge",
    cases=_FURTHEST_FIRST,
    mean_over="labelled",
    lower_is_better=True,
)
declare("kappa", "kappa", decimal, "judge", cases=_WRONG)
declare("precision", "precision", percent, "judge", cases=_WRONG)
declare("recall", "recall", percent, "judge", cases=_WRONG, of_labels=True)
declare("kendall_tau", "Kendall's tau", decimal, "judge", cases=_FURTHEST_FIRST)
declare("spearman", "Spearman's rho", decimal, "judge", cases=_FURTHEST_FIRST)
declare("agreement", "agreement of orders", percent, "judge", cases=_INCONSISTENT)
declare("first_rate", "first shown wins", percent, "judge", cases=_INCONSISTENT, even=0.5)
declare("longer_rate", "longer wins", percent, "judge", even=0.5)
declare("longest_rate", "longest wins", percent, "judge")
declare("length_correlation", "correlation with length", decimal, "judge", even=0)
declare("alpha", "alpha", decimal, "judge")
declare("rater_alpha", "rater alpha", decimal, "judge")
declare("unanimous", "unanimous", percent, "judge", minor=True)
declare("rater_unanimous", "rater unanimous", percent, "judge", minor=True)
declare("labelled", "labelled", count, "judge", cases={"label": ANY}, minor=True)

declare("n", "cases", count, "run")
declare("ok", "scored", count, "run", cases={"status": "ok"}, counts=True)
declare("proxy", "settled by a proxy", count, "run", cases=_SETTLED, counts=True, omit_zero=True)
declare("audited", "audited", count, "run", cases=None, omit_zero=True)
declare("unjudged", "unjudged", count, "run", cases=_FAILED, counts=True)
declare("unparsed", "unparsed", count, "run", cases=_UNPARSED, counts=True, omit_zero=True)
declare("error", "error", count, "run", cases=_ERROR, counts=True, omit_zero=True)
declare("missing", "missing", count, "run", cases=None, omit_zero=True)
declare("coverage", "coverage", percent, "run", cases=_FAILED, omit_zero=True)
declare("calls", "calls", count, "run", cases=None, omit_zero=True)
declare("cache_hits", "cache hits", count, "run", cases=None, omit_zero=True)
declare("input_tokens", "input tokens", count, "run", cases=None, omit_zero=True)
declare("output_tokens", "output tokens", count, "run", cases=None, omit_zero=True)
declare("cost", "cost paid", dollars, "run", cases=None, omit_zero=True)
declare("cost_alone", "cost with no cache", dollars, "run", cases=None, omit_zero=True)
declare("tokens_alone", "tokens with no cache", count, "run", cases=None, omit_zero=True)

declare("rating", "rating", count, "leaderboard")
declare("judge_rating", "rating by the judge", count, "leaderboard")
declare("comparisons", "comparisons", count, "leaderboard")

declare_breakdown("versions", "Served by", "served_by")
declare_breakdown("sources", "File", "source")
declare_breakdown("subsets", "Subset", "meta.subset")
declare_breakdown("types", "Type", "meta.instruction_id_list")
declare_breakdown("criteria", "Criterion", "criterion")
declare_breakdown("tags", "Tag", "tag")
