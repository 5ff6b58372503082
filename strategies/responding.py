"""How a candidate model is asked for the output that will be judged."""

from collections.abc import Awaitable, Callable, Sequence

from msgspec.structs import replace

from ..records import Case, CaseFailed, Image, Message
from .prompts.material import passages

Write = Callable[[Sequence[Message], float, int | None], Awaitable[str]]
"""Has a candidate answer, at a temperature and under the protocol's output cap if it has one."""

Respond = Callable[[Case, Write], Awaitable[Case]]
"""Gives the case with one candidate's output added."""


def conversation_of(case: Case) -> tuple[Message, ...]:
    """What an output answers: the input, with the context and the images in its last turn."""
    *earlier, last = (Message("user", case.input),) if isinstance(case.input, str) else case.input
    context = f"{passages(case.context)}\n\n" if case.context else ""
    return (*earlier, Message(last.role, context + last.content, (*case.images, *last.parts)))


async def single_turn(case: Case, write: Write) -> Case:
    conversation = conversation_of(case)
    parts = (part for said in conversation for part in said.parts)
    if case.tools or not all(isinstance(part, Image) for part in parts):
        message = "A candidate cannot use tools. Run the agent yourself, and judge its transcript."
        raise CaseFailed("input", message)
    return replace(case, outputs=(*case.outputs, await write(conversation, 0.0, None)))
