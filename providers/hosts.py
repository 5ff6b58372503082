"""The built-in providers, as data: addresses, variables, quota rules and quirks."""

from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from ..records import REWARD_PROVIDER
from .base import PromptCache, Service

AUTOMATIC = PromptCache()
MARKED = PromptCache(marked=True)
CLAUDE_CACHE = PromptCache(512, marked=True)  # A model that needs more ignores a mark, for free.
OWN_SERVER = PromptCache(384)
PER_SLOT = PromptCache(64, per_slot=True)

OPENAI_TIERS = {"standard": "default", "fast": "priority"} | {
    name: name for name in ("auto", "flex", "priority")
}
CLAUDE_TIERS = {"standard": "standard_only", "auto": "auto", "priority": "auto", "fast": "fast"}
GEMINI_TIERS = {name: name for name in ("standard", "flex", "priority")}
OPENAI_TIER_PRICES = {"flex": 0.5, "priority": 2.0}
GEMINI = Service(
    price_id="google",
    counts_output=False,
    prompt_cache=AUTOMATIC,
    tier_prices={"flex": 0.5, "priority": 1.8},
)
CLAUDE = Service(
    price_id="anthropic",
    counts_cache_reads=False,
    prompt_cache=CLAUDE_CACHE,
    tier_prices={"fast": 2.0},
)
OPENAI = Service(
    price_id="openai", reserves_cap=True, prompt_cache=AUTOMATIC, tier_prices=OPENAI_TIER_PRICES
)


class Host(Struct, frozen=True):
    """Variables are tried in the order given.

    - `version`: the path that is added to a base URL that lacks it.
    - `keys` go in `key_header`, or as a bearer if that is None. `tokens` always go as a bearer.
    - `lacks`: the fields of `Params` that no model there takes.
    - `daily_requests`: the request limit in the headers is for a day.
    - `retries`: statuses that are passing faults there, and not elsewhere.
    - `stores`: it may keep chat completions, unless a request says not to.
    - `tiers`: the service tiers that it offers, and what it calls each.
    """

    name: str
    url: str | None
    keys: tuple[str, ...]
    service: Service
    protocol: Literal["openai", "responses", "anthropic", "gemini", "ollama", "classify"] = "openai"
    urls: tuple[str, ...] = ()
    version: str = ""
    tokens: tuple[str, ...] = ()
    key_header: str | None = None
    needs_key: bool = True
    header_variables: dict[str, str] = {}
    cap_field: str = "max_tokens"
    lacks: tuple[str, ...] = ()
    daily_requests: bool = False
    retries: tuple[int, ...] = ()
    stores: bool = False
    tiers: dict[str, str] = {}


def _own_server(name: str, port: int, key: str, service: Service) -> Host:
    url = f"http://localhost:{port}/v1"
    return Host(name, url, (key,), service, version="/v1", needs_key=False)


HOSTS = {
    host.name: host
    for host in (
        Host(
            "openai",
            "https://api.openai.com/v1",
            ("OPENAI_API_KEY",),
            OPENAI,
            tiers=OPENAI_TIERS,
            urls=("OPENAI_BASE_URL",),
            header_variables={
                "openai-organization": "OPENAI_ORG_ID",
                "openai-project": "OPENAI_PROJECT_ID",
            },
            cap_field="max_completion_tokens",
            stores=True,
        ),
        Host(
            "anthropic",
            "https://api.anthropic.com/v1",
            ("ANTHROPIC_API_KEY",),
            CLAUDE,
            tiers=CLAUDE_TIERS,
            protocol="anthropic",
            urls=("ANTHROPIC_BASE_URL",),
            version="/v1",
            tokens=("ANTHROPIC_AUTH_TOKEN",),
            key_header="x-api-key",
            lacks=("logprobs",),
        ),
        Host(
            "gemini",
            # The aliases that end in -latest are not on v1.
            "https://generativelanguage.googleapis.com/v1beta",
            ("GOOGLE_API_KEY", "GEMINI_API_KEY"),
            GEMINI,
            tiers=GEMINI_TIERS,
            protocol="gemini",
            urls=("GOOGLE_GEMINI_BASE_URL",),
            version="/v1beta",
            key_header="x-goog-api-key",
        ),
        Host(
            "azure",
            None,
            ("AZURE_OPENAI_API_KEY",),
            replace(OPENAI, price_id="azure"),
            tiers=OPENAI_TIERS,
            urls=("AZURE_OPENAI_ENDPOINT",),
            tokens=("AZURE_OPENAI_AD_TOKEN",),
            key_header="api-key",
            cap_field="max_completion_tokens",
        ),
        Host(
            "openrouter",
            "https://openrouter.ai/api/v1",
            ("OPENROUTER_API_KEY",),
            Service(price_id="openrouter", prompt_cache=AUTOMATIC, tier_prices=OPENAI_TIER_PRICES),
            tiers=OPENAI_TIERS,
        ),
        Host(
            "groq",
            "https://api.groq.com/openai/v1",
            ("GROQ_API_KEY",),
            Service(
                price_id="groq", reserves_cap=True, counts_cache_reads=False, prompt_cache=AUTOMATIC
            ),
            tiers={"standard": "on_demand", "auto": "auto", "flex": "flex"},
            urls=("GROQ_BASE_URL",),
            version="/openai/v1",
            cap_field="max_completion_tokens",
            lacks=("logprobs",),
            daily_requests=True,
            retries=(422,),
        ),
        Host(
            "together",
            "https://api.together.ai/v1",
            ("TOGETHER_API_KEY",),
            Service(price_id="together", prompt_cache=AUTOMATIC),
            urls=("TOGETHER_BASE_URL",),
            version="/v1",
        ),
        Host(
            "deepseek",
            "https://api.deepseek.com",
            ("DEEPSEEK_API_KEY",),
            Service(price_id="deepseek", prompt_cache=AUTOMATIC),
            lacks=("schema",),
        ),
        replace(
            # It often has one slot, which calls in their own order use best.
            _own_server("ollama", 11434, "OLLAMA_API_KEY", Service(slots=4)),
            protocol="ollama",
            urls=("OLLAMA_BASE_URL", "OLLAMA_HOST"),
        ),
        _own_server("vllm", 8000, "VLLM_API_KEY", Service(prompt_cache=OWN_SERVER)),
        replace(_own_server(REWARD_PROVIDER, 8000, "VLLM_API_KEY", Service()), protocol="classify"),
        _own_server("llamacpp", 8080, "LLAMA_API_KEY", Service(slots=8, prompt_cache=PER_SLOT)),
        Host(
            "bedrock",
            None,
            ("AWS_BEARER_TOKEN_BEDROCK",),
            Service(price_id="aws", reserves_cap=True, prompt_cache=AUTOMATIC),
            urls=("AWS_BEDROCK_BASE_URL",),
            cap_field="max_completion_tokens",
        ),
        Host(
            "vertex",
            None,
            ("GOOGLE_API_KEY",),
            GEMINI,
            tiers=GEMINI_TIERS,
            protocol="gemini",
            urls=("GOOGLE_VERTEX_BASE_URL",),
            version="/v1",
            tokens=("CLOUDSDK_AUTH_ACCESS_TOKEN",),
            key_header="x-goog-api-key",
        ),
    )
}
