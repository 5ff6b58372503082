"""What a reader should know before trusting a row, in plain words."""

from collections.abc import Iterator

import numpy as np

from ..conclusion import NEGLIGIBLE
from ..stats.correction import MIN_LABELS
from ..stats.intervals import FEW, Array
from ..stats.rows import ReportRow
from .columns import PAIR, RATING, UNSCALED, Table
from .coverage import shortfall
from .figures import counts
from .kinds import figures_of
from .proxied import proxy_cautions
from .random_labels import answers_of

MOSTLY = 0.7
NEARLY_ALWAYS = 0.9
CORRELATED = 0.2
"""A rank correlation of scores with length that is worth a warning, once it is shown."""


def of_runs(table: Table, row: ReportRow | None = None) -> Iterator[str]:
    """Runs that were cut short or free to stop early."""
    yield from shortfall(table.plans)
    if row and (name := row.get("fixed_width")):
        yield (
            f"The run could stop at a width. The interval of the {name.replace('_', ' ')} allows "
            "for that, and the other intervals (*) do not."
        )
    elif row and (name := row.get("anytime_valid")):
        yield (
            f"The run could stop early. The {name.replace('_', ' ')}'s interval is "
            "anytime-valid, so it allows for that. The other intervals (*) do not, and may be too "
            "narrow."
        )
    elif "sequential" in table.flags:
        yield (
            "The run could stop early. These intervals (*) do not allow for that, and may be too "
            "narrow."
        )


def _coverage(table: Table, row: ReportRow) -> Iterator[str]:
    if row["ok"] < row["n"]:
        kinds = ", ".join(f"{kind} {count:,}" for kind, count in table.errors.most_common(4))
        text = f"Only {row['ok']:,} of {row['n']:,} cases were scored (not scored: {kinds})."
        if "win_rate" in row:
            low, high = row["win_rate_bounds"]
            rest = "The rest and the missing cases" if "missing" in row else "The rest"
            text += f" {rest} could put the win rate anywhere from {low:.1%} to {high:.1%}."
        elif "mean_score" in row and table.scale is None and table.key.kind in (RATING, UNSCALED):
            text += " The mean's bounds assume that the rest lie within the scores seen."
        if (
            row["unparsed"] > table.errors["abstained"]
            and "accuracy" in row
            and row["kind"] == PAIR
        ):
            text += " Accuracy counts an unparsed vote as wrong."
        yield text
    scored = table.cases["cluster"][table.cases["status"] == 0]
    if 0 < (count := len(np.unique(scored))) < FEW:
        yield f"With so few instructions ({count}), the figures and their intervals are rough."
    if "estimated" in table.flags:
        yield "Tokens and cost are partly estimated: the provider did not report them all."


def _chance(row: ReportRow) -> Iterator[str]:
    # Where all labels are the same, kappa is 0 for any judge.
    alike = row.get("label_win_rate", row.get("label_mean_score")) in (0, 1)
    alike |= sum(any(line.values()) for line in row.get("confusion", {}).values()) == 1
    if "accuracy" in row and row["kind"] == PAIR:
        value, (low, high) = row["accuracy"], row["accuracy_ci"]
        if value < 0.55 and row["unparsed"] > row["ok"]:
            yield (
                f"{'Most of the' if row['ok'] else 'The'} judge's replies could not be read as "
                "verdicts, so its accuracy says little of its judgement. Look at their text."
            )
        elif high < 0.5:
            yield f"The judge is worse than chance: its accuracy is {value:.1%}."
        elif value < 0.55 or (low <= 0.5 and value < MOSTLY):
            yield f"The judge is near chance: its accuracy is {value:.1%}, and a coin gets 50%."
        elif row.get("kappa_ci", (1, 1))[1] < 0.2 and not alike:
            yield f"The judge is near chance: its kappa is only {row['kappa']:.2f}."
        return
    for name in ("kendall_tau",) if alike else ("kappa", "kendall_tau"):
        if name in row and (
            row[name] < 0.1 or row.get(f"{name}_ci", (1, 1))[0] <= 0 < 0.3 - row[name]
        ):
            yield f"The judge is near chance, or worse: {name} with the labels is {row[name]:.2f}."


def unfit(row: ReportRow) -> bool:
    """Whether the judge was not shown to beat chance. One score for all cases does not."""
    return any(_chance(row)) or (row.get("score_sd") == 0 and row.get("mean_error", 0) > 0)


def not_at_random(cases: Array) -> Array:
    """A mask of the cases whose labels are no random sample."""
    return np.asarray(~np.isnan(cases["label"]) & np.isnan(cases["truth"]))


def on_random_labels(table: Table, row: ReportRow) -> ReportRow:
    """The figures that show if a judge beats chance. Picked cases may be hard for any judge."""
    if not (picked := not_at_random(table.cases)).any():
        return row
    if np.isnan(table.cases["truth"]).all():
        return {}
    rest = table.where(~picked)
    return table.key.row() | counts(rest.cases) | figures_of(table.key.kind).figures(rest)


def _near_chance(table: Table, row: ReportRow) -> Iterator[str]:
    if np.isnan(table.cases["truth"]).all() or table.is_biased or not any(_chance(row)):
        return
    shown = on_random_labels(table, row)
    for text in _chance(shown):
        yield text if shown is row else f"{text} That is on the random labels alone."


def _leans(row: ReportRow, name: str) -> bool:
    """Whether a share is shown to be off a half by five points, or off it and seems far off."""
    if name not in row:
        return False
    low, high = row[f"{name}_ci"]
    far_off = max(row[name], 1 - row[name]) >= MOSTLY
    return bool(max(low - 0.5, 0.5 - high) > (0 if far_off else NEGLIGIBLE))


def _follows(share: float) -> str:
    return "The judge mostly follows" if share >= MOSTLY else "The judge partly follows"


def _position(table: Table, row: ReportRow) -> Iterator[str]:
    if not _leans(row, "first_rate"):
        return
    rate, lean = row["first_rate"], table.cases["lean"][table.cases["status"] == 0]
    share, place = (rate, "first") if rate > 0.5 else (1 - rate, "second")
    votes = f"{share:.0%} of its votes go to the output shown {place}"
    if abs(lean.sum()) == len(lean):
        yield (
            f"The judge may follow position: {votes}, which was always the same output. "
            "Judge with --orders both to tell."
        )
    else:
        effect = "Those votes even out between the sides, but they pull the win rate towards 50%."
        yield f"{_follows(share)} position: {votes}. {effect if 'win_rate' in row else ''}".strip()


def _length_of_pairs(table: Table, row: ReportRow) -> Iterator[str]:
    if not _leans(row, "longer_rate"):
        return
    rate, labels = row["longer_rate"], row.get("label_longer_rate")
    side, share = ("longer", rate) if rate > 0.5 else ("shorter", 1 - rate)
    won = f"the {side} output wins {share:.0%} of decided pairs"
    first, second = table.cases["length_1"], table.cases["length_2"]
    lopsided = max((first > second).sum(), (second > first).sum()) / (first != second).sum()
    if labels is None and lopsided >= NEARLY_ALWAYS:
        yield (
            f"One side is nearly always the longer, and {won}. Length and model cannot be "
            "told apart here. Labels would tell if the wins are deserved."
        )
    elif labels is None:
        yield f"{_follows(share)} length: {won}. Labels would tell if that is deserved."
    elif share - (deserved := labels if rate > 0.5 else 1 - labels) >= 0.1:
        yield f"{_follows(share)} length: {won}, against {deserved:.0%} by the labels."


def _length_of_ratings(row: ReportRow) -> Iterator[str]:
    low, high = row.get("length_correlation_ci", (0, 0))
    if max(low, -high) <= CORRELATED:
        return
    value, labels = row["length_correlation"], row.get("label_length_correlation")
    said = (
        f"{_follows(abs(value))} length: its scores have a rank correlation of {value:.2f} with it"
    )
    if labels is None:
        yield f"{said}. Labels would tell if that is deserved."
    elif np.sign(value) * (value - labels) >= CORRELATED:
        yield f"{said}, against {labels:.2f} for the labels."


def _labels(table: Table, row: ReportRow) -> Iterator[str]:
    labelled, random = table.cases["labelled"], ~np.isnan(table.cases["truth"])
    correctable = any(f"label_{name}" in row for name in ("win_rate", "mean_score", "shares"))
    cases, *asked = answers_of(table)
    answers = (cases, *(own for parts in asked for own in table.by_name(parts).values()))
    picked = max(int(not_at_random(one).sum()) for one in answers)
    if picked and "picked labels" in table.flags:
        yield (
            f"{picked:,} of the cases came with a label, and may have been picked by hand. They "
            "count towards the judge's accuracy, and correct no figure. If they are a random "
            "sample, add --random-labels."
        )
    elif picked and "uneven labels" not in table.flags:
        yield (
            f"{picked:,} labelled cases were picked for being doubtful. They count against the "
            "judge's accuracy, which they understate, and do not feed the correction."
        )
    parts = (row, *row.get("criteria", {}).values())
    off = sum(part.get("labels_off_scale", 0) for part in parts)
    if off and table.key.categories:
        names = ", ".join(table.key.categories)
        yield f"{off:,} labels are none of the judge's categories ({names}), and are left out."
    elif off:
        scale = next(
            part.get("scale") or row["scale"] for part in parts if "labels_off_scale" in part
        )
        yield (
            "{:,} labels lie outside the judge's scale, {:g}-{:g}, so there is no corrected mean "
            "or mean error. Rank correlations still hold. Judge with the labels' --scale."
        ).format(off, *scale)
    elif helped := [part for part in parts if "labels_used" in part]:
        used, saved = min((part["labels_used"], part["labels_saved"]) for part in helped)
        yield (
            f"The corrected figure holds only if the {used:,} labelled cases were picked at "
            f"random. With the judge they are worth {used + saved:,} labels: {saved:,} saved."
        )
    elif correctable and random.any() and (~labelled & (table.cases["status"] == 0)).any():
        yield f"To correct the judge's bias, label {MIN_LABELS} or more instructions at random."


def cautions(table: Table, row: ReportRow) -> list[str]:
    return [
        *of_runs(table, row),
        *proxy_cautions(table, row),
        *_coverage(table, row),
        *_near_chance(table, row),
        *_position(table, row),
        *_length_of_pairs(table, row),
        *_length_of_ratings(row),
        *_labels(table, row),
    ]
