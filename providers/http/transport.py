"""The one seam under the providers: post some bytes, get some bytes."""

import functools
import ssl
from collections.abc import Awaitable, Callable, Mapping
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from .environment import proxy_for, tls_context
from .pool import Pool, request_head
from .response import Response

if TYPE_CHECKING:
    import httpx

    from .clients import Proxied

Post = Callable[[bytes], Awaitable[Response]]
"""Sends a body. If it is cancelled, it hangs up."""


class Transport:
    """Connections for a whole session, made on first use. A `client` given here stays open.

    Redirects are not followed, since they would carry keys along. Reading has no timeout,
    because only a deadline on the whole attempt catches a server that trickles.
    """

    def __init__(self, client: "httpx.AsyncClient | None" = None) -> None:
        self.client = client
        self._pools: dict[tuple[str, str], Pool] = {}
        self._proxied: Proxied | None = None

    @functools.cached_property
    def _tls(self) -> ssl.SSLContext:
        return tls_context()

    def to(self, url: str, headers: Mapping[str, str]) -> Post:
        """A function that posts to `url`. What is the same for every call is worked out once."""
        if self.client is None and not proxy_for(url):
            return functools.partial(self._pool(url).post, request_head(url, headers))

        from . import clients  # httpx is slow to load.

        if self.client is not None:
            return functools.partial(clients.post, self.client, url, headers)
        self._proxied = self._proxied or clients.Proxied(self._tls)
        return functools.partial(self._proxied.post, url, headers)

    async def aclose(self) -> None:
        for pool in self._pools.values():
            await pool.aclose()
        if self._proxied:
            await self._proxied.aclose()

    def _pool(self, url: str) -> Pool:
        parts = urlsplit(url)
        origin, secure = (parts.scheme, parts.netloc), parts.scheme == "https"
        if origin not in self._pools:
            port = parts.port or (443 if secure else 80)
            self._pools[origin] = Pool(parts.hostname or "", port, self._tls if secure else None)
        return self._pools[origin]
