"""Changes the labels in a judge's explanation, for a reader who sees another order."""

import re
from collections.abc import Sequence

from .answers import LETTERS

# Without brackets, a small "a" after the noun is an article: "this response a reader can use".
_LABEL = (
    r"(?<![a-z])(?:output|response|assistant)[*_`\"'”“ ]{0,6}(?!(?-i:a) (?!is\b|wins\b)[a-z])"
    r"[(\[]?[*_]{0,2}([ab])(?![a-z0-9])[*_]{0,2}[)\]]?"
)
_CODE = r"(a ?(?:>>?|<<?|=) ?b|b ?(?:>>?|<<?|=) ?a|[abc]|tie)"
_ANY = rf'(?ai){_LABEL}|\[\[{_CODE}\]\]|"winner": ?"{_CODE}"|(?<![a-z])\(([ab])\)'
_EXCHANGE = str.maketrans("abAB", "baBA")


def relabel(text: str, bare: bool = True) -> str:
    """The same argument for a reader who sees the outputs the other way round.

    Without `bare`, "(a)" alone is left as it is, as where the instruction has such options. The
    result goes into a prompt, so a change here makes users pay again.
    """

    def exchange(match: re.Match[str]) -> str:
        if match[0].startswith("(") and not bare:
            return match[0]
        start, end = match.span(match.lastindex or 0)
        label = text[start:end].translate(_EXCHANGE)
        return text[match.start() : start] + label + text[end : match.end()]

    return re.sub(_ANY, exchange, text)


def reorder(text: str, written: Sequence[int], read: Sequence[int], bare: bool = True) -> str:
    """The same for any two orders of any number of outputs."""
    if written == read:
        return text
    if len(read) == 2:
        return relabel(text, bare)
    old = LETTERS[: len(read)]
    new = "".join(LETTERS[read.index(number)] for number in written)
    table = str.maketrans(old + old.upper(), new + new.upper())
    or_bare = "|(?<![a-z])[(]" if bare else ""
    label = rf'(?ai)(output \(|"winner": ?"{or_bare})([{old}])(?=[)"])'
    return re.sub(label, lambda match: match[1] + match[2].translate(table), text)
