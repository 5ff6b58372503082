"""The options as Python keywords. `make keywords` writes this file."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from os import PathLike
from typing import Any, Literal, TypedDict

NameOrFunction = str | Callable[..., Awaitable[Any]]


class Options(TypedDict, total=False):
    """The keywords of `run`, `stream`, `estimate` and `Session`. None leaves one unset."""

    model: NameOrFunction | Sequence[NameOrFunction] | None
    strategy: NameOrFunction | Sequence[NameOrFunction | Sequence[NameOrFunction]] | None
    orders: Literal["both", "first", "random"] | None
    choices: Literal["two", "ties", "five"] | None
    scale: str | None
    samples: int | None
    criteria_per_call: int | None
    turns: Literal["last", "all"] | None
    keep_thinking: bool | None
    seed: int | None
    rules: str | PathLike[str] | None
    rubric: str | PathLike[str] | Sequence[str | PathLike[str]] | Mapping[str, str] | None
    categories: str | PathLike[str] | None
    examples: Any
    questionnaire: str | PathLike[str] | None
    preset: Literal["stories", "rag", "agent"] | None
    template: str | PathLike[str] | None
    system: str | PathLike[str] | None
    pattern: str | None
    temperature: float | None
    top_p: float | None
    effort: str | None
    max_tokens: int | None
    extra: str | Mapping[str, Any] | None
    logprobs: bool | None
    structured: bool | None
    no_follow_up: bool | None
    model_params: Mapping[str, Mapping[str, Any]] | None
    test_timeout: float | None
    test_memory: int | None
    unsafe_no_sandbox: bool | None
    field: str | Sequence[str] | Mapping[str, str] | None
    rows: str | None
    map_labels: str | Sequence[str] | Mapping[Any, Any] | None
    ignore_keys: Any
    group: bool | None
    best_label: Literal["highest", "lowest"] | None
    baseline: str | PathLike[str] | None
    all_pairs: bool | None
    join: Literal["id", "instruction"] | None
    limit: int | None
    shuffle: bool | None
    shard: str | None
    difficulty: bool | None
    balanced: int | None
    rpm: float | None
    tpm: float | None
    input_tpm: float | None
    output_tpm: float | None
    share: float | None
    concurrency: int | None
    timeout: float | None
    hedge: float | None
    retries: int | None
    base_url: str | None
    cache: str | PathLike[str] | None
    offline: bool | None
    max_cost: float | None
    max_calls: int | None
    price: str | None
    service_tier: str | None
    no_prompt_cache: bool | None
    ordered: bool | None
    no_texts: bool | None
    providers: Mapping[str, Any] | None
    http_client: Any
    batch: bool | None
    poll: float | None
    detach: bool | None
    ray: str | None
    workers: int | None
    stop_when_decided: bool | None
    stop_width: float | None
    stop_risk: float | None
    config: str | PathLike[str] | None
    sweep: str | None
    candidate: str | Sequence[str] | None
    agreement: float | None
    risk: float | None
    proxy_feature: str | Sequence[str] | None
    proxy_judge: Any


class RewardKeywords(Options, total=False):
    deadline: float | None
    on_failure: Literal["mean", "raise"] | float | None
    max_failures: float | None
    policy_thinks: Literal["auto", "yes", "no"] | bool | None
    relative: bool | None
    num_generations: int | None
    log: str | PathLike[str] | None
    name: str | None
    server: str | None
