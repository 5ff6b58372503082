"""Reads a judge's list of an output's claims. A line that may be a claim is never passed over."""

import re

from ...records import loads
from .reader import Unreadable

_ITEM = re.compile(r"[ \t]*(?:[-*•+–]|(?:claim )?\(?\d{1,3}[.):])[ \t]+(.*\S)\s*", re.I)
_WORD = re.compile(r"[\u2e80-\uffff]|\w+")
# "None of the rooms has a view" is a claim, so the word must stand apart from what follows it.
_NONE = re.compile(r'\W*(?:(?:none|no claims?)(?:[\s*"]*[-–—(.:,;].*)?|"\w+":\s*\[\s*\])?\W*', re.I)


def read_claims(reply: str, output: str) -> list[str]:
    """The claims in lines or in JSON, each once. `output` is the text that they are taken from."""
    text = reply.strip().removeprefix("```json").strip("`\n ")
    if _NONE.fullmatch(text):
        return []
    found = _in_json(text) if text[:1] + text[-1:] in ("[]", "{}") else _in_lines(text, output)
    claims = dict.fromkeys(claim.strip() for claim in found)
    return [claim for claim in claims if not (_NONE.fullmatch(claim) or _is_heading(claim))]


def _in_lines(text: str, output: str) -> list[str]:
    """A line with no dash is a claim if it is made of the output's words.

    Any other such line is a remark, unless it stands in the list, where it could be either.
    """
    lines, known = text.splitlines(), set(_WORD.findall(output.lower()))
    if _NONE.fullmatch(lines[0]) and not any(map(_ITEM.fullmatch, lines)):
        return []  # The rest says why, and may quote the output to do so.
    claims: list[str] = []
    in_list = False
    for line in lines:
        if item := _ITEM.fullmatch(line):
            claims.append(item[1])
        elif not _WORD.search(line) or _is_heading(line):
            in_list = False
            continue
        elif in_list and line[0].isspace() and claims[-1][-1] not in ".!?。":
            claims[-1] += f" {line.strip()}"  # A long item was wrapped.
        elif _restates(line, known) or _NONE.fullmatch(line):
            claims.append(line)
        elif in_list:
            raise Unreadable(f"the line {line[:80]!r} may or may not be a claim")
        else:
            continue
        in_list = True
    if not claims:
        raise Unreadable(f"it says {text[:80]!r}")
    return claims


def _is_heading(line: str) -> bool:
    return line.rstrip("* ").endswith(":")


def _restates(line: str, known: set[str]) -> bool:
    words = set(_WORD.findall(line.lower()))
    return 2 * len(words & known) >= len(words)


def _in_json(text: str) -> list[str]:
    try:
        found = loads(text)
    except (ValueError, RecursionError):
        raise Unreadable("its JSON is broken") from None
    lists = list(found.values()) if isinstance(found, dict) else [found]
    claims = [one for items in lists if isinstance(items, list) for one in items]
    if not claims or not all(type(one) is str for one in claims):
        raise Unreadable("its JSON is no list of sentences")
    return claims
