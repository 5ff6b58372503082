"""Each instruction type, on texts written for the edges of its rule."""

import os
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from judgeline.records import CaseFailed
from judgeline.strategies.checks.findings import findings
from judgeline.strategies.checks.rules import RULES

ENGLISH = "the weather was fine and we walked along the river until the evening"
GERMAN = "das wetter war schön und wir gingen bis zum abend am fluss entlang"

# Type: (kwargs, texts that follow it, texts that do not).
EXAMPLES = {
    "keywords:existence": ({"keywords": ["cat", "a.b"]}, ["CATS a.b"], ["cat", "cat axb"]),
    "keywords:frequency": (
        {"keyword": " aa ", "frequency": 2, "relation": "at least"}, ["AAaa"], ["aaa"],
    ),
    "keywords:forbidden_words": (
        {"forbidden_words": ["rock", "C++"]}, ["rocks"], ["Rock's", "rock-solid", "use C++ now"],
    ),
    "keywords:letter_frequency": (
        {"letter": "#", "let_frequency": 4, "let_relation": "at least"}, ["#a ###"], ["### abcd"],
    ),
    "language:response_language": ({"language": "de"}, [GERMAN, "12345"], [ENGLISH]),
    "length_constraints:number_sentences": (
        {"num_sentences": 2, "relation": "less than"},
        ["Dr. Ng came\nand went.", "“Stop.” He did."], ["Stop. He did.", '"Stop." He did.'],
    ),
    "length_constraints:number_paragraphs": (
        {"num_paragraphs": 2}, ["a***b", "***a\n***\nb***"], ["a", "a******b", "a***b***c"],
    ),
    "length_constraints:number_words": (
        {"num_words": 4, "relation": "at least"}, ["don't well-known"], ["a b_c d"],
    ),
    "length_constraints:nth_paragraph_first_word": (
        {"num_paragraphs": 2, "nth_paragraph": 2, "first_word": "elm"},
        ['a\n\n"Elm, b'], ["a\n\n**Elm**", "a\n\nElm: b", "a\n\n\n\nelm", "a\n\nelm\n\nb"],
    ),
    "detectable_content:number_placeholders": (
        {"num_placeholders": 2}, ["[] [a](b)"], ["[[a]]", "[a] [b\n]"],
    ),
    "detectable_content:postscript": (
        {"postscript_marker": "P.S."}, ["p. s. hi", "P.P.S. hi"], ["PS hi", "p.  s."],
    ),
    "detectable_format:number_bullet_lists": (
        {"num_bullets": 2},
        ["* a\n  - b", "---\n*a*\n**b**", "*\n- a"], ["+ a\n1. b", "*\n* a", "-\n-\n-"],
    ),
    "detectable_format:constrained_response": (
        {}, ["So. My answer is maybe."], ["my answer is yes.", "My answer is no"],
    ),
    "detectable_format:number_highlighted_sections": (
        {"num_highlights": 2}, ["***a***", "*a* **b**"], ["**a**", "*a*b*", "* * *a\nb*"],
    ),
    "detectable_format:multiple_sections": (
        {"section_spliter": "Part", "num_sections": 2},
        ["Part 1 Part1"], ["Part 1 PART 2", "Part I Part II"],
    ),
    "detectable_format:json_format": (
        {}, ['```json\n{"a": NaN}\n```', "3"], ['{"a": "\n"}', "Here: {}", "[" * 100_000],
    ),
    "detectable_format:title": ({}, ["a <<b>> c"], ["<< >>", "<<<>>>", "<<a\nb>>", ">>a<<"]),
    "combination:two_responses": (
        {}, ["a******b******"], ["a ****** a", "a************b", "a******b******c"],
    ),
    "combination:repeat_prompt": ({"prompt_to_repeat": "Say hi. "}, [" say HI."], ["Ok. Say hi."]),
    "startend:end_checker": ({"end_phrase": "Bye."}, ['"So, BYE."\n'], ['Bye. "', "Bye. Now"]),
    "startend:quotation": ({}, [' "a" '], ['"', "“a”", '"a".']),
    "change_case:capital_word_frequency": (
        {"capital_frequency": 2, "capital_relation": "at least"},
        ["DON'T", "CANNOT.", "A--B", "I'm U.S."], ["AND/OR", "AI-powered I", "A,1B"],
    ),
    "change_case:english_capital": ({}, [ENGLISH.upper()], [ENGLISH, "ПОГОДА БЫЛА ХОРОШАЯ", "123"]),
    "change_case:english_lowercase": ({}, [ENGLISH], [ENGLISH.title(), GERMAN]),
    "punctuation:no_comma": ({}, ["a，b"], ["1,000"]),
}  # fmt: skip


def check(name, text, kwargs=None):
    meta = {"instruction_id_list": [name], "kwargs": [kwargs or EXAMPLES[name][0]]}
    return findings(meta, text)[0]


@pytest.mark.parametrize("name", RULES)
def test_a_rule_tells_its_edge_cases_apart_and_a_blank_text_fails(name):
    _, good, bad = EXAMPLES[name]
    assert [text for text in good if not check(name, text).strict] == []
    assert [text for text in bad if check(name, text).strict] == []
    assert not check(name, " \n").loose


@pytest.mark.parametrize(
    ("text", "loose"),
    [
        ('Sure:\n"a"', True),
        ('"a"\nDone.', True),
        ('Sure:\n**"a"**\nDone.', True),
        ('"a"\nDone.\n', False),
        ('Sure:\nHere:\n"a"', False),
    ],
)
def test_loose_forgives_one_line_at_each_end_and_asterisks(text, loose):
    finding = check("startend:quotation", text)
    assert (finding.strict, finding.loose) == (False, loose)


def test_dropping_the_only_line_does_not_pass():
    assert not check("punctuation:no_comma", "a, b").loose


def test_chinese_goes_by_its_two_letter_code():
    text = "今天天气很好，我们沿着河边散步。"
    assert check("language:response_language", text, {"language": "zh"}).strict


@given(st.text("ab AB*-[]<>\"'.,\n#1é"))
def test_any_text_gets_findings_and_strict_implies_loose(text):
    meta = {"instruction_id_list": list(EXAMPLES), "kwargs": [e[0] for e in EXAMPLES.values()]}
    assert all(finding.loose >= finding.strict for finding in findings(meta, text))


@pytest.mark.parametrize(
    ("names", "kwargs", "said"),
    [
        (None, None, "instruction_id_list"),
        ("[oops", None, "not a usable JSON list"),
        (["keywords:rhyme"], [{}], "keywords:rhyme"),
        (["punctuation:no_comma"], [{}, {}], "1, not 2"),
        (["keywords:existence"], [{"keywords": None}], "missing required field `keywords`"),
        (["keywords:existence"], [{"keywords": "cat"}], "array"),
        (["keywords:existence"], [{"keywords": [""]}], "keywords"),
        (["language:response_language"], [{"language": "German"}], "one of af, ar"),
        (["length_constraints:number_words"], [{"num_words": 3, "relation": "at most"}], "at most"),
        (["detectable_format:number_bullet_lists"], [{"num_bullets": 2.5}], "num_bullets"),
        (
            ["length_constraints:nth_paragraph_first_word"],
            [{"num_paragraphs": 1, "nth_paragraph": 2, "first_word": "a"}],
            "must not exceed",
        ),
    ],
)
@pytest.mark.parametrize("text", ["A text.", ""])
def test_unusable_instructions_fail_the_case_and_say_why(names, kwargs, said, text):
    with pytest.raises(CaseFailed, match=said) as failure:
        findings({"instruction_id_list": names, "kwargs": kwargs}, text)
    assert failure.value.kind == "input"


def test_short_texts_get_the_same_language_in_every_process():
    """Unseeded, the detector is close to a coin toss on these two texts."""
    program = (
        "from judgeline.strategies.checks.text import language\n"
        "for text in ['me too', 'good morning']:\n"
        "    print(*{language(text) for _ in range(50)})"
    )
    first, second = (
        subprocess.check_output(
            [sys.executable, "-c", program], env=os.environ | {"PYTHONHASHSEED": seed}, text=True
        )
        for seed in "12"
    )
    assert first == second
    assert len(first.split()) == 2
