"""The innermost judge: asks a language model once for each view, and reads its replies."""

import functools
import re

from msgspec.structs import replace

from ...common.thinking import without_thinking
from ...records import Call, CaseFailed, Message, Problem, Reply, StackError, Vote
from ..brief import NEEDS_RATE, Brief, Note, Verdict, View
from ..concurrency import eagerly
from ..kinds.base import Kind
from ..model import LONG, SHORT, Model
from ..parsing.reader import Doubtful, NoAnswer, Unreadable
from ..prompts.prompt import PLACE, Frame, Written, asking, frame_of, prompt, templated

_FLAGS_AND_REST = re.compile(r"((?:\(\?[a-zA-Z]+\))*)(.*)", re.DOTALL)
TRUNCATED = Problem(
    "truncated", "The reply was cut off before its verdict. Raise --max-tokens, or lower --effort."
)
GIVE_A_PATTERN = "To read a format of your own, give --pattern."
FOLLOW_UP = "Now give your final verdict alone."
AS_ASKED = "Write it in exactly the form that was asked for above, with no explanation."
DECLINED = {
    "refusal": Problem("refusal", "The judge refused to answer."),
    "filtered": Problem("filtered", "The provider's content filter held the reply back."),
}


async def llm(brief: Brief) -> Verdict:
    views, kind, model = brief.views, brief.form.kind, brief.model
    assert model, "a language model's judge is always built with its model"
    if len(views[0]) != kind.shows:
        raise StackError(NEEDS_RATE)
    blank = _blank_call(
        model, kind, brief.sample, brief.explain, bool(model.templates), _may_follow_up(brief)
    )
    frame = None if model.templates else frame_of(brief, brief.notes)
    if len(views) == 1:
        return Verdict((await _vote(brief, views[0], blank, frame),))
    return Verdict(tuple(await eagerly([_vote(brief, view, blank, frame) for view in views])))


async def _written(brief: Brief, view: View) -> list[Written]:
    notes = sorted(brief.notes, key=PLACE)
    # Only notes about the case take calls, so only they are written side by side.
    fixed = [await _write(note, brief, view) for note in notes if note.fixed]
    return fixed + await eagerly([_write(note, brief, view) for note in notes if not note.fixed])


async def _write(note: Note, brief: Brief, view: View) -> Written:
    return note, await note.text(brief, view) if callable(note.text) else note.text


async def _vote(brief: Brief, view: View, blank: Call, frame: Frame | None) -> Vote:
    """`blank` is the call without its prompt. `frame` is given if all views have the same."""
    model, name, kind = brief.model, brief.form.criterion, brief.form.kind
    assert model
    try:
        if model.templates:
            messages, breaks = templated(model.templates, brief, view, await _written(brief, view))
        else:
            if frame is None:
                written = await _written(brief, view)
                frame = frame_of(brief, [replace(note, text=text) for note, text in written])
                assert frame
            messages, breaks = prompt(brief, view, frame)
        call = replace(blank, messages=messages, breaks=breaks)
        reply = await brief.ask(call)
    except CaseFailed as error:
        problem = Problem(error.kind, error.message)
        return Vote(view, criterion=name, model=model.name, error=problem, failed=True)
    text = without_thinking(reply.text)
    vote = Vote(view, text, criterion=name, model=model.name, served_by=reply.served_by)
    if reply.thinking or text is not reply.text:
        vote = replace(vote, thinking=reply.thinking or reply.text.removesuffix(text))
    if reply.stand_in:
        if reply.stand_in == "first" and _may_follow_up(brief):
            await brief.ask(_follow_up(brief, call, vote))  # The high end of an estimate.
        sure = 1.0 if reply.stand_in == "consistent" else 0.5
        vote = replace(vote, confidence=sure if model.params.logprobs else None)
        return kind.stand_in(vote, reply.stand_in == "consistent")
    if reply.finish in DECLINED:
        return replace(vote, error=DECLINED[reply.finish])
    try:
        return _read(brief, vote, reply)
    except Unreadable as error:
        reason = error
    cut_off = reply.finish == "length"
    cut_early = cut_off and not (call.enough and re.search(call.enough, text))
    if _may_follow_up(brief) and (isinstance(reason, Doubtful) or not cut_early):
        return await _followed_up(brief, call, vote, reason)
    problem = TRUNCATED if cut_off else Problem("unparsed", _why(vote, reason))
    return _unconfirmed(vote, reason, problem)


def _read(brief: Brief, vote: Vote, reply: Reply) -> Vote:
    assert brief.model
    case = brief.case
    shown = (case.input, *case.outputs, *case.context, case.reference or "")
    return brief.form.kind.read(vote, reply, shown, bool(brief.model.params.logprobs))


async def _followed_up(brief: Brief, call: Call, vote: Vote, reason: Unreadable) -> Vote:
    """The vote with the verdict that the judge gives when it is asked for that alone."""
    why = _why(vote, reason)
    try:
        reply = await brief.ask(_follow_up(brief, call, vote))
    except CaseFailed as error:
        problem = Problem(error.kind, f"{why} The follow-up failed: {error}")
        if error.kind == "offline":  # No call was made, so none failed.
            return _unconfirmed(vote, reason, replace(problem, kind="unparsed"))
        return replace(vote, error=problem, failed=True)
    second = without_thinking(reply.text)
    vote = replace(vote, follow_up=second, served_by=reply.served_by)
    if reply.finish in DECLINED:
        return replace(vote, error=DECLINED[reply.finish])
    try:
        answered = _read(brief, replace(vote, text=second), reply)
    except Doubtful as doubt:
        answered = _standing(doubt)
    except Unreadable:
        if isinstance(reason, Doubtful) and reason.vote.error:
            return replace(_standing(reason), follow_up=second)  # It answered some of several.
        return replace(vote, error=Problem("unparsed", f"{why} A follow-up gave none either."))
    return replace(answered, text=vote.text, note=answered.note or (None if vote.text else why))


def _unconfirmed(vote: Vote, reason: Unreadable, problem: Problem) -> Vote:
    """The vote where no follow-up can be made. It has the `problem` unless its verdict stands."""
    if isinstance(reason, Doubtful) and not reason.interim:
        return _standing(reason)
    return replace(vote, error=problem)


def _standing(doubt: Doubtful) -> Vote:
    """A verdict in doubt, where the judge cannot be asked again. Each of its answers is marked."""

    def noted(vote: Vote) -> Vote:
        if vote.error and not vote.members:
            return vote
        note = "; ".join(filter(None, (f"the verdict is unconfirmed: {doubt}", vote.note)))
        return replace(vote, note=note, members=tuple(map(noted, vote.members)))

    return noted(doubt.vote)


def _why(vote: Vote, reason: Unreadable) -> str:
    if vote.text.strip() and isinstance(reason, NoAnswer):
        return f"No verdict: {reason}. {GIVE_A_PATTERN}"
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
    return replace(
        _blank_call(model, kind, brief.sample, False, own_format, True),
        messages=call.messages + turns,
        breaks=call.breaks,
        purpose="follow-up",
        enough=_enough(kind, False),
    )


@functools.lru_cache(256)
def _blank_call(
    model: Model,
    kind: Kind,
    sample: tuple[int, ...],
    explain: bool,
    own_format: bool,
    may_follow_up: bool,
) -> Call:
    """All of a call but its prompt.

    With `own_format`, only the user's prompt knows what a good reply looks like.
    """
    _, schema, regex = asking(kind, explain, model.structured)
    params = model.params
    if sample and "temperature" not in model.pinned:
        params = replace(params, temperature=1.0)
    if schema:
        params = replace(params, schema=schema)
    cap = model.max_tokens or (LONG if explain or model.templates else SHORT) + kind.room(explain)
    pattern = None if own_format else regex
    # With no follow-up, a reply whose verdict may be meant to come last is needed whole.
    whole = (explain or model.templates) and not may_follow_up
    enough = None if whole else _enough(kind, model.follows_up)
    return Call(model.name, (), params, sample, cap, model.pinned, pattern, enough=enough)


@functools.lru_cache(256)
def _enough(kind: Kind, may_follow_up: bool) -> str | None:
    """What makes the rest of a cut-off reply not worth buying.

    Any verdict does if a follow-up will confirm it. Otherwise it must open the reply, since a later
    one may be a step in the judge's reasoning. So must a user's pattern, which may match any prose.
    """
    if not kind.pattern:
        return kind.verdict_regex(opening=not may_follow_up)
    parts = _FLAGS_AND_REST.fullmatch(kind.pattern.pattern)
    assert parts
    if kind.pattern.flags & re.VERBOSE:  # It may end in a comment.
        return rf"{parts[1]}\A\W{{0,8}}(?:{parts[2]}" + "\n)"
    return rf"{parts[1]}\A\W{{0,8}}(?:{parts[2]})"
