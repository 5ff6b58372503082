"""The options of rewards, and of the server that gives them."""

import math
from pathlib import Path
from typing import Annotated, Literal

from ..records import UsageError
from .options import POSITIVE, SHARE, Flag, OptionGroup, at_least, between


class RewardOptions(OptionGroup, kw_only=True):
    """Rewards"""

    deadline: Annotated[
        float,
        Flag("The time for one step. What is not judged by then has failed.", "SECONDS"),
        POSITIVE,
    ] = 300.0
    on_failure: Annotated[
        str,
        Flag(
            "The reward where the provider fails and no group gives a mean: mean (of recent "
            "rewards, the default), raise, or a number.",
            "CHOICE",
        ),
    ] = "mean"
    max_failures: Annotated[
        float,
        Flag(
            "Stop when the provider has failed more than this share of recent completions. Those "
            "that broke the judge count only if none was judged.",
            "PART",
        ),
        SHARE,
    ] = 0.5
    policy_thinks: Annotated[
        Literal["auto", "yes", "no"],
        Flag("Whether each completion starts with a thought. auto goes by most of them.", "CHOICE"),
    ] = "auto"

    def check(self) -> None:
        if self.on_failure not in ("mean", "raise"):
            try:
                valid = math.isfinite(float(self.on_failure))
            except ValueError:
                valid = False
            if not valid:
                raise UsageError(
                    f"--on-failure is mean, raise or a number, not {self.on_failure!r}."
                )

    def check_from_0_to_1(self) -> None:
        """For rewards that run from 0 to 1, as all do but a reward model's own scores."""
        if self.on_failure not in ("mean", "raise") and not 0 <= float(self.on_failure) <= 1:
            raise UsageError(
                f"--on-failure is from 0 to 1, as these rewards are, not {self.on_failure}."
            )


class TrainerOptions(OptionGroup, kw_only=True):
    """What only a reward function in Python takes. `judgeline.reward` describes each."""

    relative: bool = False
    num_generations: Annotated[int | None, POSITIVE] = None
    log: Path | None = None
    name: str = "judgeline"
    server: str | None = None


class ServeOptions(OptionGroup, kw_only=True):
    """Server"""

    host: Annotated[
        str, Flag("Listen here, not on 127.0.0.1. Needs a token in $JUDGELINE_TOKEN.", "ADDRESS")
    ] = "127.0.0.1"
    port: Annotated[int, Flag("The port. 0 takes a free one.", "N"), between(0, 65535)] = 8642
    max_body: Annotated[float, Flag("The largest request.", "MB"), POSITIVE] = 16.0
    max_queue: Annotated[
        int,
        Flag("The most cases held at once. One client may hold half of the room.", "N"),
        at_least(2),
    ] = 20_000
    drain: Annotated[
        float, Flag("The time for open requests after SIGTERM.", "SECONDS"), POSITIVE
    ] = 300.0
    output: Annotated[Path | None, Flag("Append every result to this file.", "FILE", "-o")] = None
    quiet: Annotated[bool, Flag("Show no summary at the end.", short="-q")] = False
