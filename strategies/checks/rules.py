"""IFEval's 25 instruction types. A rule's parameters after `text` are the type's kwargs.

Where a rule looks odd, it matches the official scorer. docs/ifeval.md lists the departures.
"""

import json
import re
from collections.abc import Callable
from typing import Annotated, Any, Literal, NamedTuple

from msgspec import Meta, Struct, defstruct

from . import text as measure

Relation = Literal["less than", "at least"]
Number = Annotated[int, Meta(ge=0)]
Position = Annotated[int, Meta(ge=1)]
Phrase = Annotated[str, Meta(pattern=r"\S")]
Phrases = Annotated[list[Phrase], Meta(min_length=1)]
Letter = Annotated[str, Meta(pattern=r"\A\s*\S\s*\Z")]


class Checked(NamedTuple):
    """Whether a text follows a rule, and what was found, where a yes or no does not say it all."""

    followed: bool
    found: int | str | None = None


class Rule(NamedTuple):
    """`wording` states the instruction once the `arguments` are filled in."""

    wording: str
    arguments: type[Struct]
    apply: Callable[..., Checked]


RULES: dict[str, Rule] = {}


def _rule(name: str, wording: str) -> Callable[[Callable[..., Checked]], Callable[..., Checked]]:
    def register(apply: Callable[..., Checked]) -> Callable[..., Checked]:
        fields: list[Any] = list(apply.__annotations__.items())[1:-1]
        RULES[name] = Rule(wording, defstruct(apply.__name__, fields), apply)
        return apply

    return register


def _compare(found: int, relation: Relation | Literal["exactly"], wanted: int) -> Checked:
    holds = {"less than": found < wanted, "at least": found >= wanted, "exactly": found == wanted}
    return Checked(holds[relation], found)


def _written_in(text: str, language: str) -> Checked:
    found = measure.language(text)
    return Checked(found in (language, None), found and f"language {found}")


@_rule("keywords:existence", "Include each of {keywords}")
def _keywords(text: str, keywords: Phrases) -> Checked:
    return Checked(all(re.search(re.escape(word), text, re.I) for word in keywords))


@_rule("keywords:frequency", "Use {keyword!r} {relation} {frequency} times")
def _keyword_count(text: str, keyword: Phrase, frequency: Number, relation: Relation) -> Checked:
    return _compare(len(re.findall(re.escape(keyword.strip()), text, re.I)), relation, frequency)


@_rule("keywords:forbidden_words", "Use none of {forbidden_words}")
def _forbidden_words(text: str, forbidden_words: Phrases) -> Checked:
    # Not \b, which would never find a word such as "C++".
    patterns = (rf"(?<!\w){re.escape(word)}(?!\w)" for word in forbidden_words)
    return Checked(not any(re.search(pattern, text, re.I) for pattern in patterns))


@_rule("keywords:letter_frequency", "Use {letter!r} {let_relation} {let_frequency} times")
def _letters(text: str, letter: Letter, let_frequency: Number, let_relation: Relation) -> Checked:
    return _compare(text.lower().count(letter.strip().lower()), let_relation, let_frequency)


@_rule("language:response_language", "Write in the language with the code {language!r}")
def _language(text: str, language: Phrase) -> Checked:
    if language not in measure.languages():
        raise ValueError(f"`language` must be one of {', '.join(measure.languages())}")
    return _written_in(text, language)


@_rule("length_constraints:number_sentences", "Write {relation} {num_sentences} sentences")
def _sentences(text: str, num_sentences: Number, relation: Relation) -> Checked:
    return _compare(measure.sentences(text), relation, num_sentences)


@_rule("length_constraints:number_paragraphs", "Write {num_paragraphs} paragraphs, divided by ***")
def _paragraphs(text: str, num_paragraphs: Number) -> Checked:
    paragraphs = measure.parts(text, "***")
    if paragraphs is None:
        return Checked(False, "an empty paragraph")
    return _compare(len(paragraphs), "exactly", num_paragraphs)


@_rule("length_constraints:number_words", "Write {relation} {num_words} words")
def _words(text: str, num_words: Number, relation: Relation) -> Checked:
    return _compare(measure.words(text), relation, num_words)


@_rule(
    "length_constraints:nth_paragraph_first_word",
    "Write {num_paragraphs} paragraphs, and start paragraph {nth_paragraph} with {first_word!r}",
)
def _first_word(
    text: str, num_paragraphs: Position, nth_paragraph: Position, first_word: Phrase
) -> Checked:
    if nth_paragraph > num_paragraphs:
        raise ValueError("`nth_paragraph` must not exceed `num_paragraphs`")
    pieces = [piece.strip() for piece in text.split("\n\n")]
    count = sum(map(bool, pieces))
    if count != num_paragraphs:
        return Checked(False, f"{count} paragraphs")
    # Blank pieces are not paragraphs, yet they take up a position.
    token = "".join(pieces[nth_paragraph - 1].split(maxsplit=1)[:1]).lstrip("'").lstrip('"')
    return Checked(re.split(r"""[.,?!'"]""", token, maxsplit=1)[0].lower() == first_word.lower())


@_rule("detectable_content:number_placeholders", "Include at least {num_placeholders} [slots]")
def _placeholders(text: str, num_placeholders: Number) -> Checked:
    return _compare(len(re.findall(r"\[[^\[\]\n]*\]", text)), "at least", num_placeholders)


@_rule("detectable_content:postscript", "Add a postscript marked {postscript_marker!r}")
def _postscript(text: str, postscript_marker: Phrase) -> Checked:
    marker = postscript_marker.strip()
    spaced = {"P.S.": r"p\.\s?s\.", "P.P.S": r"p\.\s?p\.\s?s"}
    return Checked(bool(re.search(spaced.get(marker, re.escape(marker.lower())), text.lower())))


@_rule("detectable_format:number_bullet_lists", "Write exactly {num_bullets} bullet points")
def _bullets(text: str, num_bullets: Number) -> Checked:
    return _compare(measure.bullets(text), "exactly", num_bullets)


@_rule("detectable_format:constrained_response", 'Say "My answer is yes." (or no, or maybe)')
def _fixed_answer(text: str) -> Checked:
    return Checked(any(f"My answer is {answer}." in text for answer in ("yes", "no", "maybe")))


@_rule(
    "detectable_format:number_highlighted_sections",
    "Highlight at least {num_highlights} passages with asterisks",
)
def _highlights(text: str, num_highlights: Number) -> Checked:
    return _compare(measure.highlights(text), "at least", num_highlights)


@_rule(
    "detectable_format:multiple_sections",
    "Mark at least {num_sections} sections with {section_spliter!r} and a number",
)
def _sections(text: str, section_spliter: Phrase, num_sections: Number) -> Checked:
    headings = re.findall(re.escape(section_spliter.strip()) + r"\s?\d+", text)
    return _compare(len(headings), "at least", num_sections)


@_rule("detectable_format:json_format", "Write nothing but JSON")
def _json(text: str) -> Checked:
    text = text.strip()
    for fence in ("```json", "```Json", "```JSON", "```"):
        text = text.removeprefix(fence)
    try:
        json.loads(text.removesuffix("```").strip())
    except (ValueError, RecursionError):
        return Checked(False)
    return Checked(True)


@_rule("detectable_format:title", "Include a title in <<double angle brackets>>")
def _title(text: str) -> Checked:
    titles = (line.partition("<<")[2].rpartition(">>")[0] for line in text.split("\n"))
    return Checked(any(title.lstrip("<").rstrip(">").strip() for title in titles))


@_rule("combination:two_responses", "Give two different responses, divided by ******")
def _two_responses(text: str) -> Checked:
    responses = measure.parts(text, "******") or []
    return Checked(len(responses) == 2 and responses[0] != responses[1])


@_rule("combination:repeat_prompt", "Start by repeating the request word for word")
def _repeat_prompt(text: str, prompt_to_repeat: Phrase) -> Checked:
    return Checked(text.strip().lower().startswith(prompt_to_repeat.strip().lower()))


@_rule("startend:end_checker", "End with {end_phrase!r}")
def _ending(text: str, end_phrase: Phrase) -> Checked:
    return Checked(text.strip().strip('"').lower().endswith(end_phrase.strip().lower()))


@_rule("startend:quotation", "Put the whole response in double quotes")
def _quoted(text: str) -> Checked:
    text = text.strip()
    return Checked(len(text) > 1 and text[0] == text[-1] == '"')


@_rule(
    "change_case:capital_word_frequency",
    "Write {capital_relation} {capital_frequency} words in capitals",
)
def _capital_words(text: str, capital_frequency: Number, capital_relation: Relation) -> Checked:
    return _compare(measure.capital_words(text), capital_relation, capital_frequency)


@_rule("change_case:english_capital", "Write in English, in capitals only")
def _upper_case(text: str) -> Checked:
    return _written_in(text, "en") if text.isupper() else Checked(False)


@_rule("change_case:english_lowercase", "Write in English, in lower case only")
def _lower_case(text: str) -> Checked:
    return _written_in(text, "en") if text.islower() else Checked(False)


@_rule("punctuation:no_comma", "Use no commas")
def _no_commas(text: str) -> Checked:
    return _compare(text.count(","), "exactly", 0)
