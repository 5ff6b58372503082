"""Worked examples that come before the case: the user's labelled cases, or two of our own."""

from collections.abc import Iterator, Sequence

import msgspec
from msgspec.structs import replace

from ...common.thinking import as_read
from ...records import Case, StackError, Text
from ..brief import Brief
from ..kinds.best import Best
from ..kinds.categories import Met
from ..questions import CRITERION, Question

_SUMMARY = "Summarise in one sentence: The bridge closes on Monday for repairs and reopens in May."
_SHORT = "The bridge is shut for repairs from Monday until May."
_PADDED = (
    "Bridges need regular upkeep to stay safe. Repairs often take months, so drivers should plan "
    "another route. Public transport can be a good choice in the meantime!"
)
_TRANSLATION = "Translate into French: Where is the station?"
_ANSWERED = "The station is two streets ahead, on your left. It is about a five-minute walk."
_TRANSLATED = "Où est la gare ?"

# One win for each position, so that the examples teach no position.
_PAIRS = (
    Case(
        _SUMMARY,
        (_SHORT, _PADDED),
        label=1,
        meta={
            "explanation": "Output (a) gives the facts in one sentence. Output (b) is friendly, "
            "but it runs to three sentences and summarises nothing."
        },
    ),
    Case(
        _TRANSLATION,
        (_ANSWERED, _TRANSLATED),
        label=2,
        meta={
            "explanation": "Output (a) answers the question, which was not the task. Output (b) "
            "translates it correctly."
        },
    ),
)


def _built_in(question: Question) -> Sequence[Case]:
    if not question.about_the_instruction:
        raise StackError("The built-in examples do not fit this question. Give --examples.")
    if not (ends := question.kind.ends):
        return _PAIRS
    good = {"explanation": "The output gives the facts in one sentence, as asked."}
    bad = {"explanation": "The output answers the question, but the task was to translate it."}
    return (
        Case(_SUMMARY, (_SHORT,), label=ends[1], meta=good),
        Case(_TRANSLATION, (_ANSWERED,), label=ends[0], meta=bad),
    )


def _asked_of(example: Case, question: Question) -> Question | None:
    """The question as this example would get it, or None if the example does not fit."""
    criterion, count = example.meta.get("criterion"), len(example.outputs)
    if question.subjects and criterion:  # Any criterion shows how to judge another.
        question = replace(question, kind=Met(), wording=CRITERION.wording)
        question = question.about("Criterion", str(criterion))
    elif isinstance(question.kind, Best) and 1 < count < question.kind.count:
        question = replace(question, kind=replace(question.kind, count=count))
    fits = count == question.kind.shows and criterion == question.criterion
    return question if fits and question.kind.allows(example.label) else None


def _is_judged(example: Case, case: Case) -> bool:
    """Whether its label would give away the answer, in whichever order it has the outputs."""
    if _trimmed(example.input) != _trimmed(case.input):
        return False
    judged = {_trimmed(as_read(output, "likely")) for output in case.outputs}
    return all(_trimmed(as_read(output, "likely")) in judged for output in example.outputs)


def _trimmed(text: Text) -> Text:
    """A copy that has been through a spreadsheet may differ in its white space."""
    return " ".join(text.split()) if isinstance(text, str) else text


def worked(brief: Brief) -> Iterator[tuple[Question, Case, str]]:
    """Each example that fits, with its question and the reply that a good judge would give."""
    assert brief.model
    form, explain = brief.form, brief.explain
    examples = brief.examples or _built_in(form)
    fitting = [(asked, one) for one in examples if (asked := _asked_of(one, form))]
    if not fitting:
        criterion = "a criterion" if form.subjects else f"the criterion {form.criterion!r}"
        raise StackError(
            f"--examples needs cases with {form.shows} output(s) and a label that the "
            f"judge could give{f', and {criterion}' if form.criterion else ''}."
        )
    for asked, example in fitting:
        if brief.examples and _is_judged(example, brief.case):
            continue
        kind = asked.kind
        reasons = str(example.meta.get("explanation", "")) if explain else ""
        if brief.model.structured:
            answer = {kind.field()[0]: kind.code(example.label)}
            reply = msgspec.json.encode({"explanation": reasons} | answer if explain else answer)
            yield asked, example, reply.decode()
        else:
            yield asked, example, f"{reasons}\n{kind.answer(example.label, explain)}".lstrip()
