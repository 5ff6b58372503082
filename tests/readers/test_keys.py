"""Each key of a criterion or a passage is read, shown, knowingly left out or refused."""

import pytest

from judgeline.records import Criterion

ROW = {"input": "i", "output": "o"}


@pytest.mark.parametrize(
    ("given", "read_as"),
    [
        ({"score": -2}, Criterion("Rude.", -2)),
        ({"Weight": "0.5"}, Criterion("Rude.", 0.5)),
        ({"max_points": 3, "weight": 3.0, "score": None}, Criterion("Rude.", 3)),
        ({"id": 7, "title": "Tone", "category": "style"}, Criterion("Rude.")),
        ({"rubric_item_id": "x", "author_type": "human", "version": 2}, Criterion("Rude.")),
        ({"met": "yes", "explanation": "It swears."}, Criterion("Rude.")),
        ({"points": -2, "criteria_met": True}, Criterion("Rude.", -2)),
        ({"explanation": "As by swearing."}, Criterion("Rude.\nexplanation: As by swearing.")),
        ({"weight": 2, "importance": "high"}, Criterion("Rude.", 2)),
        ({"description": "It swears."}, Criterion("Rude.\ndescription: It swears.")),
        ({"criterion": "Rude. (-2 points)"}, Criterion("Rude. (-2 points)", -2)),
        ({"criterion": "Makes (3 points) in all."}, Criterion("Makes (3 points) in all.")),
    ],
)
def test_a_criterion_keeps_its_number_and_its_words(read, given, read_as):
    (case,) = read([ROW | {"rubric": [{"criterion": "Rude."} | given]}], "criteria=rubric")
    assert case.criteria == (read_as,)


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"value": 3}, "`value` is 3"),
        ({"penalty": "2"}, "`penalty` is 2"),
        ({"annotations": {"weight": 3}}, "`annotations`"),
        ({"is_negative": True}, "`is_negative` is true"),
        ({"category": "Negative"}, "`category` is Negative"),
        ({"importance": "high"}, "`importance`"),
        ({"points": 3, "weight": 2}, "`points` and `weight` differ"),
        ({"weight": None}, "weight must be a number"),
        ({"score": "high"}, "score must be a number"),
        ({"criterion": None, "description": "Poor.", "score": 1}, "a level of a scale"),
    ],
)
def test_what_would_not_count_is_refused(read, given, words):
    (case,) = read([ROW | {"rubric": [{"criterion": "Rude."} | given]}], "criteria=rubric")
    assert words in case.problem.message


@pytest.mark.parametrize(
    "text",
    [
        "| Plan | Fee |\n|---|---|\n| Gold | 9 |",
        "Plan|Fee\n-|-\nGold|9",
        "| Gold | 9 |",
        "Home | Prices | Help",
        "Bayes gives P(A|B)",
        "Run `ls|wc` first",
        "a||b",
        "Set the mode to on|off in the file.",
    ],
)
def test_a_passages_own_bars_do_not_split_it(read, text):
    assert read([ROW | {"retrieval_context": text}], preset="rag")[0].context == (text,)


def test_passages_that_deepeval_joined_are_split(read):
    passages = ("It opens at ten.\nNot on Sundays.", "parking is free (for now)", "Dogs may come.")
    assert (
        read([ROW | {"retrieval_context": "|".join(passages)}], preset="rag")[0].context == passages
    )


def test_a_passage_shows_all_but_what_describes_the_search(read):
    passage = {"doc_id": 4, "score": 0.9, "title": "Gold", "text": "A plan.", "fee": 9, "x": None}
    assert read([ROW | {"contexts": [passage]}], preset="rag")[0].context == (
        "Gold\nA plan.\nfee: 9",
    )
