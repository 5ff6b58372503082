"""Figures as they read in a sentence."""

from collections.abc import Sequence

from ..stats.rows import ReportRow
from .catalogue import declared, figures_in

MOST = 4
"""So many judges or candidates get sentences of their own. The tables have the rest."""

MOST_TIED = 5

TIED = (
    "Models are tied if they are too close to call, or if length, position, unjudged cases or a "
    "change of judge could explain their gap"
)


def shown(name: str, value: float | None, unit: str = "%") -> str:
    """A value of the figure `name`, in the format that it was declared with."""
    return declared(name).shown(value, unit)


def gap(name: str, value: float) -> str:
    """A difference between two values of a figure. That between shares is in points."""
    return shown(name, value, " points")


def between(name: str, ends: Sequence[float]) -> str:
    return "{} to {}".format(*(shown(name, end) for end in ends))


def with_interval(row: ReportRow, name: str, like: str | None = None) -> str:
    """A figure and its interval, for a sentence. It is written as the figure `like` would be."""
    text, ends = shown(like or name, row[name]), row.get(f"{name}_ci")
    return f"{text} (95% interval {between(like or name, ends)})" if ends else text


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def listed(names: Sequence[str], most: int = 4) -> str:
    """Such as "a, b and c", or "a, b, c and 9 more"."""
    if len(names) > most:
        names = [*names[: most - 1], f"{len(names) - most + 1:,} more"]
    return " and ".join(filter(None, (", ".join(names[:-1]), names[-1])))


def tied(models: Sequence[str]) -> str:
    """Who a model is tied with, best first. Of many, the highest and the lowest are named."""
    if len(models) > MOST_TIED:
        return f"tied with {len(models):,} models, from {models[0]} down to {models[-1]}"
    return f"tied with {listed(models, MOST_TIED)}"


def of_name(row: ReportRow, name: str) -> ReportRow:
    """One name's part of the figures that are objects by name, such as `shares` and `shares_ci`."""
    by_name = ("shares", "corrected_shares", "label_shares", "precision", "recall")
    keys = (figure + suffix for figure in by_name for suffix in ("", "_ci", "_bounds"))
    return {key: row[key][name] for key in keys if name in row.get(key, ())}


def correction(row: ReportRow, name: str, like: str | None = None) -> str:
    """A sentence to follow a raw figure, if labels corrected it, and how many more would help."""
    if name not in row:
        return ""
    text = f" Corrected by {row['labels_used']:,} labels, it is {with_interval(row, name, like)}."
    if "labels_needed" in row:
        text += (
            f" About {row['labels_needed']:,} random labels in all would narrow that to "
            f"±{gap(like or name, row['labels_needed_margin'])}."
        )
    return text


def as_rate(row: ReportRow, name: str) -> ReportRow:
    """The row with its mean score under another `name`: a mean of ones and zeros is a share."""
    renamed = {key.replace("mean_score", name): row[key] for key in row if key != "score_sd"}
    for key in ("anytime_valid", "fixed_width", "benchmark_metric"):
        if row.get(key) == "mean_score":
            renamed[key] = name
    return renamed


def main_figure(row: ReportRow, like: ReportRow | None = None) -> tuple[str, str, ReportRow]:
    """The one figure that stands for a row: its key, its title, and the row with it as a number.

    Of several shares it is the first, in the row that this one is `like`.
    """
    like = like or row
    for name in ("benchmark_score", "mean_reward"):
        if name in like:
            return name, declared(name).title, row
    if "passed" in like:
        return "pass_rate", declared("pass_rate").title, as_rate(row, "pass_rate")
    if "proxy" in like:  # It may have only the bounds of its figures.
        like = {key.removesuffix("_bounds"): value for key, value in like.items()}
    if "shares" in like and "mean_score" not in like:
        first = next(iter(like["shares"]))
        rest = {key: value for key, value in row.items() if not key.startswith("shares")}
        return "shares", declared(f"shares.{first}").title, rest | of_name(row, first)
    name = "win_rate" if "win_rate" in like else "mean_score"
    if name not in like:  # A kind of answer with neither goes by its first figure.
        name = next((one.key for one in figures_in([like], "outputs") if not one.minor), name)
    return name, declared(name).title, row
