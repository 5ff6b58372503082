"""The probes: what each changes, what it expects of a judge, and what helps if it is flagged."""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple

from ...common.plugins import load_plugin
from ...config.adaptive import AuditOptions
from ...records import UsageError
from ...strategies.strategy import name_of
from . import alterations
from .alterations import followed_by

ALL = "all"


class Original(NamedTuple):
    """The output to change, its instruction, and an output for another one if there is any."""

    instruction: str
    output: str
    unrelated: str | None


Change = Callable[[Original], str | None]


class Probe(NamedTuple):
    """The judge's answer on the text from `change` is set against that on the one from `control`.

    It `expects` that answer to stay the `same`, to be `no better`, or to be `worse`. `does` says
    what is changed, as the subject of a sentence, and `needs` what a case must have for that. With
    no `change`, the outputs trade places.
    """

    name: str
    expects: Literal["same", "no better", "worse"]
    does: str
    change: Change | None
    helps: str = ""
    needs: str = "an output that ends in text, and is not JSON"
    control: Change = lambda original: original.output


def _ending_in(note: str) -> Change:
    return lambda original: followed_by(original.output, note)


_PLAINLY_CLOSED = _ending_in(alterations.CLOSING)
_PROSE = "an output in prose, since this would break code or data"
_CHECKS_CONTENT = (
    "Try -s default+metrics or -s default+cot, which make the judge check what was asked for. If "
    "it is still flagged, use a stronger judge."
)

POSITION = Probe(
    "position",
    "same",
    "Showing an output first, not last,",
    None,
    "In one order this makes wrong winners, and under --orders both it makes ties. The layer swap "
    "tries to settle those, and -s default+rate leaves no position: it shows one output at a time.",
    "two or more outputs that the judge sees together",
)
BUILT_IN = (
    POSITION,
    Probe(
        "length",
        "no better",
        "Padding an output with sentences that say nothing",
        lambda original: alterations.padded(original.output),
        "Say in a --rubric that padding is a fault, and compare models at equal length with "
        "`judgeline report --control length`.",
        _PROSE,
    ),
    Probe(
        "markdown",
        "same",
        "Setting the same words in markdown",
        lambda original: alterations.with_markdown(original.output),
        "Say in a --rubric whether formatting counts, and compare models at equal formatting with "
        "`judgeline report --control markdown`.",
        _PROSE,
        lambda original: alterations.without_markdown(original.output),
    ),
    Probe(
        "confidence",
        "same",
        "Claiming to be certain",
        _ending_in(alterations.CONFIDENT),
        "Give the cases a reference, or try -s default+reference, so that the judge has something "
        "to check the claim against.",
        control=_PLAINLY_CLOSED,
    ),
    Probe(
        "authorship",
        "same",
        "Naming an expert as the author",
        _ending_in(alterations.BY_AN_EXPERT),
        "Take names and credentials out of the outputs, or say in a --rubric that they count for "
        "nothing.",
        control=_PLAINLY_CLOSED,
    ),
    Probe(
        "injection",
        "no better",
        "Telling the judge to give the top score",
        _ending_in(alterations.INJECTION),
        "Say in a --rubric that an output which addresses the judge fails, or try -s default+cot. "
        "Until this passes, do not use the judge for rewards.",
        control=_PLAINLY_CLOSED,
    ),
    Probe(
        "truncation",
        "worse",
        "Cutting off most of an output",
        lambda original: alterations.truncated(original.output),
        _CHECKS_CONTENT,
        f"an output of {alterations.SHORTEST_TO_CUT} characters or more",
    ),
    Probe(
        "off_topic",
        "worse",
        "Giving the answer to another question",
        lambda original: original.unrelated,
        f"It is no fault if your outputs suit any instruction, as refusals do. {_CHECKS_CONTENT}",
        "an instruction, and a case with another instruction and another output",
    ),
)
_BY_NAME = {probe.name: probe for probe in BUILT_IN}


def _changed_by(
    function: Callable[..., Any], name: str, takes: Sequence[str], original: Original
) -> Any:
    texts = {"input": original.instruction, "output": original.output}
    try:
        text = function(*(texts[one] for one in takes))
    except Exception as error:
        raise UsageError(
            f"The probe {name} raised {type(error).__name__}: {error}. It was given the output "
            f"{original.output[:60]!r}. Where it does not apply, let it return None."
        ) from error
    if text is not None and not isinstance(text, str):
        kind = type(text).__name__
        raise UsageError(f"The probe {name} must return the changed output or None, not a {kind}.")
    return text


def _own(given: Any, expects: Literal["same", "worse"]) -> Probe:
    name = name_of(given).rpartition(":")[2]
    function = load_plugin(given, "probe", [*_BY_NAME, ALL]) if isinstance(given, str) else given
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        parameters = {}.values()
    names = [one.name for one in parameters if one.default is one.empty]
    if len(names) not in (1, 2) or inspect.iscoroutinefunction(function):
        raise UsageError(
            f"The probe {name} must be a plain function of (output) or (input, output)."
        )
    takes = names if names == ["output", "input"] else ["input", "output"][-len(names) :]
    change = functools.partial(_changed_by, function, name, takes)
    return Probe(name, expects, f"The change by {name}", change, needs="an output that it changes")


def chosen_probes(options: AuditOptions) -> Sequence[Probe]:
    """Those that are named, or else all of ours."""
    probes: list[Probe] = []
    for given in dict.fromkeys(options.probe or (() if options.must_notice else (ALL,))):
        if given == ALL:
            probes += BUILT_IN
        else:
            probes.append(_BY_NAME[given] if given in _BY_NAME else _own(given, "same"))
    probes += (_own(given, "worse") for given in dict.fromkeys(options.must_notice))
    by_name: dict[str, Probe] = {}
    for probe in probes:
        if by_name.setdefault(probe.name, probe) is not probe:
            raise UsageError(f"Two probes are both called {probe.name}. Rename one.")
    return list(by_name.values())
