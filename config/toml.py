"""Writes TOML, which the standard library can only read. Any text reads back as it was."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from ..records import UsageError

_BARE_KEY = re.compile(r"[A-Za-z0-9_-]+")
_NEEDS_ESCAPE = re.compile(r'["\\\x00-\x09\x0b-\x1f\x7f]')


def _escaped(found: re.Match[str]) -> str:
    character = found[0]
    return f"\\{character}" if character in '"\\' else f"\\u{ord(character):04x}"


def _key(name: str) -> str:
    if _BARE_KEY.fullmatch(name):
        return name
    return '"{}"'.format(_NEEDS_ESCAPE.sub(_escaped, name).replace("\n", "\\n"))


def _value(value: Any) -> str:
    if isinstance(value, str):
        text = _NEEDS_ESCAPE.sub(_escaped, value)
        return f'"""\n{text}"""' if "\n" in text else f'"{text}"'
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int | float):
        return repr(value)
    if isinstance(value, Mapping):
        return "{{ {} }}".format(", ".join(_pairs(value)))
    if isinstance(value, list | tuple):
        return "[{}]".format(", ".join(map(_value, value)))
    raise UsageError(f"TOML cannot hold the value {value!r}. Leave it out of the judge's options.")


def _pairs(values: Mapping[str, Any]) -> list[str]:
    return [f"{_key(str(name))} = {_value(value)}" for name, value in values.items()]


def table(path: Sequence[str], values: Mapping[str, Any]) -> str:
    """A table under its header, such as [models."openai/judge"] for a path of those two names."""
    return "\n".join([f"[{'.'.join(map(_key, path))}]", *_pairs(values)]) + "\n"
