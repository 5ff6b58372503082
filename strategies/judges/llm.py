"""The innermost judge: asks a language model once for each view, and reads its replies."""

from collections.abc import Sequence
from operator import attrgetter

from msgspec.structs import replace

from ...common.thinking import without_thinking
from ...records import Call, CaseFailed, Message, Problem, StackError, Vote
from ..brief import NEEDS_RATE, Brief, Note, Verdict, View
from ..concurrency import eagerly, together
from ..model import LONG, SHORT
from ..parsing.reader import NoAnswer, Unreadable
from ..prompts.prompt import Breaks, Written, asking, prompt, templated

_PLACE = attrgetter("rank", "title")
TRUNCATED = Problem(
    "truncated", "The reply was cut off before its verdict. Raise --max-tokens, or lower --effort."
)
FOLLOW_UP = "Now give your final verdict alone."
AS_ASKED = "Write it in exactly the form that was asked for above, with no explanation."
DECLINED = {
    "refusal": Problem("refusal", "The judge refused to answer."),
    "filtered": Problem("filtered", "The provider's content filter held the reply back."),
}


async def llm(brief: Brief) -> Verdict:
    if len(brief.views[0]) != brief.form.shows:
        raise StackError(NEEDS_RATE)
    if len(brief.views) == 1:
        return Verdict((await _vote(brief, brief.views[0]),))
    return Verdict(tuple(await eagerly([_vote(brief, view) for view in brief.views])))


async def _written(brief: Brief, view: View) -> list[Written]:
    notes = sorted(brief.notes, key=_PLACE) if len(brief.notes) > 1 else brief.notes
    written: list[Written] = []
    varying = []
    for note in notes:
        # Only notes about the case take calls, so only they are worth a task each.
        if note.fixed:
            text = note.text
            written.append((note, await text(brief, view) if callable(text) else text))
        else:
            varying.append(note)
    if varying:
        written += await together([_write(note, brief, view) for note in varying])
    return written


async def _write(note: Note, brief: Brief, view: View) -> Written:
    return note, await note.text(brief, view) if callable(note.text) else note.text


async def _vote(brief: Brief, view: View) -> Vote:
    model, name, kind = brief.model, brief.form.criterion, brief.form.kind
    assert model, "a language model's judge is always built with its model"
    try:
        notes = await _written(brief, view)
        if model.templates:
            messages, breaks = templated(model.templates, brief, view, notes)
        else:
            messages, breaks = prompt(brief, view, notes)
        call = _call(brief, messages, breaks, brief.explain, own_format=bool(model.templates))
        reply = await brief.ask(call)
    except CaseFailed as error:
        problem = Problem(error.kind, error.message)
        return Vote(view, criterion=name, model=model.name, error=problem, failed=True)
    text = without_thinking(reply.text)
    vote = Vote(view, text, criterion=name, model=model.name, served_by=reply.served_by)
    if reply.thinking or text is not reply.text:
        vote = replace(vote, thinking=reply.thinking or reply.text.removesuffix(text))
    weighted = bool(model.params.logprobs)
    if reply.stand_in:
        if reply.stand_in == "first" and _may_follow_up(brief):
            await brief.ask(_follow_up(brief, call, vote))  # The high end of an estimate.
        sure = 1.0 if reply.stand_in == "consistent" else 0.5
        vote = replace(vote, confidence=sure if weighted else None)
        return kind.stand_in(vote, reply.stand_in == "consistent")
    if reply.finish in DECLINED:
        return replace(vote, error=DECLINED[reply.finish])
    if reply.finish == "length" and brief.explain:
        return replace(vote, error=TRUNCATED)
    shown = (brief.case.input, *brief.case.outputs, *brief.case.context)
    try:
        return kind.read(vote, reply, shown, weighted)
    except Unreadable as reason:
        if reply.finish == "length":
            return replace(vote, error=TRUNCATED)
        why = _why(vote, reason)
    if not _may_follow_up(brief):
        return replace(vote, error=Problem("unparsed", why))
    try:
        reply = await brief.ask(_follow_up(brief, call, vote))
        vote = replace(vote, follow_up=without_thinking(reply.text), served_by=reply.served_by)
        if reply.finish in DECLINED:
            return replace(vote, error=DECLINED[reply.finish])
        answered = kind.read(replace(vote, text=vote.follow_up), reply, shown, weighted)
    except CaseFailed as error:
        problem = Problem(error.kind, f"{why} The follow-up failed: {error}")
        if error.kind == "offline":  # No call was made, so none failed.
            return replace(vote, error=replace(problem, kind="unparsed"))
        return replace(vote, error=problem, failed=True)
    except Unreadable:
        return replace(vote, error=Problem("unparsed", f"{why} A follow-up gave none either."))
    return replace(answered, text=text, note=answered.note or (None if text else why))


def _why(vote: Vote, reason: Unreadable) -> str:
    if vote.text.strip() and isinstance(reason, NoAnswer):
        return f"No verdict: {reason}. To read a format of your own, give --pattern."
    if vote.text.strip():
        return f"No verdict: {reason}."
    if vote.thinking:
        return "No verdict: the reply is empty, and all that the judge wrote is in its reasoning."
    return "No verdict: the reply is empty."


def _may_follow_up(brief: Brief) -> bool:
    """A benchmark's official template comes with a protocol, which asks only once."""
    assert brief.model
    return brief.model.follows_up and not (brief.model.templates and brief.case.suite)


def _follow_up(brief: Brief, call: Call, vote: Vote) -> Call:
    """The same conversation, the judge's reply, and a request for the verdict alone."""
    model, kind = brief.model, brief.form.kind
    assert model
    own_format = bool(model.templates or kind.pattern)
    request = AS_ASKED if own_format else asking(kind, False, model.structured).request
    said = vote.text.strip() or vote.thinking.strip() or "(No reply.)"
    turns = (Message("assistant", said), Message("user", f"{FOLLOW_UP} {request}"))
    again = _call(brief, (*call.messages, *turns), call.breaks, False, own_format)
    return replace(again, purpose="follow-up")


def _call(
    brief: Brief, messages: Sequence[Message], breaks: Breaks, explain: bool, own_format: bool
) -> Call:
    """With `own_format`, only the user's prompt knows what a good reply looks like."""
    model, kind = brief.model, brief.form.kind
    assert model
    _, schema, regex = asking(kind, explain, model.structured)
    params = model.params
    if brief.sample and "temperature" not in model.pinned:
        params = replace(params, temperature=1.0)
    if schema:
        params = replace(params, schema=schema)
    cap = model.max_tokens or (LONG if explain or model.templates else SHORT) + kind.room(explain)
    pattern = None if own_format else regex
    return Call(
        model.name, tuple(messages), params, brief.sample, cap, model.pinned, pattern, breaks=breaks
    )
