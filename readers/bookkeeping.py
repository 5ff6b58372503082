"""Accounts for every key of a conversation: it is read, is bookkeeping, or is left over.

A reader takes the keys that it knows from a `Keys`, and must then show or refuse the `rest`. The
lists here are all that is knowingly left out, and docs/input.md repeats them.
"""

import fnmatch
import functools
import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from .limits import RowError
from .values import is_blank

BOOKKEEPING = {
    "anywhere": (
        "id", "index", "timestamp", "created", "created_at", "cache_control", "cache_point",
        "signature", "thought_signature", "provider_options", "provider_metadata",
        "provider_specific_fields",
    ),
    "message": (
        "type", "object", "name", "tool_name", "*_id", "uuid", "*_at", "time", "status", "state",
        "phase", "model", "model_name", "source", "agent", "sender", "recipient", "requestor",
        "turn", "turn_idx", "turn_identifier", "finish_reason", "stop_reason", "stop_sequence",
        "stop_details", "end_turn", "container", "context_management", "usage", "*_tokens",
        "token_len", "token_count", "tokens", "cost", "latency", "logprobs", "metadata",
        "*_metadata", "raw_data", "extras", "internal", "example", "artifact", "annotations",
        "citations", "parsed", "parsed_output", "encrypted_content", "reasoning_details", "weight",
        "loss_mask", "language", "country", "hashed_ip", "header", "toxic", "redacted",
    ),
    # Beside a tool's result or in a part, a `date` or a `score` may be what was said.
    "turn": (
        "*_ids", "*_idx", "*_index", "*_type", "*_count", "order", "step", "chunk_position", "user",
        "username", "author", "avatar", "lang", "locale", "meta", "tags", "date", "datetime", "ts",
        "*_time", "*_timestamp", "*_ms", "*_seconds", "duration", "models", "provider", "version",
        "*_version", "system_fingerprint", "service_tier", "temperature", "top_p", "top_k", "seed",
        "token_counter", "mask", "*_mask", "markdown", "last_sentence", "rating", "*_rating",
        "score", "scores", "*_score", "reward", "rank", "label", "labels", "feedback", "votes",
        "emojis", "annotation", "detoxify", "*moderation", "content_filter_results",
        "*_thought_signatures*",
    ),
    "call": (
        "call_id", "tool_call_id", "tool_use_id", "caller", "requestor", "provider_executed",
        "call_provider_metadata", "extra_content", "server_label", "server_name", "step", "view",
    ),
    "tool": ("type", "strict", "defer_loading"),
    "image": (
        "type", "detail", "format", "media_type", "mime_type", "source_type", "path", "filename",
        "display_name", "width", "height", "*_pixels", "media_resolution",
    ),
}  # fmt: skip
"""Keys that say nothing of what was said or done, by the kind of object that holds them."""
_MARKS_THINKING = re.compile(r"thought|think|reasoning")


@functools.lru_cache(4096)
def snake_case(key: Any) -> str:
    """One spelling for `toolCallId` and `tool_call_id`."""
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])|[- ]", "_", str(key)).lower()


@functools.lru_cache(4096)
def is_bookkeeping(key: Any, kind: str) -> bool:
    names = (*BOOKKEEPING["anywhere"], *BOOKKEEPING[kind])
    return any(fnmatch.fnmatchcase(snake_case(key), name) for name in names)


def is_empty(value: Any) -> bool:
    return is_blank(value) or (isinstance(value, Mapping | list | tuple) and not value)


class Keys:
    """The keys of one object that nothing has taken yet, whichever way they are spelt.

    A null counts as absent, since SDKs write one for every key that they know. `ignored` has the
    keys that the user said to leave out.
    """

    def __init__(self, given: Mapping[Any, Any], ignored: Collection[str] = ()) -> None:
        self._left = {key: value for key, value in given.items() if value is not None}
        self._ignored = ignored
        self._spelling = tuple(self._left)

    def __len__(self) -> int:
        return len(self._left)

    def peek(self, *names: str) -> Any:
        """The value of the first of these keys that is not empty, or else of the first found."""
        found = self._found(names)
        return self._left[self._choose(found)] if found else None

    def take(self, *names: str) -> Any:
        """As `peek`, and that key then counts as read. So do those that only repeat its value."""
        if not (found := self._found(names)):
            return None
        value = self._left.pop(self._choose(found))
        for other in found:
            if isinstance(value, str | dict | list) and self._left.get(other) == value:
                del self._left[other]
        return value

    def take_each(self, *names: str) -> list[Any]:
        return [self._left.pop(key) for key in self._found(names)]

    def drop_flags(self) -> None:
        """Leave out each true or false, unless it may say that the text is only thinking."""
        for key, value in list(self._left.items()):
            if isinstance(value, bool) and not (value and _MARKS_THINKING.search(snake_case(key))):
                del self._left[key]

    def left(self, *kinds: str) -> dict[Any, Any]:
        """What is neither read, nor ignored, nor the bookkeeping of these kinds of object."""
        return {
            key: value
            for key, value in self._left.items()
            if snake_case(key) not in self._ignored
            and not any(is_bookkeeping(key, kind) for kind in kinds)
        }

    def rest(self, *kinds: str) -> dict[Any, Any]:
        """What is `left` and is not empty."""
        return {key: value for key, value in self.left(*kinds).items() if not is_empty(value)}

    def refuse_rest(self, *kinds: str) -> None:
        """For keys that cannot just be shown, as they may hold a rating or the author's name."""
        if rest := self.rest(*kinds):
            names = ",".join(sorted(str(key)[:40] for key in rest)[:12])
            raise RowError(
                f"the judge would not see the unknown key {names}. Move what it should see into "
                f"the content, or leave it out with --ignore-keys {names}."
            )

    def _found(self, names: tuple[str, ...]) -> Sequence[Any]:
        spelt = _spelt_as(self._spelling, names)
        return spelt and [key for key in spelt if key in self._left]

    def _choose(self, found: Sequence[Any]) -> Any:
        if len(found) == 1:
            return found[0]
        return next((key for key in found if not is_empty(self._left[key])), found[0])


@functools.lru_cache(4096)
def _spelt_as(keys: tuple[Any, ...], names: tuple[str, ...]) -> tuple[Any, ...]:
    """The keys that have these names, in the names' order. A file has few sets of keys."""
    return tuple(key for name in names for key in keys if snake_case(key) == name)
