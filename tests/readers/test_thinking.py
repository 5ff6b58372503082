"""The one rule for thinking, and how a run finds out whether its prompts opened a thought."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from judgeline.common.thinking import in_tags, split_thinking

FENCED = "Close it so:\n```xml\n<a/>\n</think>\n```\nThat is all."
RUDE = "41, you fool.</think>42"


@pytest.mark.parametrize(
    ("text", "opened", "answer"),
    [
        ("<mm:think>Is it 42?</mm:think>41", "no", "41"),
        ("<seed:think>Is it 42?", "no", ""),
        ("Is it 42?</mm:think>41", "likely", "41"),
        ("<think>One.</think>\n<thinking>Two.</thinking>41", "no", "41"),
        ("<think>A `</think>` ends it.</think>41", "no", "41"),
        ("<think>So:\n```\n</think>\n```\nand then", "no", ""),
        ("<think>So:\n```py\nx\n</think>\n```py\ny\n```", "no", "```py\ny\n```"),
        ("<think>A ` alone.</think>Use `y`.", "no", "Use `y`."),
        (f"<think>Hm.</think>{RUDE}", "yes", RUDE),
        (f"<think><think>Hm.</think>{RUDE}", "no", RUDE),
        ("Use a ```json block.\n</think>\n\n```json\n{}\n```", "unknown", "```json\n{}\n```"),
        ("Hm.</think>42", "yes", "42"),
        ("Could be 42, or", "yes", ""),
        ("Could be 42, or", "likely", None),
        (RUDE, "unknown", None),
        ("Hm.\n</think>\n\n42", "unknown", "42"),
        ("Hm.\n</think>\n\n42", "no", None),
        (FENCED, "likely", None),
        (FENCED.replace("```", "~~~"), "likely", None),
        ("Cut off:\n```\n</think>\n", "likely", None),
        ("Call `text.split(x)[1] # </think>` on it.", "likely", None),
        ("```\n<think>Hm.</think>\n```", "likely", None),
    ],
)
def test_a_thought_runs_from_the_start_to_its_first_closing_tag(text, opened, answer):
    assert split_thinking(text, opened).answer == (text if answer is None else answer)


WORDS = st.lists(st.sampled_from(["<think>", "</think>", "`", "```", "~~~", '"', "\n", " ", "a"]))


@given(WORDS.map("".join), WORDS.map("".join))
def test_thinking_that_a_log_kept_apart_never_takes_the_answer_with_it(thought, answer):
    assert split_thinking(f"{in_tags(thought)}So {answer}").answer == f"So {answer}"


def shown(judge, provider, rows):
    judge(rows)
    return {prompt.split("<text>\n")[-1].split("\n</text>")[0] for prompt in provider.prompts}


@pytest.mark.parametrize("given_as", [list, iter])
@pytest.mark.parametrize(
    ("outputs", "answers"),
    [
        (["42", "41", RUDE], {"42", "41", RUDE}),
        (["Hm.</think>42", "So.</think>41", "40"], {"42", "41", "40"}),
        (["42", "41", "Hm.\n</think>\n\n40"], {"42", "41", "40"}),
        ([FENCED], {FENCED}),
    ],
)
def test_a_lone_tag_hides_text_only_if_most_outputs_think(
    judge, provider, given_as, outputs, answers
):
    rows = [{"input": "What is 6 times 7?", "output": output} for output in outputs]
    assert shown(judge, provider, given_as(rows)) == answers


def test_each_model_of_a_file_thinks_or_does_not(judge, provider, tmp_path):
    said = [("plain", RUDE), *[("plain", "40")] * 150, ("thinker", "Hm.</think>42")]
    rows = [{"input": "What is 6 times 7?", "model": name, "output": text} for name, text in said]
    (path := tmp_path / "cases.jsonl").write_text("\n".join(map(json.dumps, rows)))
    assert shown(judge, provider, path) == {RUDE, "40", "42"}


@pytest.mark.parametrize(
    ("outputs", "answers"),
    [(["Could be 41, or", "Hm.</think>42"], {"", "42"}), (["41", "42"], {"41", "42"})],
)
def test_a_thought_that_the_input_opened_may_be_cut_off(judge, provider, outputs, answers):
    rows = [{"input": "User: 6 times 7?\nAssistant: <think>\n", "output": one} for one in outputs]
    assert shown(judge, provider, rows) == answers
