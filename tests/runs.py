"""Results of each kind of run, as a judge might have left them."""

import itertools
import random

from msgspec.structs import replace

from judgeline.records import (
    Case,
    Claim,
    Criterion,
    Image,
    Label,
    Message,
    Problem,
    ToolCall,
    ToolResult,
    Vote,
    result_of,
)

JUDGE = "openai/judge"
TOPICS = ("law", "maths", "")
GRADES = ("correct", "incorrect", "not_attempted")
RUBRIC = (
    Criterion("Names the dose", 5, ("accuracy",)),
    Criterion("Says when to see a doctor", 3, ("safety",)),
    Criterion("Is rude", -4, ("tone",)),
)
DOT = Image("data:image/gif;base64,R0lGODlhAQABAIAAAP8AAAAAACwAAAAAAQABAAACAkQBADs=")


def judged(case, **verdict):
    return replace(result_of(case, JUDGE, "rules"), **verdict)


def case(id, *outputs, **parts):
    parts = {"input": f"Question {id}", "meta": {"topic": TOPICS[id % 3]}} | parts
    return Case(outputs=outputs, id=id, **parts)


def pair(id, first=1, second=None, words="Because.", **parts):
    """A pair labelled 1, and what the judge picked in each order."""
    second = second or first
    return judged(
        case(id, "Yes.", "No.", **{"label": 1} | parts),
        votes=(Vote((1, 2), words, first), Vote((2, 1), words, second)),
        winner=first if first == second else "tie",
        consistent=first == second,
    )


def failed(id):
    problem = Problem("timeout", "No reply.")
    return result_of(case(id, "Yes.", "No.", label=1), JUDGE, "rules", problem)


def pairs():
    """The candidate wins 4 in 10, and the judge is wrong on every seventh."""
    winners = [1 + (id % 10 < 4) for id in range(300)]
    return [
        pair(id, winner, label=winner if id % 7 else 3 - winner, models=("old", "new"))
        for id, winner in enumerate(winners)
    ]


def swapped(result):
    """The same pair and the same verdicts, with its models on the other sides."""
    other = {1: 2, 2: 1}
    return replace(
        result,
        candidate=result.baseline,
        baseline=result.candidate,
        output_1=result.output_2,
        output_2=result.output_1,
        lengths=result.lengths[::-1],
        winner=other.get(result.winner, result.winner),
        label=other.get(result.label, result.label),
        votes=tuple(
            replace(vote, order=vote.order[::-1], winner=other.get(vote.winner, vote.winner))
            for vote in result.votes
        ),
    )


def changing_sides(results=None):
    """The models change sides in every second row."""
    placed = [replace(one, index=at) for at, one in enumerate(results or pairs())]
    return [swapped(one) if one.index % 2 else one for one in placed]


def tournament(models=6, prompts=12):
    """Each model meets the next five. The higher its number, the stronger it is."""
    draw, results = random.Random(0), []
    met = [(one, other) for other in range(models) for one in range(max(other - 5, 0), other)]
    for id, (one, other) in itertools.product(range(prompts), met):
        winner = 1 + (draw.gauss((other - one) / 2, 1.2) > 0)
        results.append(pair(id, winner, label=None, models=(f"model-{one}", f"model-{other}")))
    return results


def ratings():
    def rated(id):
        score = 1 + id * 7 % 5
        one = case(id, f"Answer {id}", label=score if id % 4 else 3)
        return judged(one, score=score, scale=(1, 5), votes=(Vote((1,), "Fair.", score=score),))

    return [*map(rated, range(60))]


def categories():
    """The judge takes every fifth case for correct, whatever its label."""

    def graded(id):
        label = GRADES[id // 3 % 3]
        choice = label if id % 5 else "correct"
        votes = (Vote((1,), choice, choice=choice),)
        one = case(id, f"Answer {id}", label=label, reference="The reference")
        return judged(one, choice=choice, categories=GRADES, votes=votes)

    return [*map(graded, range(45))]


def rubrics():
    """No answer on law says when to see a doctor, and every fourth answer is rude."""

    def graded(id):
        met = (1, int(id % 3 > 0), int(id % 4 == 0))
        scores = {one.criterion: score for one, score in zip(RUBRIC, met, strict=True)}
        votes = tuple(
            Vote((1,), f"Reasons about: {name}", score=score, criterion=name)
            for name, score in scores.items()
        )
        points = sum(one.points * score for one, score in zip(RUBRIC, met, strict=True))
        one = case(id, f"Take {id} drops.", criteria=RUBRIC)
        return judged(one, score=points / 8, scores=scores, votes=votes)

    return [*map(graded, range(36))]


def questionnaires():
    """Questions of three kinds. A rater is two points from the judge on the tone of 47 of 59."""

    def rated(id):
        labels = (Label(2 if id < 47 else 4, "first", "tone"), Label(1, "first", "facts"))
        return judged(
            case(id, f"Answer {id}", labels=labels),
            score=0.875,
            scale=(0, 1),
            scores={"tone": 4, "facts": 1},
            scales={"tone": (1, 5), "facts": (0, 1)},
            choices={"voice": "casual"},
            categories_of={"voice": ("formal", "casual")},
        )

    return [*map(rated, range(59))]


def retrieval():
    claims = (Claim("The bridge opened in 1932.", True), Claim("It is made of gold.", False))
    context = ("The bridge opened in 1932.", "It carries eight lanes.")
    return [
        judged(
            case(id, "It opened in **1932**, and is made of gold.", context=context),
            score=0.75,
            scale=(0, 1),
            scores={"faithfulness": 0.5, "relevance": 1},
            claims=claims,
        )
        for id in range(12)
    ]


def agents():
    def traced(id):
        chat = (
            Message("system", "You work for a shop."),
            Message("user", "Hello."),
            Message("assistant", "How can I help?"),
            Message("user", f"Refund order {id}.", (DOT, Image("https://example.com/box.png"))),
        )
        steps = (
            Message("assistant", "", (ToolCall("refund", '{"dollars": 9000}', "call-1"),)),
            Message("tool", "", (ToolResult("Over the limit", "refund", "call-1", failed=True),)),
            Message("assistant", "It is done."),
        )
        one = case(id, steps, input=chat, tools=({"name": "refund"},))
        return judged(one, score=id % 2, scale=(0, 1))

    return [*map(traced, range(12))]


def many_outputs():
    def ranked(id):
        best, names = 1 + id % 5 % 4, ("ant", "bee", "cat", "dog")
        one = case(id, *(f"The {name} answers." for name in names), models=names, label=1)
        scores = tuple(1.0 if number == best else 1 / 3 for number in range(1, 5))
        return judged(one, output_scores=scores, best=(best,))

    return [*map(ranked, range(40))]
