"""A placeholder in another template language is filled or refused, and never sent as it is."""

import pytest

from judgeline.records import StackError

ROW = {"input": "Name a river.", "output": "The Nile.", "topic": "maps"}


def sent(provider):
    return provider.requests[0].prompt


@pytest.mark.parametrize(
    "template",
    [
        "{{input}}|{{output}}",
        "{{  input  }}|{{\noutput\n}}",
        "{{{input}}}|{{{ output }}}",
        "{{{input}}}|{{output}}",
        "${input}|${output}",
    ],
)
def test_other_spellings_of_a_plain_placeholder_are_filled(judge, provider, template):
    judge([ROW], template=template, scale="1-10")
    assert sent(provider) == "Name a river.|The Nile."


@pytest.mark.parametrize("output", ["{output}", "{{ output }}"])
@pytest.mark.parametrize(
    "placeholder",
    [
        "{{ input | trim }}", "{{input|e}}", "{{- input -}}", "{{ input.strip() }}",
        "{{ item.input }}", '{{ row["input"] }}', "{{ .Input }}", "{{ topic | upper }}",
        '{{ reference | default("none") }}', "{% if reference %}R{% endif %}", "{# note #}",
        "{{#topic}}T{{/topic}}", "{{#if x}}T{{/if}}", "<%= input %>", "{input!r}", "{input:.200}",
        "{input[0]}", "{ input }", "{input|trim}", "$input", "$topic", "%(input)s", "<<input>>",
        "[[question]]", "__INPUT__",
    ],
)  # fmt: skip
def test_anything_more_is_refused_before_any_call(judge, provider, placeholder, output):
    with pytest.raises(StackError, match="as it is"):
        judge([ROW], template=f"Task: {placeholder} Answer: {output}", scale="1-10")
    assert not provider.requests


def test_in_doubled_braces_so_is_an_expression_on_any_name(judge):
    with pytest.raises(StackError, match=r"has \{\{ gold \| trim \}\}"):
        judge([ROW], template="{{ output }} {{ gold | trim }}", scale="1-10")


@pytest.mark.parametrize(
    "text",
    [
        '{"answer": 1, "input": "x"}', "{answer: <a number>}", "{pass|fail}", r"\text{ answer }",
        "$5, $x$ and $answer = 4$", "[Question] <input> [[rating]] [[answer]]", "100% or 5%",
    ],
)  # fmt: skip
def test_json_formulas_and_headings_stay(judge, provider, text):
    judge([ROW], template=f"{{input}} {{output}} {text}", scale="1-10")
    assert sent(provider) == f"Name a river. The Nile. {text}"


def test_a_dollar_and_braces_around_one_placeholder_among_others_stay(judge, provider):
    template = '{output} ${price} {{{topic}}} {{"answer": 1.5}} {{your answer here}}'
    judge([ROW | {"price": 5}], template=template, scale="1-10")
    assert sent(provider) == 'The Nile. $5 {maps} {"answer": 1.5} {your answer here}'


def test_a_rubric_may_speak_of_such_syntax_but_not_use_it(judge, provider):
    rubric = "It must hold {% block body %} and {{ name | e }}."
    judge([ROW], rubric=rubric)
    assert rubric in provider.requests[0].prompt
    for name in ("input", "topic"):
        with pytest.raises(StackError, match="--rubric has"):
            judge([ROW], rubric=f"It must fit {{{{ {name} | trim }}}}.")
