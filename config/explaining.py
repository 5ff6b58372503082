"""The options of `explain`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

from msgspec import defstruct
from msgspec.structs import fields

from ..records import UsageError
from .judging import JudgeOptions
from .options import Flag, OptionGroup, between


class ExplainOptions(OptionGroup, kw_only=True):
    """Failure modes"""

    failure: Annotated[
        Sequence[str],
        Flag(
            "What counts as a failure, as for filter --keep: 'score<=6'. By default, the lower "
            "half of the scale, a fail, a missed criterion or a lost pair. Repeatable.",
            "CONDITION",
        ),
    ] = ()
    pick: Annotated[
        Sequence[str],
        Flag("A judge, strategy or model, if there are several. Twice compares two.", "NAME"),
    ] = ()
    writer: Annotated[
        str | None, Flag("The model that names the modes. By default, the judge.", "PROVIDER/MODEL")
    ] = None
    sample: Annotated[
        int, Flag("The most failures to sort, from each file.", "N"), between(1, 100_000)
    ] = 200
    modes: Annotated[
        str | None, Flag("Sort into these saved modes, and ask no writer.", "FILE", file=True)
    ] = None
    save_modes: Annotated[
        Path | None, Flag("Write the modes as TOML, for --modes or run --questionnaire.", "FILE")
    ] = None

    def check(self) -> None:
        if len(self.pick) > 2:
            raise UsageError(f"Give --pick once, or twice to compare, not {len(self.pick)} times.")


class _Sorter(OptionGroup, kw_only=True):
    model: Annotated[
        Sequence[Any],
        Flag(
            "The judge that sorts: PROVIDER/MODEL or a panel. By default, that of the results.",
            "JUDGE",
            "-m",
            takes=list[str],
            common=True,
        ),
    ] = ()
    strategy: Annotated[
        Sequence[Any],
        Flag(
            "How it is asked: default+cot, which gives reasons, unless you name other layers.",
            "LAYERS",
            "-s",
            takes=list[str],
        ),
    ] = ()
    model_params: Mapping[str, Mapping[str, Any]] = {}


_AS_IN_A_RUN = (
    "samples", "turns", "seed", "temperature", "top_p", "effort", "max_tokens", "extra", "logprobs",
    "structured", "no_follow_up",
)  # fmt: skip
SortOptions = defstruct(
    "SortOptions",
    [(one.name, one.type, one.default) for one in fields(JudgeOptions) if one.name in _AS_IN_A_RUN],
    bases=(_Sorter,),
    namespace={"__doc__": "Sorting"},
    kw_only=True,
)
"""Those of `JudgeOptions` that apply. The others say what a run asks, and here the modes do."""
