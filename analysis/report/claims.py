"""The sentences that state a conclusion: on a pairing, a difference or the best of many models."""

from ..conclusion import Conclusion
from ..stats.rows import ReportRow
from .catalogue import declared
from .differences import Compared
from .leaderboard import RATING_TERMS, Leaderboard
from .reasons import Terms, explanation
from .wording import correction, counted, listed, shown, with_interval


def of_pairing(found: Conclusion, row: ReportRow) -> str:
    ours, theirs = row.get("candidate", "output 2"), row.get("baseline", "output 1")
    terms, pairs = Terms("win_rate", "pairs"), counted(row["ok"], "pair")
    rate, rest = terms.estimate(found.leading), explanation(found, terms)
    claim = f"{ours} is {'better' if found.side > 0 else 'worse'} than {theirs}"
    neither = f"difference is shown between {ours} and {theirs}"
    if found.by_labels and found.side and found.side == found.apparent:
        return f"{claim}: its win rate is {rate} by the labels.{rest}"
    if found.by_labels and found.side:
        return f"By the labels, {claim}, with a win rate of {rate}.{rest}"
    if found.by_labels:
        return f"By the labels, no {neither}: {ours} has a win rate of {rate}.{rest}"
    if not found.evidence.labels_only_hint():
        rest += correction(row, "corrected_win_rate")
    if found.overturned_by:
        return f"No {neither}. The judge gives {ours} a win rate of {rate} over {pairs}.{rest}"
    claim = claim if found.side else f"{ours} against {theirs} is too close to call"
    return f"{claim}: its win rate is {rate} over {pairs}.{rest}"


def of_duel(made: Compared, behind: str, ahead: str, title: str) -> str:
    """Of two sets of rated outputs. The second side is the one that the judge put `ahead`."""
    found, terms = made.conclusion, made.terms
    gap, rest = terms.estimate(found.leading), explanation(found, terms)
    shared = f"on the {terms.counted(len(made.both.clusters))} that both have"
    higher, lower = (ahead, behind) if found.side > 0 else (behind, ahead)
    claim, neither = f"{higher} has a higher {title} than {lower}", f"{ahead} and {behind}"
    if found.by_labels:
        claim = claim if found.side else f"no difference is shown between {neither}"
        return f"By the labels, {claim}: the gap from {behind} to {ahead} is {gap} {shared}.{rest}"
    if found.side:
        return f"{claim}, by {gap} {shared}."
    if found.overturned_by:
        return (
            f"No difference is shown between {neither}. The judge puts {ahead} ahead in {title} "
            f"by {gap} {shared}.{rest}"
        )
    return (
        f"{ahead} against {behind} is too close to call: its {title} is higher by {gap} "
        f"{shared}.{rest}"
    )


def of_difference(made: Compared) -> str:
    """Of the two sides of `compare`."""
    found, terms, both = made.conclusion, made.terms, made.both
    title, rest = declared(terms.figure).title, explanation(found, terms)
    gap = f"a difference of {terms.estimate(found.leading)} on {terms.counted(len(both.clusters))}"
    claim = f"second's {title} is {'higher' if found.side > 0 else 'lower'} than the first's"
    if found.by_labels:
        claim = f"the {claim}" if found.side else f"no difference in the {title} is shown"
        return f"By the labels, {claim}: they give {gap}.{rest}"
    first, second = (shown(terms.figure, side.mean()) for side in (both.first, both.second))
    figures = f"{second} against {first}, {gap}.{rest}"
    if found.side:
        return f"The {claim}: {figures}"
    if found.leading.low == found.leading.high == 0:
        return f"The {title} is {first} on both sides, which do not differ in any case."
    if found.overturned_by:
        return f"No difference in the {title} is shown. The judge gives the second {figures}"
    return f"The {title} is too close to call. The second has {figures}"


def of_leader(board: Leaderboard) -> str:
    top, size, found = board.models[0], len(board.models), board.conclusion
    rating = f"a rating of {with_interval(top, 'rating')}"
    if board.control and not board.by_labels:
        rating += f" at equal {listed(board.control)}"
    if found is None:
        return (
            f"None of the {size:,} models can be called the best, as they fall into groups that "
            f"never met. {top['model']} leads the largest group, with {rating}."
        )
    if found.side:
        second = board.models[1]
        text = (
            f"{top['model']} is the best of {size:,} models, with {rating}. It is clearly ahead of "
            f"the next, {second['model']}, at {shown('rating', second['rating'])}."
        )
    else:
        text = f"The best of {size:,} models is too close to call."
        if found.overturned_by:
            text = f"None of the {size:,} models is shown to be ahead."
        text += (
            f" {top['model']} leads with {rating}, but cannot be told apart from "
            f"{listed(top['tied_with'])}."
        )
    if found.by_labels:
        text = f"By the labels: {text}"
    favourite = max(board.models, key=lambda row: float(row.get("judge_rating", 0)))
    if favourite is not top:
        text += f" The judge alone would put {favourite['model']} first."
    return text + on_the_lead(board)


def on_the_lead(board: Leaderboard) -> str:
    """What overturned the first model's lead over its closest rival, and what would settle it."""
    top, found = board.models[0], board.conclusion
    if not found or not top["tied_with"]:
        return ""
    terms = RATING_TERMS._replace(of=f"the lead of {top['model']} over {top['tied_with'][0]}")
    return explanation(found, terms)
