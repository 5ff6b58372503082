"""A case and a response, made into a program to run. Nothing here parses or runs the code."""

import re
import textwrap
from collections import defaultdict
from collections.abc import Iterator

import msgspec

from ...records import Case, CaseFailed, Text, final

_FENCE = re.compile(r"( *)(`{3,}+|~{3,}+) *+([^\s`]*+)[^`]*")
_FENCE_AFTER_PROSE = re.compile(r"^(\w[^`\n]*)(?=```python$)", re.MULTILINE)
_PYTHON = re.compile(r"(py|python)3?|", re.IGNORECASE)
_DEFINITION = re.compile(r"^(?:async def|def|class) +(\w+) *[(:\[]", re.MULTILINE)
_FIRST_STATEMENT = re.compile(r"^([ \t]*)[^\s#]", re.MULTILINE)


class Program(msgspec.Struct, frozen=True):
    """Run in this order, in one namespace. A `preamble` that is not Python is passed over."""

    preamble: str
    code: str
    tests: str


class _TestFields(msgspec.Struct):
    test: str | None = None
    entry_point: str | None = None
    test_list: list[str] | None = None
    test_setup_code: str | None = None
    test_imports: list[str] | None = None


def program_of(case: Case, response: Text) -> Program:
    """Raises `CaseFailed` if the case has no tests, since any code would pass none."""
    try:
        row = msgspec.convert(case.meta, _TestFields)
    except msgspec.ValidationError as error:
        raise CaseFailed("no_tests", f"The case's tests cannot be read: {error}.") from None
    used = [row.entry_point or "", row.test_setup_code or "", *(row.test_list or ())]
    code = code_in(final(response), "\n".join(used))
    if row.test and row.entry_point and re.search(r"^def check\(", row.test, re.MULTILINE):
        prompt, tests = final(case.input), f"{row.test}\ncheck({row.entry_point})\n"
        first = _FIRST_STATEMENT.search(code)
        if first and first[1] and _DEFINITION.search(prompt):
            return Program("", prompt.rstrip() + "\n" + code, tests)
        # A whole function still needs the prompt's imports and helpers.
        return Program(prompt, textwrap.dedent(code).lstrip(), tests)
    if row.test_list and any(map(str.strip, row.test_list)):
        imports = "\n".join(row.test_imports or ())
        # The setup comes after the code, as it may build objects of the response's classes.
        tests = "\n".join([imports, row.test_setup_code or "", *row.test_list])
        return Program(imports, textwrap.dedent(code).lstrip(), tests)
    raise CaseFailed(
        "no_tests",
        "The case has no tests. Give `entry_point` and a `test` that defines check(candidate), "
        "or a `test_list` of assertions.",
    )


def code_in(response: str, tests: str = "") -> str:
    """The Python in a response: its fenced definitions and imports, without examples of use."""
    response = _FENCE_AFTER_PROSE.sub("\\1\n", response.replace("\r\n", "\n"))
    # A model that continues a prompt may close a fence that it never opened.
    before = response.partition("\n```")[0]
    if before.lstrip("\n").startswith(("    ", "\t")) and before.strip() and "```" not in before:
        return before
    blocks = list(_python_blocks(response))
    if defining := [block for block in blocks if _DEFINITION.search(block)]:
        kept = _needed(defining, tests) or set(defining)
        code = "\n".join(block for block in blocks if block in kept or _only_imports(block))
        return _imports_for(code, [block for block in defining if block not in kept]) + code
    if not blocks or (_DEFINITION.search(before) and "```" not in before):
        return before
    return blocks[0]


def _imports_for(code: str, dropped: list[str]) -> str:
    """The imports that the code relies on from blocks that are left out."""
    lacking = set(re.findall(r"\w+", code)) - set(_DEFINITION.findall(code))
    lines = re.finditer(r"^(?:from [\w.]+ )?import ([\w., ]+)$", "\n".join(dropped), re.MULTILINE)
    return "".join(f"{line[0]}\n" for line in lines if lacking & set(re.findall(r"\w+", line[1])))


def _needed(blocks: list[str], tests: str) -> set[str]:
    """The blocks that define a name which the tests use, or which such a block uses in turn."""
    defining = defaultdict(list)
    for block in blocks:
        for name in _DEFINITION.findall(block):
            defining[name].append(block)
    needed: set[str] = set()
    unread = [tests]
    while unread:
        for name in re.findall(r"\w+", unread.pop()):
            found = set(defining.pop(name, ())) - needed
            needed |= found
            unread += found
    return needed


def _python_blocks(response: str) -> Iterator[str]:
    """Each block marked as Python or not marked. The last may have been cut off."""
    lines = iter(response.split("\n"))
    for line in lines:
        if opening := _FENCE.fullmatch(line):
            indent, fence, language = opening.groups()
            block = []
            for inner in lines:
                # A fence that is indented further belongs to the code, as in a docstring.
                if inner.strip().startswith(fence) and not inner.startswith(indent + "    "):
                    break
                block.append(inner.removeprefix(indent))
            else:  # A closing fence may share the code's last line.
                block = ["\n".join(block).partition(fence + "\n")[0].removesuffix(fence)]
            if _PYTHON.fullmatch(language):
                yield "\n".join(block)


def _only_imports(block: str) -> bool:
    lines = filter(str.strip, block.split("\n"))
    return all(line.startswith(("import ", "from ", "#")) for line in lines)
