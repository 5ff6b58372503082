"""The options of a run that say who judges, and how."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

from ..records import UsageError
from .options import COUNT, POSITIVE, Flag, OptionGroup, at_least, between, positive_up_to

MOST_SAMPLES = 1000
MOST_CRITERIA = 200


class Document(NamedTuple):
    """The text of one of several files that an option names."""

    path: Path
    text: str


class JudgeOptions(OptionGroup, kw_only=True):
    """Judges and strategies"""

    model: Annotated[
        Sequence[Any],
        Flag(
            "The judge: PROVIDER/MODEL, jury(A,B,C), majority(A,B,C), cascade(A>=0.9,B), "
            "ifeval, tests or module:name. Repeat it to try several.",
            "JUDGE",
            "-m",
            takes=list[str],
            common=True,
        ),
    ] = ()
    strategy: Annotated[
        Sequence[Any],
        Flag(
            "How the judge is asked: plain, or layers joined by +. Without -s it is the layer "
            "default, which has rules, safety and a row's reference. Keep it when you add others, "
            "as in default+cot. They are rules, cot, examples, metrics, reference, safety, swap, "
            "rate, samples(N), checks, knockout, all-pairs, listwise and module:name(ARGUMENTS). "
            "Repeat it to try several.",
            "LAYERS",
            "-s",
            takes=list[str],
            common=True,
        ),
    ] = ()
    orders: Annotated[
        Literal["both", "first", "random"] | None,
        Flag("The orders in which outputs are shown. By default both, or every rotation."),
    ] = None
    choices: Annotated[
        Literal["two", "ties", "five"] | None,
        Flag("What a judge may say of a pair: one or the other, a tie too, or five levels."),
    ] = None
    scale: Annotated[
        str | None,
        Flag(
            "How one output is graded: LOW-HIGH (1-10 by default), pass/fail, or categories, as in "
            "correct/incorrect/not_attempted.",
            "SCALE",
            common=True,
        ),
    ] = None
    samples: Annotated[
        int | None,
        Flag("Judge this many times, and pool the votes.", "N"),
        between(1, MOST_SAMPLES),
    ] = None
    criteria_per_call: Annotated[
        int | None,
        Flag("Check this many criteria or claims in one call: 1 by default.", "N"),
        between(1, MOST_CRITERIA),
    ] = None
    turns: Annotated[
        Literal["last", "all"] | None,
        Flag("Judge the assistant's last turn, or its whole trajectory, as --preset agent does."),
    ] = None
    keep_thinking: Annotated[bool, Flag("Judge the candidates' thinking text too.")] = False
    seed: Annotated[int, Flag("The seed for random orders and samples of cases.", "N")] = 0

    rules: Annotated[
        str | None,
        Flag(
            "Rules for the judge, in place of the built-in ones.",
            "FILE",
            file=True,
            heading="Your own prompts",
        ),
    ] = None
    rubric: Annotated[
        Any,
        Flag(
            "A text that says what to judge by. Repeat it to try several.",
            "FILE",
            takes=list[Path],
            file=True,
            common=True,
        ),
    ] = ()
    categories: Annotated[
        str | None, Flag("Categories with descriptions and values, in TOML.", "FILE", file=True)
    ] = None
    examples: Annotated[
        Sequence[Any],
        Flag("Labelled cases to show the judge as examples.", "FILE", takes=list[Path]),
    ] = ()
    questionnaire: Annotated[
        str | None, Flag("Questions to ask of every output, in TOML.", "FILE", file=True)
    ] = None
    preset: Annotated[
        Literal["stories", "rag", "agent"] | None,
        Flag("A built-in questionnaire, for stories, retrieval or agents."),
    ] = None
    template: Annotated[
        str | None, Flag("The whole prompt, with {placeholders}.", "FILE", file=True)
    ] = None
    system: Annotated[
        str | None, Flag("The system message that goes with --template.", "FILE", file=True)
    ] = None
    pattern: Annotated[
        str | None, Flag("Read the verdict with this regular expression.", "REGEX")
    ] = None

    temperature: Annotated[
        float | None,
        Flag(
            "The sampling temperature: 0 by default, or 1 for samples.",
            "T",
            heading="What the model is asked for",
        ),
        between(0, 100),
    ] = None
    top_p: Annotated[
        float | None, Flag("The probability mass for nucleus sampling.", "P"), positive_up_to(1)
    ] = None
    effort: Annotated[str | None, Flag("The reasoning effort, such as low or high.", "LEVEL")] = (
        None
    )
    max_tokens: Annotated[
        int | None, Flag("A fixed output cap. By default it starts small and grows.", "N"), COUNT
    ] = None
    extra: Annotated[Any, Flag("More fields for the request's body.", "JSON", takes=str)] = None
    logprobs: Annotated[bool, Flag("Weight votes and scores by token probabilities.")] = False
    structured: Annotated[bool, Flag("Ask for the verdict as JSON, held to a schema.")] = False
    no_follow_up: Annotated[bool, Flag("Do not ask again when a verdict is in doubt.")] = False
    model_params: Mapping[str, Mapping[str, Any]] = {}

    test_timeout: Annotated[
        float,
        Flag(
            "The time for one response's tests.", "SECONDS", heading="Functional tests (-m tests)"
        ),
        POSITIVE,
    ] = 10.0
    test_memory: Annotated[
        int, Flag("The memory for each process of a test.", "MB"), at_least(64)
    ] = 1024
    unsafe_no_sandbox: Annotated[
        bool, Flag("If no sandbox works, run responses' code with all your own rights.")
    ] = False

    def check(self) -> None:
        if self.system and not self.template:
            raise UsageError("--system goes with --template. To add to our prompt, use --rubric.")
        if self.questionnaire and self.preset:
            raise UsageError("Give --questionnaire or --preset, not both.")
        if self.categories and (self.scale or self.questionnaire or self.preset):
            raise UsageError("--categories goes with no --scale, --questionnaire or --preset.")
        if not all(isinstance(text, str) and text.strip() for text in self.rubrics().values()):
            raise UsageError("The file for --rubric is empty.")
        for name in ("rules", "categories", "questionnaire", "template"):
            if (text := getattr(self, name)) is not None and not text.strip():
                raise UsageError(f"The file for --{name} is empty.")

    def rubrics(self) -> dict[str, str]:
        """Each rubric under its file's name, the path if two share one, or else its number."""
        if isinstance(self.rubric, Mapping):
            return dict(self.rubric)
        given = [self.rubric] if isinstance(self.rubric, str) else self.rubric or ()
        paths = {one.path for one in given if isinstance(one, Document)}
        distinct = len({path.name for path in paths}) == len(paths)
        return dict(
            (one.path.name if distinct else str(one.path), one.text)
            if isinstance(one, Document)
            else (str(number), one)
            for number, one in enumerate(given, 1)
        )

    def regex(self) -> re.Pattern[str] | None:
        try:
            return re.compile(self.pattern) if self.pattern else None
        except (re.error, RecursionError, OverflowError) as error:
            raise UsageError(f"--pattern is not a regular expression: {error}.") from None
