"""The built-in questionnaires. Each takes the kind of answer that the user chose, if any."""

from collections.abc import Callable

from msgspec.structs import replace

from .kinds.base import Kind
from .kinds.categories import NO, YES, Category, Grades
from .kinds.claims import Supported
from .kinds.scale import Scale
from .questionnaire import seeing
from .questions import Question


def stories(kind: Kind | None) -> list[Question]:
    """The four attributes of Chiang and Lee (2023). Only relevance sees the writing prompt."""
    task = (
        "You are rating a passage from a story. Read all of it with care before you answer. It may "
        "break off in the middle, which is not a fault."
    )
    wordings = {
        "grammaticality": "How correct is the language of this passage?",
        "cohesiveness": "How well do the sentences of this passage hang together?",
        "likability": "How much did you enjoy reading it?",
        "relevance": (
            "The instruction is the writing prompt. How closely does the passage follow it?"
        ),
    }
    return [
        Question(
            kind or Scale(1, 5),
            wording,
            task,
            name,
            hidden=frozenset(() if name == "relevance" else ["input"]),
        )
        for name, wording in wordings.items()
    ]


def rag(kind: Kind | None) -> list[Question]:
    """Faithfulness to the context, relevance to the question, and completeness by the reference."""
    task = "You judge the answer that a system gave after it had searched for passages."
    kind = kind or Grades((YES, Category("partly", "", 0.5, ("partially", "partial")), NO))
    faithful = "What share of the output's claims follows from the context?"
    relevant = (
        "Does the output address what was asked, directly and without straying from it? Leave "
        "aside whether it is true."
    )
    complete = (
        "Does the output give all that the reference answer gives in reply to the instruction?"
    )
    return [
        seeing(Question(Supported(), faithful, task, "faithfulness"), "input", "context"),
        seeing(Question(kind, relevant, task, "relevance"), "input", "images"),
        seeing(Question(kind, complete, task, "completeness"), "input", "images", "reference"),
    ]


def agent(kind: Kind | None) -> list[Question]:
    """Whether the goal was met, the tools were used rightly, and the answer is true to them."""
    task = "You judge the work of an assistant that can call tools."
    checking = (
        "You check an assistant's tool calls for mistakes. A wrong value is a mistake, and so is a "
        "call that is needless or against the assistant's instructions."
    )
    achieved = (
        "Did the assistant achieve what the user wanted? Go by what its tool calls did, not by "
        "what it says that it did."
    )
    matching = "Do the tool calls and all of their arguments match the user's request?"
    confirmed = (
        "Do the results of the tool calls confirm all that the assistant told the user about them?"
    )
    asked = Question(kind or Grades((YES, NO)), preamble=task, trajectory=True)
    return [
        replace(asked, wording=achieved, criterion="goal", with_reference=True),
        replace(asked, wording=matching, criterion="tool_use", preamble=checking, about_calls=True),
        replace(asked, wording=confirmed, criterion="grounding"),
    ]


PRESETS: dict[str, Callable[[Kind | None], list[Question]]] = {
    "stories": stories,
    "rag": rag,
    "agent": agent,
}
