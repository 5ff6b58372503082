"""What a run asks of each case: the question that its options and the case's parts call for."""

from msgspec.structs import replace

from ..config.judging import MOST_CRITERIA, JudgeOptions
from ..records import Case, CaseFailed, StackError, criterion_names
from .kinds.base import Kind
from .kinds.best import Best
from .kinds.questionnaire import Questionnaire
from .kinds.rubric import Rubric
from .kinds.scale import Scale
from .presets import PRESETS
from .questionnaire import kind_of, read_categories, read_questionnaire
from .questions import CRITERION, Question

MOST_OUTPUTS = 128


class QuestionChooser:
    """`usual` is a benchmark's question about one output, and `pair` its kind of answer on two."""

    def __init__(
        self, options: JudgeOptions, usual: Question | None = None, pair: Best | None = None
    ) -> None:
        self._options, self._pattern = options, options.regex()
        scale = kind_of(options.scale) if options.scale else None
        self.questionnaire: list[Question] = []
        if options.questionnaire:
            self.questionnaire = read_questionnaire(options.questionnaire, options.scale)
        elif options.preset:
            self.questionnaire = PRESETS[options.preset](scale)
        self.questionnaire = list(map(self._as_chosen, self.questionnaire))
        if options.categories:
            usual = read_categories(options.categories)
        elif scale:
            usual = Question(scale)
        self.chosen = usual is not None
        """Whether the question about one output was chosen, and so is put to several as well."""
        self.single = self._as_chosen(usual or Question(Scale()))
        if self.single.kind.categories and not (options.template or self.questionnaire):
            self.single = replace(self.single, with_reference=True)
        pair = pair or Best()
        self._pair = self._as_chosen(
            Question(replace(pair, choices=options.choices or pair.choices))
        )
        self._criterion = self._as_chosen(CRITERION)

    def _as_chosen(self, question: Question) -> Question:
        turns = self._options.turns
        return replace(
            question,
            kind=replace(question.kind, pattern=self._pattern or question.kind.pattern),
            trajectory=turns == "all" if turns else question.trajectory,
        )

    def question(self, case: Case) -> Question:
        count = len(case.outputs)
        if not 1 <= count <= MOST_OUTPUTS:
            raise CaseFailed("input", f"A case has from 1 to {MOST_OUTPUTS} outputs, not {count}.")
        if case.criteria:
            return Question(Rubric(self._rubric(case)))
        if self.questionnaire:
            return Question(Questionnaire(self._fitting(case)))
        if count == 1 or self.chosen:
            return self.single
        pair = self._pair
        return pair if count == 2 else replace(pair, kind=replace(pair.kind, count=count))

    def _fitting(self, case: Case) -> tuple[Question, ...]:
        """A question that needs a reference is left out where there is none."""
        questions = tuple(
            one for one in self.questionnaire if case.reference or "reference" not in one.needs
        )
        if not questions:
            raise CaseFailed("input", "Every question needs a reference, and this case has none.")
        for question in questions:
            if "context" in question.needs and not case.context:
                raise CaseFailed(
                    "input",
                    f"The question {question.criterion} needs a context, and this case has none. "
                    "Name its field with --field context=NAME.",
                )
        return questions

    def _rubric(self, case: Case) -> tuple[Question, ...]:
        if self.questionnaire or self._options.scale or self._options.categories:
            raise StackError(
                "A case's criteria are answered yes or no, and go with no --scale, --categories, "
                "--questionnaire or --preset."
            )
        if len(case.criteria) > MOST_CRITERIA:
            count = len(case.criteria)
            raise CaseFailed("input", f"A case has at most {MOST_CRITERIA} criteria, not {count}.")
        if not any(line.points > 0 for line in case.criteria):
            raise CaseFailed("input", "No criterion has positive points, so there is no score.")
        return tuple(
            replace(self._criterion.about("Criterion", line.criterion, line.points), criterion=name)
            for name, line in zip(criterion_names(case.criteria), case.criteria, strict=True)
        )


def kinds_asked(options: JudgeOptions) -> tuple[Kind, ...]:
    """The kinds of answer that one output may be asked for, and so that its labels may have."""
    chooser = QuestionChooser(options)
    return tuple(question.kind for question in chooser.questionnaire or [chooser.single])
