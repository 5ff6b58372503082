"""A provider's arguments: `-m 'mine:Server(tone="dry")/model'`, and a name that hides secrets."""

import hashlib
import re
from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from ..records import UsageError
from .file import ProviderTable
from .syntax import PANELS, parse_call, split

# Credentials do not change a reply, so they stay out of the cache key.
CREDENTIAL = re.compile(r"(^|_)(api_?key|(access|auth|api)_token|password|secret)$", re.IGNORECASE)
MAYBE_SECRET = re.compile(r"key|token|secret|auth|pass|pwd|cred|sig|header", re.IGNORECASE)
PLAIN = re.compile(r"[A-Za-z ]{1,12}")


def digest(arguments: Mapping[str, Any]) -> str:
    """A hash of the arguments that can change a reply."""
    kept = sorted((name, value) for name, value in arguments.items() if not CREDENTIAL.search(name))
    return hashlib.sha256(repr(kept).encode()).hexdigest()[:16]


def is_public(name: str, value: Any) -> bool:
    """Numbers and short words may be shown. Any other argument may be a secret."""
    word = isinstance(value, str) and PLAIN.fullmatch(value)
    return bool(word or isinstance(value, int | float | None)) and not MAYBE_SECRET.search(name)


def public_name(provider: str, arguments: Mapping[str, Any]) -> str:
    """A hash stands in for the arguments that may be secrets."""
    shown, hidden = [], {}
    for name, value in sorted(arguments.items()):
        if CREDENTIAL.search(name):
            continue
        if is_public(name, value):
            shown.append(f"{name}={value}")
        else:
            hidden[name] = value
    if hidden:
        shown.append(f"#{digest(hidden)[:8]}")
    return f"{provider}({','.join(shown)})"


def with_named_providers(judge: str, providers: dict[str, ProviderTable]) -> str:
    """Adds each provider that has arguments to `providers`, and writes its name in its place."""
    if "(" not in judge:
        return judge
    head, *model = split(split(judge, ">=")[0], "/")
    name, arguments = parse_call(head)
    if not model and name in PANELS:
        for member in split(head[head.index("(") + 1 : -1], ","):
            judge = judge.replace(member, with_named_providers(member, providers))
    elif model and arguments is not None and head not in providers:
        if arguments.positional:
            raise UsageError(f"Give the provider {name} its arguments by name, as in size=3.")
        table = providers.get(name, ProviderTable())
        public = public_name(name, arguments.keywords)
        given = table.args | arguments.keywords
        providers[public] = replace(table, kind=table.kind or name, args=given)
        judge = judge.replace(head, public, 1)
    return judge
