"""What a question about tool calls is shown: the calls as they were made, beside the request.

A result that says "done" and an answer that repeats the request both lead a small judge to pass a
wrong argument. Neither was known when the call was made, so what follows the last call is left to
the other questions.
"""

from ...records import Message, Text, ToolCall
from .material import fence

NO_CALL = "The assistant made no tool call. That matches only a request that needs none."
LONGEST_REPEATED = 1000
"""In characters. A longer request is not worth its tokens twice."""


def up_to_last_call(output: Text) -> Text:
    calls = [place for place, said in enumerate(_turns(output)) if _makes_a_call(said)]
    return output[: calls[-1] + 1] if calls else output


def reminder(instruction: Text, output: Text) -> str:
    """What stands right before the question."""
    turns = (*_turns(instruction, "user"), *_turns(output))
    if not any(map(_makes_a_call, turns)):
        return f"{NO_CALL}\n\n"
    asked = [said.content for said in turns if said.role == "user" and said.content]
    if not 0 < sum(map(len, asked)) <= LONGEST_REPEATED:
        return ""
    fenced = "\n".join(map(fence, asked))
    return f"# The user's request, again\n{fenced}\n\n"


def _turns(text: Text, role: str = "assistant") -> tuple[Message, ...]:
    return (Message(role, text),) if isinstance(text, str) else text


def _makes_a_call(said: Message) -> bool:
    return any(isinstance(part, ToolCall) for part in said.parts)
