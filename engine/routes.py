"""From PROVIDER/MODEL and the configuration to the endpoints that serve it."""

from collections.abc import Sequence
from typing import Any, cast

from .. import providers
from ..config.engine import EngineOptions
from ..config.file import Config, EndpointTable, ModelTable, ProviderTable
from ..config.providers import digest
from ..providers import Provider, Service, Transport
from ..providers.hosts import HOSTS
from ..records import UsageError
from .limits.sizing import Sizing
from .prices import Price


def _first(name: str, *tables: Any) -> Any:
    values = (getattr(table, name, None) for table in tables)
    return next((value for value in values if value is not None), None)


def _site(*tables: Any, options: EngineOptions) -> EndpointTable:
    """An endpoint, with each key from the first table that has it."""
    keys = {name: _first(name, *tables, options) for name in EndpointTable.__struct_fields__}
    keys["base_url"] = _first("base_url", options, *tables)
    keys["concurrency"] = _first("concurrency", *tables)  # The option is for all models together.
    return EndpointTable(**keys)


def check_providers_known(models: Sequence[str], config: Config) -> None:
    """Refuse a provider that is not built in, installed, in a module or in this config."""
    from importlib.metadata import entry_points

    installed = entry_points(group="judgeline.providers").names
    for model in models:
        name = model.partition("/")[0]
        kind = name.partition("(")[0]
        if not (name in config.providers or ":" in kind or kind in {*HOSTS, "local", *installed}):
            raise UsageError(
                f"{config.path} has no table [providers.{name}], so a file could not say where "
                f"{model} is. Give the config that the run used, with --config."
            )


class Route:
    """All that is known of a model before a key is read or a call is made."""

    def __init__(self, model: str, options: EngineOptions, config: Config) -> None:
        name, _, self.model_id = model.partition("/")
        if not name or not self.model_id:
            raise UsageError(f"Name the model as PROVIDER/MODEL, such as openai/{name or 'NAME'}.")
        self.model = model
        table = config.providers.get(name, ProviderTable())
        own = config.models.get(model, ModelTable())
        self.kind, self.arguments = table.kind or name, table.args
        if self.arguments:
            providers.check_arguments(self.kind, self.arguments)
        self.tier: str | None = (
            None if options.batch else _first("service_tier", own, table, options)
        )
        if self.tier:
            providers.check_tier(self.kind, self.model_id, self.tier)
        self.supplied: Any = options.providers.get(name)
        pool = [] if options.base_url else table.endpoints
        endpoints = pool or table.endpoints[:1] or [EndpointTable()]
        self.sites = [_site(own, endpoint, table, options=options) for endpoint in endpoints]
        configured = (_first("base_url", endpoints[0], table) or "").rstrip("/")
        self._moved = bool(options.base_url and options.base_url.rstrip("/") != configured)
        services = [self._describe(site) for site in self.sites]
        self.service = services[0]
        self.identity = self._identity(name, () if pool and name != self.kind else services)
        self.key = self.identity, id(self.supplied), self.tier  # Such routes share their limits.
        stated = _first("price", own, table, options)
        self.price = self.direct_price = Price(self.service, self.model_id, stated, self.tier)
        if options.batch:
            self.price = Price(self.service, self.model_id, stated, "batch")
        self.sizing = Sizing(self.service)

    @property
    def is_own_server(self) -> bool:
        """Whether calls go anywhere but to the provider's usual address."""
        return self.identity != self.model

    def _describe(self, site: EndpointTable) -> Service:
        if hasattr(self.supplied, "complete"):
            return providers.declared(self.supplied)
        return providers.describe(self.kind, self.model_id, site.base_url)

    def _identity(self, name: str, services: Sequence[Service]) -> str:
        """A URL that overrides the usual one is part of it, so a test server poisons nothing.

        A pool with a name of its own goes by that name alone, so that replicas can come and go.
        """
        urls = sorted({service.url for service in services if service.url})
        if hasattr(self.supplied, "complete"):  # So is an object that stands in for the provider.
            urls = [type(self.supplied).__qualname__]
        if self.arguments:
            urls.append(digest(self.arguments))
        return " ".join([f"{name}/{self.model_id}", *urls])

    def connect(self, site: EndpointTable, transport: Transport) -> Provider:
        if hasattr(self.supplied, "complete"):
            return cast(Provider, self.supplied)
        return providers.connect(
            self.kind,
            self.model_id,
            transport,
            base_url=site.base_url,
            key_env=site.key_env,
            key=self.supplied,
            headers=site.headers,
            moved=self._moved,
            tier=self.tier,
            arguments=self.arguments,
        )
