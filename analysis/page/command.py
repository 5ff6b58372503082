"""The files in the `judgeline label` command that the page shows."""

import re
import shlex
from collections.abc import Sequence
from pathlib import Path

_LABELLED = re.compile(r"(.*labelled)(?:-(\d+))?")


def label_files(paths: Sequence[str]) -> dict[str, str]:
    """The `results` and the `output`, quoted for a shell. `paths` are the report's input.

    The command reads one file, so for a pipe or several files the page can only give an example.
    A page is passed on to others, so it gives no absolute path.
    """
    is_known = len(paths) == 1 and Path(paths[0]).is_file()
    results = Path(paths[0] if is_known else "results.jsonl")
    if results.is_absolute():
        here = Path.cwd()
        results = results.relative_to(here if results.is_relative_to(here) else results.parent)
    output = results.with_name(f"{_labelled(Path(results.name.removesuffix('.gz')).stem)}.jsonl")
    return {"results": shlex.quote(results.as_posix()), "output": shlex.quote(output.as_posix())}


def _labelled(stem: str) -> str:
    """After "run" comes "run-labelled", and after that "run-labelled-2"."""
    if again := _LABELLED.fullmatch(stem):
        return f"{again[1]}-{int(again[2] or 1) + 1}"
    return f"{stem}-labelled"
