"""Requests that go through httpx: by way of a proxy, with a user's client, and to batch APIs."""

import contextlib
import ssl
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Mapping
from typing import Any

import httpx

from ...records import RunStopped
from .environment import proxy_for
from .response import CONNECT_SECONDS, LARGEST_REPLY, Response, connection_failure, too_large


class Clients:
    """The user's client, or else one for each request in flight.

    The work of httpx's pool grows with its size, which is why requests do not share a client.
    """

    def __init__(self, users: httpx.AsyncClient | None, tls: Callable[[], ssl.SSLContext]) -> None:
        self._users, self._tls = users, tls
        self._open: list[httpx.AsyncClient] = []
        self._idle: dict[str | None, list[httpx.AsyncClient]] = defaultdict(list)  # By proxy.

    @contextlib.asynccontextmanager
    async def stream(self, method: str, url: str, **request: Any) -> AsyncIterator[httpx.Response]:
        """The response, whose body is yet to be read. httpx's errors become our own."""
        # httpx's own rules for proxies know no ranges of addresses, and fail on some.
        proxy = None if self._users else proxy_for(url)
        idle = self._idle[proxy]
        client = idle.pop() if idle else self._users or self._new(proxy)
        # By default httpx gives up on a read after five seconds, and many replies take longer.
        request.setdefault("timeout", httpx.Timeout(None, connect=client.timeout.connect))
        try:
            async with client.stream(method, url, follow_redirects=False, **request) as response:
                yield response
        except httpx.RequestError as error:
            unsent = isinstance(error, httpx.ConnectError | httpx.ConnectTimeout | httpx.ProxyError)
            raise connection_failure(str(error) or type(error).__name__, sent=not unsent) from None
        finally:
            idle.append(client)

    async def post(self, url: str, headers: Mapping[str, str], body: bytes) -> Response:
        content = bytearray()
        async with self.stream("POST", url, headers=headers, content=body) as response:
            async for chunk in response.aiter_bytes():
                content += chunk
                if len(content) > LARGEST_REPLY:
                    raise too_large()
        return response.status_code, response.headers.get, bytes(content)

    async def aclose(self) -> None:
        for client in self._open:
            await client.aclose()

    def _new(self, proxy: str | None) -> httpx.AsyncClient:
        tls = self._tls() if proxy and proxy.lower().startswith("https:") else None
        try:
            client = httpx.AsyncClient(
                verify=self._tls(),
                proxy=httpx.Proxy(proxy, ssl_context=tls) if proxy else None,
                headers={"user-agent": "judgeline"},
                timeout=CONNECT_SECONDS,
                trust_env=False,
            )
        except httpx.InvalidURL:
            raise RunStopped("url", "The proxy's variable must hold a valid URL.") from None
        self._open.append(client)
        return client
