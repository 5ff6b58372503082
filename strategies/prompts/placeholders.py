"""How a template writes its placeholders, and the names of those that are built in."""

import re

_NAME = r"([^\W\d][\w.]*(?:[ -]\w+)*)"
PLACEHOLDER = re.compile(rf"\{{\{{\s*{_NAME}\s*\}}\}}|(\\[a-z]+)?\{{{_NAME}\}}|\{{\{{|\}}\}}")
"""Its groups: a name in doubled braces, or a LaTeX command and a name in single braces."""

INPUT = ("input", "instruction", "question", "prompt")
OUTPUT = ("output", "answer", "response")
REFERENCE = ("reference", "reference_answer", "ref_answer")
_BUILT_IN = re.compile(
    rf"({'|'.join((*INPUT, *OUTPUT, *REFERENCE))})(_[a-z])?(_\d+)?|"
    r"context|tools|criterion|points|notes|rules|rubric|metrics|debate"
)
# JavaScript's ${input} and Mustache's {{{input}}}. ${x}$ is a formula.
_WRAPPED = re.compile(rf"\$\{{{_NAME}\}}(?!\$)|\{{\{{\{{ ?{_NAME} ?\}}\}}\}}")


def key_of(name: str) -> str:
    return name.lower().replace(" ", "_").replace("-", "_").removeprefix("orig_")


def is_built_in(name: str) -> bool:
    return bool(_BUILT_IN.fullmatch(key_of(name)))


def unwrapped(text: str, whole: str) -> str:
    """With {{input}} for ${input} and {{{input}}}, where the `whole` template is written so.

    Beside plain placeholders, "costs ${price}" keeps its dollar, and `str.format`'s {{{input}}}
    its braces.
    """
    others = list(PLACEHOLDER.finditer(_WRAPPED.sub("", whole)))
    if any(is_built_in(match[3] or "") for match in others):
        return text
    keeps_dollars = any(is_built_in(match[1] or "") for match in others)

    def doubled(match: re.Match[str]) -> str:
        after_dollar, tripled = match.groups()
        return match[0] if after_dollar and keeps_dollars else f"{{{{{after_dollar or tripled}}}}}"

    return _WRAPPED.sub(doubled, text)
