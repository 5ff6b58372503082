"""The calls that name the modes: the judge gives its reasons, and a writer groups them."""

import bisect
from collections.abc import Sequence

from msgspec.structs import replace

from ...analysis.texts import excerpt, written_out
from ...common.thinking import without_thinking
from ...records import Ask, Call, Case, CaseFailed, Message, Result, Scorer, Vote, result_of
from ...strategies.model import Model
from ...strategies.prompts.material import Material, fence
from ...strategies.prompts.prompt import MATERIAL
from .failure import Failure
from .modes import MOST_ADDED, MOST_WRITTEN, Mode, listing, written_modes

CAP = 1024
PROMPT_BYTES = 18_000
"""About 4,500 tokens of English or 6,000 of Chinese, so that a context of 8,000 holds the reply."""

CRITIQUE = f"You explain why an output that was written for an instruction failed. {MATERIAL}"
WHY = (
    "# Question\nCompare the output with what a good one would be, in both content and form. What "
    "does this one do instead? Name its most striking fault in at most 15 words, so exactly that "
    'the words would not fit any other bad output. Start with "It".'
)
TASK = (
    "You find the failure modes of an AI system: the kinds of mistake that it makes again and "
    f"again. You are shown outputs that failed, each with a judge's reasons. {MATERIAL}"
)
REQUEST = (
    "# Your task\nGroup these failures by what the output does wrong, and not by their topic. Read "
    "the outputs themselves, since the reasons may be vague or mistaken. Name each failure mode, "
    "the commonest first. Give one for each different kind of mistake, rare ones included, and at "
    f"most {MOST_WRITTEN}. Each must be specific enough to suggest a fix, and no two may "
    'overlap. Add none for "other". Reply with only a JSON list '
    'of objects, each with a "name" of two to five words and a "description" of one sentence, by '
    "which a reader could recognise the mode in a new output."
)
KNOWN = (
    "# Modes that are already known\n{}\nThe failures above were found to fit none of these. So "
    f"name only new modes, and at most {MOST_ADDED}. If there is none, reply with []."
)
AGAIN = 'Keep exactly to this form: [{"name": "...", "description": "..."}, ...]'


def _saying(case: Case, model: Model, text: str) -> Result:
    result = result_of(case, model.name, "explain")
    result.votes = (Vote((), text),)
    return result


def case_for_critic(failure: Failure) -> Case:
    case = failure.case()
    return replace(case, meta=case.meta | {"Its verdict": failure.verdict()})


def critic(model: Model) -> Scorer:
    """Its vote says why an output failed. A case's `meta` holds notes, under their titles.

    Judging the case again with reasons could give another verdict, and would take a call for each
    order and criterion. So the judge is told the verdict, and is asked once.
    """

    async def decide(case: Case, ask: Ask) -> Result:
        material = Material()
        opening = "".join(material.opening(case))
        sections = [f"{opening}# Output\n{material.fenced(case.outputs[0], case.input)}"]
        notes = {"A reference answer": case.reference, **case.meta}
        sections += [f"# {title}\n{material.fenced(one)}" for title, one in notes.items() if one]
        call = model.writing(CRITIQUE, "\n\n".join((*sections, WHY)), "reasons", material.images)
        reply = await ask(replace(call, shared=False))
        return _saying(case, model, without_thinking(reply.text).strip())

    return Scorer(model.name, "reasons", (model.name,), decide)


def _failures(lessons: Sequence[tuple[Failure, str]], most_bytes: int) -> str:
    """The failures with their reasons. Long texts are all cut to one length, until they fit."""
    texts = []
    for failure, reasons in lessons:
        case = failure.case()
        asked = case.input if isinstance(case.input, str) else case.input[-1:]
        why = "\n".join(filter(None, (failure.shortfalls(), reasons))) or failure.verdict()
        texts.append((written_out(asked), written_out(case.outputs[0]), why))

    def cut_to(length: int) -> str:
        return "\n\n".join(
            f"# Failure {number}\n"
            + fence(
                f"Instruction: {excerpt(asked, length)}\nOutput: {excerpt(output, 2 * length)}\n"
                f"Reasons: {excerpt(why, 3 * length)}"
            )
            for number, (asked, output, why) in enumerate(texts, 1)
        )

    lengths = range(2, max(most_bytes, 3))
    fitting = bisect.bisect(lengths, most_bytes, key=lambda one: len(cut_to(one).encode()))
    return cut_to(lengths[max(fitting - 1, 0)])


def writer(
    model: Model, lessons: Sequence[tuple[Failure, str]], seed: int, known: Sequence[Mode] = ()
) -> Scorer:
    """Its vote is a reply that names modes, besides any that are `known`. The `seed` is in the key.

    If the first call gives none, the second has a shorter prompt, which a small context may take.
    """

    async def attempt(ask: Ask, most_bytes: int, request: str) -> str:
        besides = f"\n\n{KNOWN.format(listing(known))}" if known else ""
        shown = _failures(lessons, most_bytes - len(besides.encode()))
        messages = Message("system", TASK), Message("user", f"{shown}\n\n{request}{besides}")
        cap = model.max_tokens or CAP
        params = replace(model.params, logprobs=None)
        reply = await ask(
            Call(model.name, messages, params, (seed,), cap, model.pinned, purpose="modes")
        )
        text = without_thinking(reply.text)
        if not (reply.stand_in or written_modes(text, known)):
            raise CaseFailed("unparsed", f"Its reply was {excerpt(text, 200)!r} ({reply.finish}).")
        return text

    async def decide(case: Case, ask: Ask) -> Result:
        try:
            text = await attempt(ask, PROMPT_BYTES, REQUEST)
        except CaseFailed:
            text = await attempt(ask, PROMPT_BYTES // 2, f"{REQUEST} {AGAIN}")
        return _saying(case, model, text)

    return Scorer(model.name, "writer", (model.name,), decide)
