"""Sorts a provider's errors into three classes: try again, this case fails, the run stops.

A status alone is not enough. A 429 may be a rate limit, a spent account or one oversized case.
"""

import re

from ...records import Call, CaseFailed, Failure, ParameterRefused, Reply, RunStopped, TryAgain
from ..http.headers import retry_after
from ..http.response import Header, proxy_login_failure
from ..wire import Change, Wire
from .fault import Fault, words_of

SMALLEST_CUT = 1000  # Ollama keeps at least half of its context, of 2,048 tokens or more.

# "Exceeded your current quota" is missing on purpose: Gemini says that of a minute's limit.
SPENT_CODES = {
    *("insufficient_quota", "credit_balance_exhausted", "billing_error", "blocked_api_access"),
    *("organization_spend_limit_exceeded", "project_spend_limit_exceeded"),
    *("organization_usage_limit_exceeded", "enforced_spend_limit_reached"),
    "billing_hard_limit_reached",
}
SPENT = re.compile(r"^you have reached your specified|^.{0,80}credit balance is too low")
# Only a 429 or a 403 is searched for these, since a 400 may echo a case that speaks of such things.
NO_ALLOWANCE = re.compile(
    r"credits are depleted|spending cap|limit: 0(?!\.?\d)|used all available credits"
    r"|have any credits|insufficient (account )?(balance|credit|funds)"
)
EXPIRED = re.compile(r"\b(token|key)\b.{0,40}\bexpired|expired ?(token|key)")
DAILY = re.compile(r"per[ _-]?day")
KEY_CODES = {"api_key_invalid", "invalid_api_key", "authentication_error"}
MODEL_CODES = {"model_not_found", "deploymentnotfound", "model_decommissioned"}
NO_MODEL = re.compile(
    r"not a valid model|(invalid|unknown) model|model identifier is invalid|not a chat model"
    r"|model (\S{1,200} )?(does not exist|not exist|not found)"
)
CONTEXT_CODES = {"context_length_exceeded", "string_above_max_length", "exceed_context_size_error"}
CONTEXT = re.compile(
    r"context (length|window|size|limit)|(prompt|input) is too long|maximum model length"
    r"|input token count|tokens \+ .?max_new_tokens|reduce the length of the messages"
)
WINDOW = re.compile(r"context length (?:is|of) (?:only )?(\d{1,12})")
FILTER_CODES = {"content_filter", "responsibleaipolicyviolation", "invalid_prompt"}
FILTERED = re.compile(r"content (filtering|management) policy|moderation|guardrail|was flagged")
POLICY = re.compile(r"(no|0) endpoints.{0,120}(data policy|guardrail|privacy)")
SLOW_DOWN = re.compile(r"slow[ _]?down|throttl|too many requests|reduce your request rate")
RATE_LIMIT = re.compile(r"rate[ _-]?limit")
ABOUT_ACCESS = re.compile(r"key|token|permission|authori[sz]|authenticat|model|region|country")
BARE = re.compile(r"\d{3} |a web page|\s*$")  # The title of an error page, or no body at all.
OBJECTION = re.compile(
    r"support|deprecat|recogni[sz]ed|unknown|permitted|allowed|enabled|only|must|cannot|range"
)
OLLAMA_FIX = (
    "Raise OLLAMA_CONTEXT_LENGTH on the server, or pass "
    """--extra '{"options": {"num_ctx": N}}' to the provider ollama."""
)
CAP = r"max_?(completion_|output_?|new_)?tokens"
TOO_HIGH = re.compile(r"too large|at most|less than|maximum|exceed|range|<=|\d > \d|greater than")
UNKNOWN = re.compile(
    r"unsupported|not supported|unrecognized|unknown|unexpected|not permitted|not allowed"
    r"|extra_forbidden|additional propert|instead"
)
NO_SYSTEM = re.compile(
    r"(system|developer)['\"` _]{0,3}(role|message|prompt|instruction)s?.{0,40}"
    r"(not (supported|enabled|allowed)|unsupported)"
    r"|(not support|unsupported|invalid role).{0,40}\bsystem\b|roles must alternate"
)
PARAMETERS = {
    "logprobs": r"logprobs|log prob",
    "schema": r"response_?format|json_?schema|response_?(schema|mime_?type)|output_config\.format"
    r"|structured output|json mode|output format",
    "effort": r"effort|thinking|\bthink\b|\breasoning\b(?! model)",
    "top_p": r"\btop_?p\b",
    "temperature": r"temperature",
}
UNSUPPORTED_CODES = {"unsupported_value", "unsupported_parameter", "unknown_parameter"}
# A validator's complaint about a field at the top of the body, which every call has.
UNKNOWN_FIELD = re.compile(r"\['body', '\w+'\]: extra (inputs|fields)")
STORE = re.compile(r"\bstore\b")


def change_for(fault: Fault, wire: Wire) -> Change | None:
    """The change to the request that would satisfy the server, if the error asks for one."""
    # A chat template that refuses a role fails with a 500 on llama.cpp.
    if fault.status not in (400, 422, 500):
        return None
    text = fault.text
    if re.search(r"cache_control|prompt_cache|prompt caching", text):
        return Change.MARKS_DROPPED
    if "between_tools" in text:
        return Change.THINKING_RENAMED
    if NO_SYSTEM.search(text):
        return Change.SYSTEM_FOLDED
    if wire.sends_store and STORE.search(text) and UNKNOWN.search(text):
        return Change.STORE_DROPPED
    named = wire.cap_field in text and (UNKNOWN.search(text) or "unknown_parameter" in fault.codes)
    return Change.CAP_RENAMED if named and not TOO_HIGH.search(text) else None


def needs_new_key(fault: Fault) -> bool:
    """Most providers refuse an expired token with a 401, and Bedrock with a 403."""
    return fault.status == 401 or (fault.status == 403 and bool(EXPIRED.search(fault.text)))


def cap_spent_on_thinking(fault: Fault) -> bool:
    """OpenAI may answer 400, not an empty reply, when thinking uses up a small cap."""
    return fault.status == 400 and "model output limit was reached" in fault.text


def check_not_truncated(call: Call, reply: Reply) -> None:
    """Raise if the server read too few tokens for this prompt. Prose has about 4 bytes to each."""
    size = sum(len(" ".join(message.content.split())) for message in call.messages)
    if SMALLEST_CUT <= reply.input_tokens < size / 7:
        cut = f"The server cut a prompt of {size:,} characters to {reply.input_tokens:,} tokens."
        raise CaseFailed("context_length", f"{cut} {OLLAMA_FIX}")


def classify(
    fault: Fault, message: str, header: Header, wire: Wire, call: Call | None, key_fix: str
) -> Failure:
    """`message` is the sentence that reports the fault, and `key_fix` the advice on a bad key."""
    status, codes, text = fault.status, fault.codes, fault.text
    if own := wire.own_failure(status, text, message):
        return own
    crowded = "in_flight_budget_exhausted" in codes
    spent = NO_ALLOWANCE.search(text) if status in (403, 429) else None
    if status != 429 and not spent:
        spent = SPENT.search(text)
    if spent or codes & SPENT_CODES or (status == 402 and not crowded):
        return RunStopped("quota", f"{message} Add credit or raise the limit.")
    if status == 407:
        return proxy_login_failure(message)
    if needs_new_key(fault) or codes & KEY_CODES:
        return RunStopped("key", f"{message} {key_fix}")
    if status == 413 or (status == 429 and text.startswith("request too large for")):
        return CaseFailed("too_large", f"{message} Shorten the case or lower --max-tokens.")
    if status == 429 and DAILY.search(" ".join([text, *codes])):
        return RunStopped("quota", f"{message} The day's quota is spent. Wait until it resets.")
    if status in (400, 404) and POLICY.search(text):
        return RunStopped("model", f"{message} Change those settings, or choose another model.")
    if wire.cuts_prompts and status in (400, 500) and CONTEXT.search(text):
        return CaseFailed("context_length", f"{message} {OLLAMA_FIX}")
    if status == 400 and "service_tier" in text.replace(" ", "_") and wire.tier:
        return RunStopped("parameter", f"{message} Change or leave out --service-tier.")

    slowed = status == 503 and SLOW_DOWN.search(" ".join([text, *codes]))
    limited = status in (429, 498) or crowded or bool(slowed)
    passing = status in (408, 409, *wire.host.retries) or (status >= 500 and status != 501)
    advice = header("x-should-retry")
    if advice == "true" or ((limited or passing) and advice != "false"):
        cause = "timeout" if status in (408, 504) else "server"
        kind = "rate_limit" if limited else cause
        wait = retry_after(header)
        return TryAgain(kind, message, fault.wait if wait is None else wait, wire.quota(header))
    if "json_validate_failed" in codes:  # The model broke the schema, and may not next time.
        return TryAgain("server", message)
    if limited or passing:
        return CaseFailed("rejected", message)
    if failure := _about_the_call(fault, message, call):
        return failure
    failure = _about_the_run(fault, message, key_fix)
    failure.is_bare = _is_bare(fault)
    return failure


def _is_bare(fault: Fault) -> bool:
    """Whether a gateway may have refused for rate. They can do so with any status."""
    words = " ".join([fault.text, *fault.codes])
    if SLOW_DOWN.search(words) or RATE_LIMIT.search(words):
        return True
    if fault.codes:
        return False
    return not ABOUT_ACCESS.search(words) if fault.status == 403 else bool(BARE.match(words))


def _about_the_call(fault: Fault, message: str, call: Call | None) -> Failure | None:
    """The failure, if the call's length, its content or one of its parameters is at fault."""
    codes, text = fault.codes, fault.text
    if codes & CONTEXT_CODES or CONTEXT.search(text):
        # One long case must not lower the cap for all, so the cap takes the blame only if it
        # fills most of the window by itself.
        window = WINDOW.search(text)
        if call and window and call.cap * 2 > int(window[1]) and str(call.cap) in text:
            return ParameterRefused("cap", message)
        return CaseFailed("context_length", message)
    if codes & FILTER_CODES or (fault.status != 404 and FILTERED.search(text)):
        return CaseFailed("filtered", message)
    if call is None or codes & MODEL_CODES:
        return None
    if re.search(CAP, text) and TOO_HIGH.search(text):
        return ParameterRefused("cap", message)
    name = _refused_parameter(fault, call)
    return ParameterRefused(name, message) if name else None


def _refused_parameter(fault: Fault, call: Call) -> str | None:
    """The parameter at fault, among those that the call carries. Defaults are blamed first."""
    carried = [name for name in PARAMETERS if getattr(call.params, name) is not None]
    if not call.params.logprobs and "logprobs" in carried:
        carried.remove("logprobs")
    text = fault.param.lower() or fault.text
    if "handle the requested parameters" in text:  # OpenRouter does not say which.
        named = carried
    elif fault.status == 404:
        return None
    else:
        places = {name: re.search(PARAMETERS[name], text) for name in carried}
        starts = {name: place.start() for name, place in places.items() if place}
        named = sorted(starts, key=starts.__getitem__)
        if not fault.param:
            # A word that the prompt has too counts only beside the words of an objection.
            prompt = words_of(call)
            named = [
                name
                for name in named
                if not re.search(PARAMETERS[name], prompt)
                or OBJECTION.search(text, max(0, starts[name] - 45), starts[name] + 45)
            ]
    return min(named, key=lambda name: name in call.pinned, default=None)


def _about_the_run(fault: Fault, message: str, key_fix: str) -> Failure:
    """A fault that every call would meet stops the run. Any other fails only its case."""
    status, codes = fault.status, fault.codes
    if status == 404 or codes & MODEL_CODES or NO_MODEL.search(fault.text):
        return RunStopped("model", f"{message} Check the model's name, and the URL if you set one.")
    if status == 403:
        return RunStopped("key", f"{message} The key may lack access to this model. {key_fix}")
    if "failed_precondition" in codes:
        return RunStopped("key", f"{message} Check the project's billing and region.")
    if 300 <= status < 400:
        return RunStopped("url", f"{message} Redirects are not followed: give the final URL.")
    if status == 405:
        return RunStopped("url", f"{message} Check the URL, which often ends in /v1.")
    if codes & UNSUPPORTED_CODES or status == 501 or UNKNOWN_FIELD.search(fault.text):
        return RunStopped("parameter", f"{message} Check the model and any extra body fields.")
    return CaseFailed("rejected", message)
