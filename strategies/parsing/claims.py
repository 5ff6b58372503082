"""Reads a judge's list of an output's claims.

A judge copies an output's words into the list, so an output can choose how a line begins or ends.
No such line may vanish, or an output could hide its false claims.
"""

import re

from ...records import loads
from .reader import Unreadable

_ITEM = re.compile(r"([ \t]*+)(?:[-*•+–]|(?:claim )?\(?\d{1,3}[.):])[ \t]++(.+)", re.I)
_WORD = re.compile(r"[\u2e80-\uffff]|\w+")
_NONE = re.compile(r'\W*+(?:none|no claims?|"?\w+":\s*+\[\s*+\])?\W*+', re.I)
# "None of the rooms has a view" is a claim, so the word must stand apart from what follows it.
_NONE_AND_WHY = re.compile(r'\W*+(?:none|no claims?)[\s*"]*+(?:[-–—(.:,;]|\Z)', re.I)


def read_claims(reply: str, output: str, may_ask_again: bool) -> list[str]:
    """The claims in lines or in JSON, each once. `output` is the text that they are taken from.

    A remark beside the list may be a claim in other words. If the judge can be asked again, that
    makes the list `Unreadable`. Otherwise it is a claim if it is made of the output's words.
    """
    text = reply.strip().removeprefix("```json").strip("`\n ")
    if _NONE.fullmatch(text):
        return []
    known = _words(output)
    if text[0] + text[-1] in ("[]", "{}"):
        claims, remarks = _in_json(text)
    else:
        lines = [line.rstrip() for line in text.splitlines()]
        if _NONE_AND_WHY.match(lines[0]) and not any(map(_ITEM.fullmatch, lines[1:])):
            return []  # The rest says why, and may quote the output to do so.
        claims, remarks = _in_lines(lines, known)
    if remarks and may_ask_again:
        raise _unclear(remarks[0])
    claims += [remark for remark in remarks if _restates(remark, known)]
    if not claims:
        raise Unreadable(f"it says {text[:80]!r}")
    return [claim for claim in dict.fromkeys(map(str.strip, claims)) if not _NONE.fullmatch(claim)]


def _in_lines(lines: list[str], known: set[str]) -> tuple[list[str], list[str]]:
    """The claims, and the remarks that stand apart from a list with dashes or numbers."""
    claims: list[str] = []
    remarks: list[str] = []
    has_items, in_list = any(map(_ITEM.fullmatch, lines)), False
    for line, following in zip(lines, [*lines[1:], ""], strict=True):
        if not _WORD.search(line):
            in_list = False
        elif _is_heading(line, following):
            if len(words := _words(line)) > 2 and words <= known:
                raise _unclear(line)
            in_list = False
        elif item := _ITEM.fullmatch(line):
            claims.append(item[2])
            in_list = True
        elif in_list and line[0].isspace() and claims[-1][-1] not in ".!?。":
            claims[-1] += f" {line.strip()}"  # A long item was wrapped.
        elif (in_list or not has_items) and _restates(line, known):
            claims.append(line)
            in_list = True
        elif in_list:
            raise _unclear(line)
        else:
            remarks.append(line)
    return claims, remarks


def _is_heading(line: str, following: str) -> bool:
    """An item that ends with a colon is one only if the next line is indented under it."""
    if not line.rstrip("* ").endswith(":"):
        return False
    item = _ITEM.fullmatch(line)
    return not item or len(following) - len(following.lstrip()) > len(item[1])


def _in_json(text: str) -> tuple[list[str], list[str]]:
    """The claims in its lists, and as remarks the texts of its other fields."""
    try:
        found = loads(text)
    except (ValueError, RecursionError):
        raise Unreadable("its JSON is broken") from None
    fields = list(found.values()) if isinstance(found, dict) else [found]
    claims = [one for items in fields if isinstance(items, list) for one in items]
    nested = any(isinstance(one, dict) for one in fields)
    if nested or not claims or not all(type(one) is str for one in claims):
        raise Unreadable("its JSON is no list of sentences")
    return claims, [one for one in fields if isinstance(one, str) and _WORD.search(one)]


def _words(text: str) -> set[str]:
    return set(_WORD.findall(text.lower()))


def _restates(line: str, known: set[str]) -> bool:
    words = _words(line)
    return 2 * len(words & known) >= len(words)


def _unclear(line: str) -> Unreadable:
    return Unreadable(f"the line {line[:80]!r} may or may not be a claim")
