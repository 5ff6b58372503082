"""Takes back the labels of a run that found, too late, that its input does not count from 1."""

from msgspec.structs import replace

from ..records import WRONG_LABELS, Result

TAKEN_BACK = (
    "A run met a label below 1 after it had read others as counting from 1, so the labels of its "
    "input are left out. Run it again with --map-labels, such as 0=1,1=2,2=tie."
)


def disowns_labels(result: Result) -> bool:
    """Whether this result says that those of its run have wrong labels."""
    return result.error is not None and result.error.kind == WRONG_LABELS


def without_input_labels(result: Result) -> Result:
    """Labels from review sheets stay, since raters gave them on the outputs as they stand."""
    return replace(
        result, label=None, labels=tuple(one for one in result.labels if not one.from_input)
    )
