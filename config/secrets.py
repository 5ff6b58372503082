"""Keeps what may be a secret out of results and judges' files, and leaves a mark in its place."""

import re
from collections.abc import Mapping
from typing import Any

import msgspec

from .file import EndpointTable, ProviderTable
from .providers import CREDENTIAL, MAYBE_SECRET, is_public

WITHHELD = "<withheld>"

_ARGUMENT = re.compile(r"""(\w+)\s*=\s*("(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|[^,()]*)""")
_NUMBER_OR_FLAG = re.compile(r"-?[\d.]+|true|false", re.IGNORECASE)
_URL_WITH_SECRET = re.compile(r"\w://(?:[^/]*@|.*\?)")
_KEY_LIKE = re.compile(r"(sk|pk|hf|gsk|xai)[-_][\w-]{8,}|bearer \S+", re.IGNORECASE)


def public_arguments(text: str) -> str:
    """A judge or a strategy, without what may be a secret among the arguments of a user's own."""
    return _ARGUMENT.sub(_public_argument, text)


def _public_argument(found: re.Match[str]) -> str:
    name, value = found[1], found[2].strip().strip("\"'")
    named_as_secret = MAYBE_SECRET.search(name) and not _NUMBER_OR_FLAG.fullmatch(value)
    if CREDENTIAL.search(name) or named_as_secret or _looks_secret(value):
        return f"{name}={WITHHELD}"
    return found[0]


def _looks_secret(text: str) -> bool:
    return bool(_KEY_LIKE.fullmatch(text) or _URL_WITH_SECRET.search(text))


def public_url(url: str) -> str:
    """An address with a password or a query is withheld."""
    return WITHHELD if _URL_WITH_SECRET.search(url) else url


def public_extra(extra: Any) -> Any:
    """The fields for a request's body, as JSON text or as a dict, whichever was given."""
    if not isinstance(extra, str):
        return _public_fields(extra, secret=False)
    try:
        fields = msgspec.json.decode(extra)
    except msgspec.DecodeError:
        return WITHHELD
    public = _public_fields(fields, secret=False)
    return extra if public == fields else msgspec.json.encode(public).decode()


def _public_fields(value: Any, *, secret: bool) -> Any:
    if isinstance(value, Mapping):
        return {
            name: _public_fields(item, secret=secret or bool(MAYBE_SECRET.search(str(name))))
            for name, item in value.items()
        }
    if isinstance(value, list | tuple):
        return [_public_fields(item, secret=secret) for item in value]
    if isinstance(value, str):
        return WITHHELD if secret or _looks_secret(value) else value
    return value


def public_table(table: EndpointTable) -> dict[str, Any]:
    """The keys that a provider's or an endpoint's table sets. Any header may be a secret."""
    values = {name: value for name, value in msgspec.structs.asdict(table).items() if value}
    if table.base_url:
        values["base_url"] = public_url(table.base_url)
    if table.headers:
        values["headers"] = dict.fromkeys(table.headers, WITHHELD)
    if isinstance(table, ProviderTable):
        if table.args:
            values["args"] = {
                name: value if is_public(name, value) else WITHHELD
                for name, value in table.args.items()
            }
        if table.endpoints:
            values["endpoints"] = list(map(public_table, table.endpoints))
    return values
