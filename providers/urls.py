"""Where a provider's calls go: base URLs as people type them, and the clouds' routes."""

import re
from typing import NamedTuple
from urllib.parse import parse_qsl, quote, unquote, urlencode, urlsplit

from ..records import RunStopped, UsageError
from .hosts import Host
from .http.environment import first_set, getenv

VERSION = re.compile(r"/v\d\w{0,10}(/|$)")
CHAT_PATH = re.compile(
    r"/(chat/completions|responses|api/chat|messages|models/[^/]+:generateContent)$"
)
AZURE = re.compile(r"https://[\w.-]+\.azure\.com(/|$)")
# bedrock-mantle serves these families under /openai/v1, and the others under /v1.
# bedrock-runtime serves all of them under /openai/v1.
BEDROCK_OPENAI = re.compile(r"openai\.(?!gpt-oss)|xai\.|google\.gemma-[4-9]")
SECRET_NAME = re.compile(r"key|token|secret|sig|code|auth|pass|credential", re.IGNORECASE)


class Address(NamedTuple):
    """A base URL, with the parts that may hold credentials kept apart from it."""

    base: str
    query: tuple[tuple[str, str], ...] = ()
    login: tuple[str, str] | None = None

    @property
    def public(self) -> str:
        plain = [(name, value) for name, value in self.query if not SECRET_NAME.search(name)]
        return f"{self.base}?{urlencode(plain)}" if plain else self.base

    @property
    def secrets(self) -> list[str]:
        hidden = [value for name, value in self.query if SECRET_NAME.search(name)]
        return [*hidden, self.login[1] or self.login[0]] if self.login else hidden

    def at(self, path: str) -> str:
        return f"{self.base}{path}?{urlencode(self.query)}" if self.query else self.base + path


def custom_address(host: Host, base_url: str | None) -> Address | None:
    """The address that a flag or a variable names, unless it is the usual one."""
    source, text = "--base-url", base_url
    if not text:
        variables = host.urls
        # Azure's guide reuses OpenAI's variable, but an Azure key must not follow it elsewhere.
        if host.name == "azure" and AZURE.match(getenv("OPENAI_BASE_URL") or ""):
            variables += ("OPENAI_BASE_URL",)
        source = first_set(*variables) or ""
        if not (text := getenv(source)):
            return None
    address = _parse(text.strip(), source, host)
    return None if address == Address(host.url or "") else address


def _parse(text: str, source: str, host: Host) -> Address:
    """A base URL in its usual form. `source` is the flag or the variable that gave it."""
    bare = source == "OLLAMA_HOST" and "://" not in text
    try:
        parts = urlsplit(f"http://{text}" if bare else text)
        name, port = parts.hostname, parts.port or (11434 if bare else None)
        if parts.scheme not in ("http", "https") or not name or re.search(r"\s", text):
            raise ValueError
    except ValueError:
        # The URL is not repeated, since it may hold a password.
        raise UsageError(f"{source} must be a URL such as http://localhost:8000/v1.") from None
    if bare and name == "0.0.0.0":  # That tells the server where to listen.
        name = "localhost"
    place = f"[{name}]" if ":" in name else name
    if port and port != {"http": 80, "https": 443}[parts.scheme]:
        place += f":{port}"
    path = CHAT_PATH.sub("", parts.path.rstrip("/"))
    if host.protocol == "classify":
        path = path.removesuffix("/classify").removesuffix("/pooling")
    if host.name == "azure":
        path = path.removesuffix("/openai")
    elif not VERSION.search(path):
        path += host.version
    login = None
    if parts.username or parts.password:
        login = (unquote(parts.username or ""), unquote(parts.password or ""))
    return Address(f"{parts.scheme}://{place}{path}", tuple(parse_qsl(parts.query)), login)


def locate(host: Host, model: str, given: Address | None, bearer: bool) -> tuple[Address, str]:
    """The address under which the provider's API stands, and the path of a chat call."""
    if host.name == "azure":
        return _azure(model, given), "/chat/completions"
    if host.name == "vertex":
        return _vertex(host, model, given, bearer)
    if host.name == "bedrock":
        given = _bedrock(host, model, given)
    address = given or Address(host.url or "")
    if host.protocol == "gemini":
        name = model if "/" in model else f"models/{model}"
        return address, f"/{quote(name)}:generateContent"
    return address, "/messages" if host.protocol == "anthropic" else "/chat/completions"


def _azure(deployment: str, given: Address | None) -> Address:
    if given is None:
        fix = "Set AZURE_OPENAI_ENDPOINT to https://RESOURCE.openai.azure.com, or pass --base-url."
        raise RunStopped("url", f"Azure needs the address of your resource. {fix}")
    if given.base.endswith("/v1"):
        return given
    query = dict(given.query)
    version = query.get("api-version") or getenv("OPENAI_API_VERSION")
    base, named, _ = given.base.partition("/openai/deployments/")
    if not version and not named:
        return given._replace(base=f"{base}/openai/v1")
    query["api-version"] = version or "2024-10-21"
    route = f"{base}/openai/deployments/{quote(deployment, safe='')}"
    return Address(route, tuple(query.items()), given.login)


def _bedrock(host: Host, model: str, given: Address | None) -> Address:
    if given is None:
        region = _region("AWS_REGION", "AWS_DEFAULT_REGION")
        if not region:
            raise RunStopped("url", "Bedrock needs a region. Set AWS_REGION, such as us-east-1.")
        given = Address(f"https://bedrock-mantle.{region}.api.aws")
    if VERSION.search(urlsplit(given.base).path):
        return given
    if host.protocol == "anthropic":
        route = "/anthropic"
    elif BEDROCK_OPENAI.search(model) or "bedrock-runtime" in urlsplit(given.base).netloc:
        route = "/openai"
    else:
        route = ""
    return given._replace(base=f"{given.base.removesuffix(route)}{route}/v1")


def _vertex(host: Host, model: str, given: Address | None, bearer: bool) -> tuple[Address, str]:
    claude = host.protocol == "anthropic"
    publisher, method = ("anthropic", "rawPredict") if claude else ("google", "generateContent")
    path = f"/publishers/{publisher}/models/{quote(model, safe='@')}:{method}"
    if given and "/projects/" in given.base:
        return given, path
    projects, regions = ["GOOGLE_CLOUD_PROJECT"], ["GOOGLE_CLOUD_LOCATION"]
    if claude:
        projects.insert(0, "ANTHROPIC_VERTEX_PROJECT_ID")
        regions.insert(0, "CLOUD_ML_REGION")
    project, location = getenv(*projects), "global"
    if project and (bearer or claude):
        location = _region(*regions) or location
        path = f"/projects/{quote(project, safe=':')}/locations/{location}{path}"
    elif (bearer or claude) and not given:
        raise RunStopped("url", "Vertex needs a project for this. Set GOOGLE_CLOUD_PROJECT.")
    if location in ("us", "eu"):
        name = f"aiplatform.{location}.rep.googleapis.com"
    else:
        name = f"{location}-aiplatform.googleapis.com".removeprefix("global-")
    return given or Address(f"https://{name}/v1"), path


def _region(*variables: str) -> str | None:
    """The region is checked because it becomes part of a host's name."""
    value = getenv(*variables)
    if value and not re.fullmatch(r"[a-z0-9-]+", value):
        variable = first_set(*variables)
        raise RunStopped("url", f"{variable} must be a region's name, and is {value!r}.")
    return value
