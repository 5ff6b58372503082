"""The raters' labels in a result that is given as a case, to be judged again."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec

from ..analysis.judgment import Judgment
from ..analysis.labelling.questions import Asked
from ..analysis.labelling.rubrics import rescored
from ..records import Criterion, Label
from .results import rewritten
from .values import Row


class StoredLabels(NamedTuple):
    """Those `from_sheets` answer the question whose key is `question`, and no other.

    Those `from_input` belong to no question of ours, and are to be read as any input's are.
    """

    from_sheets: tuple[Label, ...]
    question: str
    from_input: list[dict[str, Any]]


def stored_labels(row: Row, raters: Any, criteria: Sequence[Criterion]) -> StoredLabels | None:
    """None if `raters` are not the labels of a result. `criteria` are those of the new case."""
    if raters is not row.get("labels"):
        return None
    try:
        # The user may have rewritten the criteria, in any form that an input may have.
        rubric = None if "question" in row else row.get("criteria")
        result = rewritten({"strategy": "", **row, "criteria": rubric})
    except msgspec.ValidationError:
        return None
    from_sheets = [label for label in result.labels if not label.from_input]
    by_criterion = {label.rater for label in from_sheets if label.criterion}
    return StoredLabels(
        rescored(from_sheets, criteria, by_criterion),
        Asked.of(Judgment.of(result)).key,
        [msgspec.to_builtins(label) for label in result.labels if label.from_input],
    )
