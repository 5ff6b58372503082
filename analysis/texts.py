"""A case's texts as people read them, and as a short digest."""

import hashlib

import msgspec

from ..records import Image, Message, Part, Text, ToolCall


def digest(*parts: object) -> str:
    return hashlib.sha256(msgspec.json.encode(parts)).hexdigest()[:16]


def excerpt(text: str, most: int) -> str:
    """The text, or its start and its end, since what was added or concluded stands last."""
    half = most // 2
    return text if len(text) <= most else f"{text[:half]} […] {text[-half:]}"


def written_out(text: Text) -> str:
    """A conversation for people to read, with each turn under its role."""
    return text if isinstance(text, str) else "\n\n".join(map(_turn, text))


def _turn(message: Message) -> str:
    lines = (f"[{message.role}]", message.content, *map(written_part, message.parts))
    return "\n".join(filter(None, lines))


def written_part(part: Part) -> str:
    if isinstance(part, Image):
        return "[image]" if part.url.startswith("data:") else f"[image: {part.url}]"
    if isinstance(part, ToolCall):
        return f"[call: {part.name}] {part.arguments}"
    source = f" of {part.name}" if part.name else ""
    return f"[{'failure' if part.failed else 'result'}{source}] {part.content}"
