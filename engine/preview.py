"""`judgeline prompts`: the calls that one case would make, shown and not sent."""

from collections.abc import Sequence

from ..records import (
    Call,
    Case,
    CaseFailed,
    Image,
    Message,
    Notice,
    Reply,
    Scorer,
    ToolCall,
    ToolResult,
    UsageError,
)
from .simulation import simulate


async def preview(scorers: Sequence[Scorer], case: Case, notice: Notice) -> str:
    """The prompts of one case. The judge always picks the first output, so every stage shows."""
    if case.problem:
        raise UsageError(case.problem.message)
    calls: list[Call] = []
    for scorer in scorers:
        asked, error = await simulate(scorer, case, _placeholder)
        for call in asked:
            if call not in calls and call.purpose != "follow-up":
                calls.append(call)
        if isinstance(error, UsageError):
            raise error
        if isinstance(error, CaseFailed) and not calls:
            raise UsageError(error.message)
        if error and not calls:
            raise UsageError(f"{scorer.strategy} failed before any call: {error!r}") from error
        if error:
            notice(
                f"{scorer.strategy} could not go on from a stand-in for the model's reply "
                f"({error!r}), so any later calls are not shown."
            )
    return "\n".join(
        f"===== Call {number} of {len(calls)} to {call.model} ({call.purpose})\n"
        + "".join(map(_shown, call.messages))
        for number, call in enumerate(calls, 1)
    )


def _placeholder(call: Call) -> Reply:
    what = {"judge": "explanation", "respond": "response"}.get(call.purpose, call.purpose)
    return Reply(f"(The model's {what} would stand here.)", stand_in="first")


def _shown(message: Message) -> str:
    urls = [part.url for part in message.parts if isinstance(part, Image)]
    images = [
        f"(Image {number}: {url.partition(',')[0] if url.startswith('data:') else url})\n"
        for number, url in enumerate(urls, 1)
    ]
    lines = [message.content] if message.content or len(images) == len(message.parts) else []
    for part in message.parts:
        if isinstance(part, ToolCall):
            lines.append(f"(Tool call: {part.name}({part.arguments}))")
        elif isinstance(part, ToolResult):
            lines.append(f"(Tool result: {part.content})")
    return f"----- {message.role}\n{''.join(images)}" + "\n".join(lines) + "\n"
