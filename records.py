"""The vocabulary that all parts share: cases, calls, votes, results and errors."""

import contextlib
import functools
import hashlib
import json
import re
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, Literal

import msgspec
import orjson
from msgspec import Struct

RESULT_FORMAT = 1
RESULT_FIELDS = frozenset({"v", "judge", "status"})
"""A row that has all of these is taken for a result."""
WRONG_LABELS = "wrong_labels"
"""The kind of error which says that the labels in the earlier results of its run were misread."""
REWARD_PROVIDER = "vllm-reward"
"""The provider whose models give a score for a conversation, and write no text."""
PASSES = {"pass": 1, "yes": 1, "true": 1, "fail": 0, "no": 0, "false": 0}
"""Pass and fail as scores, in the words of judges and raters."""
PROVIDER_TROUBLE = frozenset({
    "server", "connection", "unreachable", "timeout", "rate_limit", "deadline", "shutdown",
    "offline", "sandbox",
})  # fmt: skip
"""The kinds of failure that say nothing of the case that they befell."""
_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]|\r(?!\n)")


class JudgelineError(Exception):
    """Anything that judgeline can explain in one line."""


class UsageError(JudgelineError):
    """Wrong options or unreadable input. The command exits with 2."""


class StackError(UsageError):
    """The layers, the judge and the case do not fit together."""


class Failure(JudgelineError):
    """A call was not answered. `kind` is a short word for programs, `message` is for people."""

    status: int | None = None  # Of the HTTP response, if one came.
    is_page = False  # It is a web page, so it comes from a gateway and not from the model.
    is_bare = False  # It gives no reason, so it may be a gateway's way to refuse for rate.

    def __init__(self, kind: str, message: str) -> None:
        super().__init__(kind, message)
        self.kind, self.message = kind, message

    def __str__(self) -> str:
        return self.message


class TryAgain(Failure):
    """The same call may succeed later, after `wait` seconds if the provider said so.

    The engine acts on five kinds: `rate_limit` slows the endpoint, `unreachable` (no connection
    was made) stops a run that never got through, `timeout` and `connection` may have been billed,
    and so may `server` unless it comes much sooner than a reply. Quick failures of any
    kind slow the endpoint too, if they come the way that a limiter's do.
    """

    is_refusal = False  # Set by the engine, if it takes this for a limiter's answer.
    # Set by the engine, on the endpoint's clock: when it came, and when the newest call that had
    # been answered by then was sent.
    at = taken_at = 0.0
    otherwise: Failure | None = None  # What the engine raises if trying again does not help.

    def __init__(
        self, kind: str, message: str, wait: float | None = None, quota: "Quota | None" = None
    ) -> None:
        super().__init__(kind, message)
        self.wait, self.quota = wait, quota


class CaseFailed(Failure):
    """This case cannot be judged, and the run goes on. Repeats of kind `rejected` stop the run."""


class RunStopped(Failure):
    """No call can succeed until the user acts. The same command resumes. It exits with 3.

    From `judgeline.run`, `results` holds those that were finished.
    """

    results: Sequence["Result"] = ()
    resumes = True  # Unless its replies went past the cache.


class Unproved(RunStopped):
    """Every case has its result, but the budget was too small to prove what the proxy promised."""


class ParameterRefused(RunStopped):
    """The model does not take the field of `Params` that `kind` names."""


class Image(Struct, frozen=True, omit_defaults=True, gc=False, tag="image"):
    """A picture. `url` is a data URL that holds it, or an address for the provider to fetch."""

    url: str
    detail: str | None = None


class ToolCall(Struct, frozen=True, omit_defaults=True, gc=False, tag="tool_call"):
    """`arguments` is the text that the model wrote, which is usually JSON."""

    name: str
    arguments: str
    id: str = ""


class ToolResult(Struct, frozen=True, omit_defaults=True, gc=False, tag="tool_result"):
    """`id` is that of the call which it answers."""

    content: str
    name: str = ""
    id: str = ""
    failed: bool = False


Part = Image | ToolCall | ToolResult


class Message(Struct, frozen=True, omit_defaults=True, gc=False):
    """A turn of a conversation: its text, and the `parts` that are not text.

    Except to a reward model, a call's only parts are images, which go in front of the text.
    """

    role: str
    content: str
    parts: tuple[Part, ...] = ()


Text = str | tuple[Message, ...]
"""Plain text, or chat messages. As an output, messages continue the input's conversation."""

Opened = Literal["yes", "likely", "unknown", "no", "never"]
"""Whether the prompt opened a thought, so that a closing tag with no opening one may end it.

- `yes`: it did. A text that never closes the thought has no answer.
- `likely`: such a tag ends a thought, unless a sentence only mentions it.
- `unknown`: it does so only on a line of its own, where most chat templates put it.
- `no`: it is text.
- `never`: the writer does not think, so even a thought that the text opens itself is text.
"""

Winner = Literal[1, 2, "tie"]
WINS: dict[object, float] = {1: 0.0, "tie": 0.5, 2: 1.0}
"""Output 2's share of the win, by the winner."""


def final(text: Text) -> str:
    """The text itself, or the last message of a conversation."""
    return text if isinstance(text, str) else text[-1].content


class Label(Struct, frozen=True, omit_defaults=True):
    """What one rater said of a case.

    `random` is false if the case was picked for being hard. It is false too, and `after_skip` true,
    if the case was drawn at random but its rater had skipped too many before it. `from_input` is
    true if the label came with the user's rows, so that we do not know how its case was picked.
    `kept` is true if a larger sample left the case blank, so that a blank no longer removes it.
    """

    value: int | float | str
    rater: str = ""
    criterion: str | None = None
    random: bool = True
    from_input: bool = False
    after_skip: bool = False
    kept: bool = False


class Problem(Struct, frozen=True, gc=False):
    kind: str
    message: str


class Criterion(Struct, frozen=True, omit_defaults=True, gc=False):
    """One line of a rubric. With negative `points` it names a fault, which is bad to meet."""

    criterion: str
    points: float = 1
    tags: tuple[str, ...] = ()


def criterion_names(criteria: Sequence[Criterion]) -> list[str]:
    """Their keys in `Result.scores`. A repeated text gets a number, as in "Is brief. (2)"."""
    names: dict[str, None] = {}
    for line in criteria:
        name, number = line.criterion, 1
        while name in names:
            number += 1
            name = f"{line.criterion} ({number})"
        names[name] = None
    return list(names)


class Case(Struct, frozen=True, omit_defaults=True):
    """An instruction or conversation, and the outputs to judge.

    `label` is the known answer: the number of the best output or "tie", or for one output a score
    or a category. `labels` holds single raters' answers. `models` names the author of each output.
    `context` holds retrieved passages, and `tools` the definitions of the tools on offer. `source`
    names the file, where a run reads several. A row that could not be read travels as a case with
    a `problem`, so that it still gets its result. In a result that is judged again,
    `labelled_under` is the key of the question that the labels from review sheets answer.
    `thought_opened` says whether the outputs' prompt opened a thought for them.
    """

    input: Text
    outputs: tuple[Text, ...]
    id: str | int | None = None
    label: int | float | str | None = None
    labels: tuple[Label, ...] = ()
    reference: Text | None = None
    models: tuple[str, ...] = ()
    meta: dict[str, Any] = {}
    suite: str | None = None
    problem: Problem | None = None
    context: tuple[str, ...] = ()
    criteria: tuple[Criterion, ...] = ()
    images: tuple[Image, ...] = ()
    tools: tuple[dict[str, Any], ...] = ()
    source: str | None = None
    labelled_under: str = ""
    thought_opened: Opened = "unknown"

    def labels_on(self, question: "StoredQuestion | None", setup: str) -> tuple[Label, ...]:
        """The raters' labels, without those that were given on another question."""
        if not self.labelled_under or self.labelled_under in question_keys(question, setup):
            return self.labels
        return tuple(label for label in self.labels if label.from_input)


class Params(Struct, frozen=True, omit_defaults=True):
    """What a call asks of the model. All of it is part of the cache key; None is not sent."""

    temperature: float | None = None
    top_p: float | None = None
    effort: str | None = None
    logprobs: bool | None = None
    schema: dict[str, Any] | None = None
    extra: dict[str, Any] | None = None


class Call(Struct, frozen=True, gc=False):
    """One request to `model`, which is written PROVIDER/MODEL.

    `model`, `messages`, `params` and `sample` make the cache key. The rest are hints:

    - `cap`: the output cap to start from. The engine raises it when a reply is cut off.
    - `pinned`: the fields of `params`, or "cap", that the user set and the engine must not change.
    - `pattern`: a regular expression for a good reply, for providers that can enforce one.
    - `shared`: the call depends on the instruction alone, so cases that share one pay once.
    - `breaks`: where parts end that other calls may open with too, in order, each as the index of
      a message and an offset in its text. The first ends the part that every case shares, and is
      `(0, 0)` if none is known to be.
    - `marks`: those of them at which the provider is to keep the prompt, once the engine knows.
    - `enough`: a regular expression. A cut-off reply in which it is found needs no larger cap.
    - `stored`: false keeps the reply out of the cache, so that an equal call is sent again.
    """

    model: str
    messages: tuple[Message, ...]
    params: Params = Params(temperature=0.0)
    sample: tuple[int, ...] = ()
    cap: int = 1024
    pinned: tuple[str, ...] = ()
    pattern: str | None = None
    shared: bool = False
    purpose: str = "judge"
    breaks: tuple[tuple[int, int], ...] = ()
    marks: tuple[tuple[int, int], ...] | None = None
    enough: str | None = None
    stored: bool = True

    @property
    def model_id(self) -> str:
        """The model's name as its provider knows it."""
        return self.model.partition("/")[2]


class Token(Struct, frozen=True, array_like=True):
    """One token of a reply, and the log-probability of each token that could have stood there."""

    text: str
    top: dict[str, float]


class Quota(Struct, frozen=True, gc=False):
    """Limits for one minute.

    `remaining` has, where the server says so, a limit's place among these four, what is left of
    it, and the seconds until it is full again.
    """

    requests: float | None = None
    tokens: float | None = None
    input_tokens: float | None = None
    output_tokens: float | None = None
    remaining: tuple[tuple[int, float, float], ...] = ()


class Reply(Struct, omit_defaults=True, gc=False):
    """A model's answer, as the cache stores it.

    `input_tokens` includes those read from and written to the provider's prompt cache, and
    `output_tokens` includes `thinking_tokens`. With no `input_tokens`, the engine estimates both
    and sets `estimated`. `cost` is set only where the provider reports its charge. `adjusted`
    says how the request had to differ from the call. `quota` comes from the headers and is not
    stored. A dry run answers with a `stand_in`, whose text means nothing: the judge votes as a
    consistent model would, or as one that always picks the first output.
    """

    text: str
    finish: Literal["stop", "length", "refusal", "filtered"] = "stop"
    thinking: str = ""
    logprobs: tuple[Token, ...] = ()
    input_tokens: int = 0
    output_tokens: int = 0
    thinking_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    estimated: bool = False
    cost: float | None = None
    cap: int = 0
    adjusted: tuple[str, ...] = ()
    quota: Quota | None = None
    stand_in: Literal["consistent", "first"] | None = None
    tier: str = ""  # The service tier that served it, unless that was the standard one.
    served_by: str | None = None  # The model that the provider says answered.


Ask = Callable[[Call], Awaitable[Reply]]
"""Gets a call answered. `CaseFailed` is the caller's to handle; all else must pass through."""


Notice = Callable[[str], None]
"""Tells the user one line, apart from the results."""


def no_notice(line: str) -> None:
    """The `Notice` that tells nobody."""


class Vote(Struct, frozen=True, omit_defaults=True, gc=False):
    """A judge's answer to one view: `order` lists the case's outputs as they were shown.

    `winner` names an output of the case, never the label it was shown under. `preference` is the
    probability that output 2 is better, and `confidence` that of the answer given. `weight` is 3
    for Arena-Hard's "much better". A pooled vote (samples, a jury, two ratings compared) keeps
    its `members`; one that compares ratings has no order. A vote with an `error` has no answer:
    `failed` tells a call that got no reply from a reply that held no verdict. `choice` names a
    category. `follow_up` is the judge's second reply, if its first left a doubt. A tournament's
    vote has `output_scores`, one for each output of the case. A vote `by_majority` has only the
    members that it took to decide it, so they are no fair sample of the jury.
    """

    order: tuple[int, ...]
    text: str = ""
    winner: int | Literal["tie"] | None = None
    score: float | None = None
    preference: float | None = None
    confidence: float | None = None
    weight: int = 1
    criterion: str | None = None
    model: str | None = None
    thinking: str = ""
    note: str | None = None
    members: tuple["Vote", ...] = ()
    error: Problem | None = None
    failed: bool = False
    choice: str | None = None
    follow_up: str | None = None
    output_scores: tuple[float | None, ...] = ()
    served_by: str | None = None
    by_majority: bool = False


PAID = ("calls", "cache_hits", "input_tokens", "output_tokens")
"""The counts in `Usage` that add up over results, as the cost does."""


class Usage(Struct, gc=False):
    """What a result cost. Costs are in US dollars, and None where the price is unknown.

    `calls`, the tokens and `cost` are what this run paid, so they add up to the bill.
    `full_tokens` and `full_cost` are what the result takes with an empty cache. The shared
    ones are the part of that which other cases with the same instruction would not pay again.
    `hedges` are the copies of slow calls that were sent.
    """

    calls: int = 0
    cache_hits: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = 0.0
    estimated: bool = False
    full_tokens: int = 0
    full_cost: float | None = 0.0
    shared_tokens: int = 0
    shared_cost: float = 0.0
    hedges: int = 0


class Claim(Struct, frozen=True, gc=False):
    """A statement that an output makes, and whether the context supports it. None is unknown."""

    text: str
    supported: bool | None


Value = int | float | str | None
"""An answer or a label: a score, a category, the number of an output or "tie". None is none."""


class StoredQuestion(Struct, frozen=True, omit_defaults=True, cache_hash=True, gc=False):
    """What a result says was asked. docs/results.md describes every field.

    The fields after `id` can be long, so a file holds them only in the first result with that `id`.
    """

    kind: str
    scale: tuple[float, float] | None = None
    categories: tuple[str, ...] = ()
    criterion: str | None = None
    weight: float = 1
    id: str = ""
    task: str = ""
    wording: str = ""
    legend: str = ""
    rules: str = ""
    rubric: str = ""
    template: str = ""
    parts: tuple["StoredQuestion", ...] = ()

    def abridged(self) -> "StoredQuestion":
        """The question without its long fields."""
        return StoredQuestion(self.kind, self.scale, self.categories, id=self.id)


class Shard(Struct, frozen=True, omit_defaults=True, cache_hash=True, gc=False):
    """Part `number` of `count`, from 1. All parts share the name `whole`, and `planned` cases."""

    number: int
    count: int
    whole: str
    planned: int | None = None


class StopRule(Struct, frozen=True, omit_defaults=True, cache_hash=True, gc=False):
    """A run's `--stop-width` and `--stop-risk`, and whether a winner could stop it too."""

    width: float
    risk: float
    when_decided: bool = False


@functools.lru_cache(1024)
def question_keys(question: StoredQuestion | None, setup: str) -> tuple[str, ...]:
    """Short names for a question, which are the same whichever judge or strategy was asked it.

    Results of earlier releases do not say what they asked, but an equal `setup` means an equal
    question. So that gives a second name, which is the only one that such results have.
    """
    names: list[object] = []
    if question:
        scale = [float(end) for end in question.scale or ()]
        names.append((question.kind, scale, question.categories, question.id))
    if setup:
        names.append(setup)
    return tuple(hashlib.sha256(orjson.dumps(name)).hexdigest()[:8] for name in names)


class Result(Struct, kw_only=True, omit_defaults=True):
    """One case as one judge and strategy saw it, as it is stored. docs/results.md has every field.

    Which fields hold the outputs and the answer depends on the question, so read those through
    `analysis.judgment.Judgment`.
    """

    v: int
    id: str | int | None
    judge: str
    strategy: str
    status: Literal["ok", "unparsed", "error"]
    winner: Winner | None
    score: float | None
    label: int | float | str | None
    error: Problem | None
    votes: tuple[Vote, ...]
    usage: Usage
    meta: dict[str, Any]
    consistent: bool | None = None
    preference: float | None = None
    confidence: float | None = None
    scale: tuple[float, float] | None = None
    scores: dict[str, float | None] | None = None
    strict: tuple[bool, ...] | None = None
    loose: tuple[bool, ...] | None = None
    stages: tuple[tuple[Vote, ...], ...] = ()
    labels: tuple[Label, ...] = ()
    candidate: str | None = None
    baseline: str | None = None
    suite: str | None = None
    custom_prompt: bool = False
    setup: str = ""
    planned: int | None = None
    sequential: bool = False
    thinking: Literal["removed", "kept"] | None = None
    adjusted: tuple[str, ...] = ()
    cluster: str = ""
    lengths: tuple[int, ...] = ()
    input: Text | None = None
    output: Text | None = None
    output_1: Text | None = None
    output_2: Text | None = None
    reference: Text | None = None
    run: str = ""
    source: str | None = None
    choice: str | None = None
    categories: tuple[str, ...] = ()
    criteria: tuple[Criterion, ...] = ()
    claims: tuple[Claim, ...] = ()
    output_scores: tuple[float | None, ...] = ()
    best: tuple[int, ...] = ()
    models: tuple[str, ...] = ()
    outputs: tuple[Text, ...] = ()
    context: tuple[str, ...] = ()
    images: tuple[Image, ...] = ()
    tools: tuple[dict[str, Any], ...] = ()
    scales: dict[str, tuple[float, float]] | None = None
    choices: dict[str, str | None] | None = None
    categories_of: dict[str, tuple[str, ...]] | None = None
    index: int | None = None
    question: StoredQuestion | None = None
    rewards: tuple[float | None, ...] = ()
    step: int | None = None
    shard: Shard | None = None
    judges: int = 0
    cases_read: int = 0
    judged_with: dict[str, Any] | None = None
    stop_rule: StopRule | None = None
    proxy: bool = False
    kept: bool | None = None
    picked: Literal["doubt", "audit"] | None = None
    stratum: str | None = None
    own_servers: tuple[str, ...] = ()


def cluster_of(text: Text) -> str:
    """A name for the instruction, or the one that opens a conversation. Empty if there is none."""
    if not isinstance(text, str):
        text = next((message.content for message in text if message.role == "user"), "")
    return hashlib.sha256(text.encode()).hexdigest()[:16] if text else ""


_BLANK = Result(
    v=RESULT_FORMAT,
    id=None,
    judge="",
    strategy="",
    status="ok",
    winner=None,
    score=None,
    label=None,
    error=None,
    votes=(),
    usage=Usage(),
    meta={},
)


def result_of(case: Case, judge: str, strategy: str, error: Problem | None = None) -> Result:
    """A result that describes `case` and has no verdict yet. With an `error` it is complete."""
    # A copy is several times quicker than matching keywords to so many fields. Setting a field is
    # slow too, so those that few cases have are tested first.
    result: Result = _BLANK.__copy__()  # type: ignore[attr-defined]
    result.judge, result.strategy, result.usage = judge, strategy, Usage()
    result.id, result.meta, result.label = case.id, case.meta, case.label
    result.input, result.cluster, outputs = case.input, cluster_of(case.input), case.outputs
    result.suite, result.source, result.reference = case.suite, case.source, case.reference
    if case.labels or case.criteria or case.context or case.images or case.tools:
        result.labels, result.criteria, result.context = case.labels, case.criteria, case.context
        result.images, result.tools = case.images, case.tools
    if error:
        result.status, result.error = "error", error
    if len(outputs) == 2:
        result.output_1, result.output_2 = outputs
        result.lengths = (len(final(outputs[0])), len(final(outputs[1])))
    elif len(outputs) > 2:
        result.outputs, result.models = outputs, case.models
        result.lengths = tuple(len(final(output)) for output in outputs)
        return result
    elif outputs:
        result.output = outputs[0]
        result.lengths = (len(final(outputs[0])),)
    if len(case.models) > 2:  # Their outputs were never written.
        result.models = case.models
    elif case.models:
        result.candidate = case.models[-1]
        result.baseline = case.models[0] if len(case.models) == 2 else None
    return result


class Scorer(Struct, frozen=True):
    """One judge under one strategy: all that the engine knows of judging.

    `models` lists the models that `decide` is known to ask, and `offline` says that it asks none.
    `describe` gives the question that a case gets. The engine fills in the result's `usage`.
    """

    judge: str
    strategy: str
    models: tuple[str, ...]
    decide: Callable[[Case, Ask], Awaitable[Result]]
    setup: str = ""
    offline: bool = False
    describe: Callable[[Case], StoredQuestion] | None = None
    judged_with: dict[str, Any] | None = None

    def failed(self, case: Case, problem: Problem) -> Result:
        """The result of a case that was not decided. It has a question if the case was whole."""
        result = result_of(case, self.judge, self.strategy, problem)
        result.setup, result.judged_with = self.setup, self.judged_with
        unread = case.problem and case.problem.kind == "input"
        if self.describe and not unread and len(case.models) <= len(case.outputs):
            with contextlib.suppress(JudgelineError):  # No question fits the case.
                result.question = self.describe(case)
        result.labels = case.labels_on(result.question, self.setup)
        return result


def scrub(value: Any) -> Any:
    """Replace each lone surrogate, which UTF-8 cannot hold, with U+FFFD."""
    if isinstance(value, str):
        try:
            if not value.isascii():
                value.encode("utf-16")  # The quickest way to find a surrogate.
        except UnicodeEncodeError:
            return value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        return value
    if isinstance(value, dict):
        return {scrub(key): scrub(item) for key, item in value.items()}
    return [scrub(item) for item in value] if isinstance(value, list) else value


def visible(text: str) -> str:
    """Text for a terminal: each control character is written out, as JSON would escape it."""
    return _CONTROL.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def loads(document: bytes | str) -> Any:
    """Parse JSON as Python writes it: msgspec refuses NaN and half an emoji, which both occur.

    Integers keep every digit. For long decimals too, there is `readers.numbers.exact_json`.
    """
    try:
        return msgspec.json.decode(document)
    except (msgspec.DecodeError, UnicodeError):
        return scrub(json.loads(document))
