"""How each kind of answer is spelt: an output's label, a number, or one of some names."""

import functools
import re
from collections.abc import Iterator
from typing import Any, NamedTuple, TypeVar

from .reader import Found, Reader, Unreadable
from .statements import COMMA, PAD, PADDING, SENTENCE_END, Grammar

T = TypeVar("T")
LETTERS = "abcdefghijklmnopqrstuvwxyz"
STRONG = 3  # The weight of "much better".
_LETTER = r"[^\W\u2e80-\uffff]"  # Chinese and Japanese put no space around a label or a number.


class Pick(NamedTuple):
    """The letter chosen, or "tie". Arena-Hard's "much better" has three times the weight."""

    label: str
    weight: int = 1


_PAIR_CODES = {
    **dict.fromkeys(("a>b", "b<a"), Pick("a")),
    **dict.fromkeys(("b>a", "a<b"), Pick("b")),
    **dict.fromkeys(("c", "a=b", "b=a"), Pick("tie")),
    **dict.fromkeys(("a>>b", "b<<a"), Pick("a", STRONG)),
    **dict.fromkeys(("b>>a", "a<<b"), Pick("b", STRONG)),
}
_COMPARISON = r"a ?(?:>>?|<<?|=) ?b|b ?(?:>>?|<<?|=) ?a"
_CONCLUDING = "therefore|thus|hence|overall|so|in conclusion|based on|considering"
_NOUN = r"(?:output|response|assistant)"


class _Labels(Reader[Pick]):
    def differ(self, one: Pick, other: Pick) -> bool:
        return one.label != other.label


@functools.cache
def labels(count: int = 2) -> Reader[Pick]:
    """Reads which of `count` outputs is best. They are shown as Output (a), Output (b), ..."""
    letters = LETTERS[:count]
    codes = dict.fromkeys(("tie", "draw", "equal"), Pick("tie"))
    codes |= _PAIR_CODES if count == 2 else {}
    for number, letter in enumerate(letters, 1):
        codes[letter] = codes[str(number)] = Pick(letter)
    named = rf"{_NOUN}{PAD}[(\[]?{PAD}([{letters}])\b{PAD}[)\]]?"
    code = rf"{_COMPARISON}|[abc]" if count == 2 else f"[{letters}]"
    spelt = re.compile(named)
    lone = re.sub("[aiI]", "", letters + letters.upper())  # Those three are words.
    best = "(?:better|best)" if count == 2 else "best"  # Better than one is not the best of all.
    verbs = (f"{end}{gap}is" for gap in (" ", "") for end in f")]{letters}{PADDING.strip(' ')}")
    leads = (*verbs, "  is", "slightly", "clearly", "much", "the")

    def value(text: str) -> Pick:
        if text in codes:
            return codes[text]
        text = match[1] if (match := spelt.fullmatch(text)) else text
        if (pick := codes.get(text.replace(" ", "").strip("()[]"))) is None:
            raise Unreadable(f"{text[:40]!r} names no output")
        return pick

    other = rf"{_NOUN}{PAD}[(\[]?[{letters}]\b[)\]]?"
    grammar = Grammar(
        rf"(?:{named}|({code}|tie)\b)",
        ("winner", "verdict", "choice", "decision", "answer", "best"),
        minor=("result",),
        sentence=(
            rf"(?:(?:{_CONCLUDING})\b(?:[^.\n]{{0,200}},)?,? )?"
            rf"{PAD}{named}{PAD}is (?:slightly |clearly |much )?(?:the )?{best}"
            rf"(?: choice)?(?:{PAD}than {PAD}{other})?(?: overall)?"
            rf"(?={SENTENCE_END}|{PAD},? ?(?:than|because|as|since)\b)"
        ),
        cues=[(" better", leads), (" best", leads)],
    )
    mention = (
        rf"\[\[((?i:{code}))\]\]|[(（]([{letters}])[)）]|(?i:{_NOUN} ([{letters}]|\d\d?))\b"
        rf"|(?<!{_LETTER})(?<!['’.])([{lone}])(?!{_LETTER}|['’])"
    )
    return _Labels(grammar, value, mention)


_WORDS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")
_DIGITS = r"[-−]?\d{1,9}(?:[.,]\d{1,17})?"
_TOP = re.compile("max|out.?of|scale|range|possible|^total$")
_WHOLE = rf"\d+|{'|'.join(_WORDS)}"
_SCALE = re.compile(
    rf"\b({_WHOLE})[- ](?:point|star) scale|scale (?:of|from) \w+ ?(?:[-–]|to) ?({_WHOLE})\b"
    rf"|\b\d ?(?:[-–]|to) ?({_WHOLE}) scale"
)
_OUT_OF = re.compile(rf"\W*(?:out of|of|max\w*\.?|\d ?(?:[-–]|to)) ?({_WHOLE})\b")


def number(text: str) -> float:
    if text.isdecimal():
        return float(text)
    if text in _WORDS:
        return float(_WORDS.index(text))
    try:
        return float(re.sub(r",(?=\d{3}\b)", "", text).replace("−", "-").replace(",", "."))
    except ValueError:
        raise Unreadable(f"{text[:40]!r} is not a number") from None


class _Numbers(Reader[float]):
    """A number that comes with the top of another scale fits none of the expressions."""

    def __init__(self, low: float, high: float) -> None:
        self.low, self.high = low, high
        word = _WORDS[int(high)] if high in range(len(_WORDS)) else "(?!)"
        top = rf"(?:{re.escape(f'{high:g}')}(?:\.0+)?(?!\d)|{word})"
        ends = rf"\w+(?:-| to ){top}"
        scale = rf"on (?:a|the) scale (?:of|from) {ends}(?:, with \w+ being the lowest)?"
        score = (
            rf"({_DIGITS}|{'|'.join(_WORDS)})"
            rf"(?:[*_]{{0,2}}(?: ?/ ?{top}| out of {top}| \(out of {top}\)| {scale}))?"
        )
        grammar = Grammar(
            score,
            ("score", "rating", "grade"),
            minor=("result",),
            aside=rf"(?: \({ends}\))?",
            sentence=(
                rf"(?:(?:therefore|overall|{scale}), )?i(?: would|'d)? (?:rate|give) "
                rf"(?:(?:it|this|(?:the|this) \w+) (?:as |at )?(?:an? (?:score of |rating of )?)?"
                rf"|(?P<free>[^.,\n\d]{{1,120}}))(?:(?<= a )|(?=\d)){score}"
                rf"(?={SENTENCE_END}|{PAD}(?:{COMMA}|(?:because|as|in|for|on(?! \w+ scale))\b))"
            ),
            cues=[(cue, ("i", "would", "'d")) for cue in (" rate ", " give ")],
        )
        mention = rf"(?<!{_LETTER})(?<![.,/-])({_DIGITS})(?!{_LETTER}|[%-]|[.,]\d)"
        super().__init__(grammar, number, mention)

    def mentioned(self, text: str, start: int) -> Iterator[float]:
        return (one for one in super().mentioned(text, start) if self.low <= one <= self.high)

    def check_json(self, fields: dict[str, Any]) -> None:
        for name, value in fields.items():
            tops = re.findall(r"\d+(?:\.\d+)?", str(value)) if _TOP.search(name) else ()
            if tops:
                self._check_top(tops[-1])

    def check_prose(self, text: str, found: Found[float]) -> None:
        if out_of := _OUT_OF.match(text, found.end):
            self._check_top(out_of[1])
        if "scale" in text:
            for named in _SCALE.finditer(text):
                self._check_top(named[named.lastindex or 0])

    def _check_top(self, top: str) -> None:
        if number(top) != self.high:
            raise Unreadable(f"the reply uses a scale up to {top}, not {self.high:g}")


@functools.lru_cache(64)
def numbers(low: float, high: float) -> Reader[float]:
    """Reads a score. Whether it is on the scale is for the caller to check."""
    return _Numbers(low, high)


def spaced(name: str) -> str:
    """One spelling for a name, whatever its case and whatever joins its words."""
    return " ".join(re.split(r"[\s_-]+", name.strip().lower()))


@functools.lru_cache(256)
def names(values: tuple[tuple[str, T], ...], headings: tuple[str, ...] = ()) -> Reader[T]:
    """Reads one of these names as its value, in any case, with spaces, dashes or underscores."""
    by_name = {spaced(name): value for name, value in values}
    longest_first = sorted(by_name, key=len, reverse=True)
    spelt = "|".join("[ _-]".join(map(re.escape, name.split(" "))) for name in longest_first)
    name = rf"({spelt})(?![^\W_])"

    def value(text: str) -> T:
        if text not in by_name and spaced(text) not in by_name:
            raise Unreadable(f"{text[:40]!r} is none of the answers")
        return by_name[text if text in by_name else spaced(text)]

    usual = ("verdict", "answer", "category", "label", "choice", "result", "grade")
    # In running text, a name after an article or "not", and "no" before a noun, are plain words.
    running = rf"(?<![Tt]he |not )(?<!\b[Aa] )(?<!\b[Aa]n )(?!(?i:no) \w)(?i:{name})"
    stopped = rf"(?i:({spelt}))(?:e?s)?(?={PAD}[,:]|{SENTENCE_END})"
    mention = rf"(?<![^\W_])(?:(?=[^a-z]{{2}})(?i:{name})|{stopped}|{running})"
    return Reader(Grammar(name, (*headings, *usual), ("score",), is_a_word=True), value, mention)
