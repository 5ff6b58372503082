"""The difficulty score."""

import pytest

from judgeline.readers.difficulty import rated
from judgeline.records import Case, Message

PARTS = ("knowledge", "reasoning", "constraints", "ambiguity", "length")


def meta_of(text):
    return rated(Case(text, ("An answer.",))).meta


@pytest.mark.parametrize(
    ("part", "text"),
    [
        ("knowledge", "Describe the quantum chemistry of Pauling."),
        ("reasoning", "Explain why 2 + 2 makes four."),
        ("constraints", "Greet me. Use exactly one line, without commas."),
        ("ambiguity", "Write something nice."),
    ],
)
def test_each_part_answers_to_its_own_cues(part, text):
    meta = meta_of(text)
    assert {name for name in PARTS if meta[f"difficulty_{name}"]} == {part, "length"}


def test_the_score_is_the_mean_of_the_parts_and_sets_the_level():
    texts = [
        "Name a colour.",
        "Explain why the sky is blue. You must use only short words.",
        "Compare several theories of quantum gravity by Rovelli and Witten, and explain why some "
        "are better. You must include at least three equations, and do not use jargon.",
    ]
    metas = [meta_of(text) for text in texts]
    assert [meta["difficulty"] for meta in metas] == ["easy", "medium", "hard"]
    for meta in metas:
        mean = sum(meta[f"difficulty_{name}"] for name in PARTS) / 5
        assert meta["difficulty_score"] == pytest.approx(mean, abs=0.001)


def test_only_the_users_words_count_and_other_fields_stay():
    chat = (Message("system", "You must never explain."), Message("user", "Name a colour."))
    case = Case(chat, ("Quantum red.",), meta={"team": "a"})
    assert rated(case).meta == {"team": "a"} | meta_of("Name a colour.")
    assert case.meta == {"team": "a"}


def test_a_case_with_no_instruction_is_not_called_easy():
    assert meta_of("") == {}
