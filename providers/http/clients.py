"""Requests that go through httpx: by way of a proxy, with a user's client, and to batch APIs."""

import ssl
from collections.abc import Mapping

import httpx

from ...records import RunStopped, TryAgain
from .environment import proxy_for, tls_context
from .response import CONNECT_SECONDS, LARGEST_REPLY, Response, connection_failure, too_large


class _ByEnvironment(httpx.AsyncBaseTransport):
    """Picks the proxy by our rules. httpx's own know no ranges of addresses, and fail on some."""

    def __init__(self, tls: ssl.SSLContext) -> None:
        self._tls = tls
        self._transports: dict[str | None, httpx.AsyncHTTPTransport] = {}

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        proxy = proxy_for(str(request.url))
        if proxy not in self._transports:
            self._transports[proxy] = self._through(proxy)
        return await self._transports[proxy].handle_async_request(request)

    async def aclose(self) -> None:
        for transport in self._transports.values():
            await transport.aclose()

    def _through(self, url: str | None) -> httpx.AsyncHTTPTransport:
        tls = self._tls if url and url.lower().startswith("https:") else None
        try:
            proxy = httpx.Proxy(url, ssl_context=tls) if url else None
        except httpx.InvalidURL:
            raise RunStopped("url", "The proxy's variable must hold a valid URL.") from None
        return httpx.AsyncHTTPTransport(verify=self._tls, proxy=proxy)


def new_client(tls: ssl.SSLContext | None = None) -> httpx.AsyncClient:
    return httpx.AsyncClient(
        transport=_ByEnvironment(tls or tls_context()),
        headers={"user-agent": "judgeline"},
        timeout=CONNECT_SECONDS,
        trust_env=False,
    )


class Proxied:
    """A client for each call in flight, since the work of httpx's pool grows with its size."""

    def __init__(self, tls: ssl.SSLContext) -> None:
        self._tls = tls
        self._open: list[httpx.AsyncClient] = []
        self._idle: list[httpx.AsyncClient] = []

    async def post(self, url: str, headers: Mapping[str, str], body: bytes) -> Response:
        if not self._idle:
            self._open.append(new_client(self._tls))
            self._idle.append(self._open[-1])
        client = self._idle.pop()
        try:
            return await post(client, url, headers, body)
        finally:
            self._idle.append(client)

    async def aclose(self) -> None:
        for client in self._open:
            await client.aclose()


async def post(
    client: httpx.AsyncClient, url: str, headers: Mapping[str, str], body: bytes
) -> Response:
    # httpx gives up on a read after five seconds by default, and many replies take longer.
    timeout = httpx.Timeout(None, connect=client.timeout.connect)
    content = bytearray()
    try:
        async with client.stream(
            "POST", url, headers=headers, content=body, timeout=timeout, follow_redirects=False
        ) as response:
            async for chunk in response.aiter_bytes():
                content += chunk
                if len(content) > LARGEST_REPLY:
                    raise too_large()
    except httpx.RequestError as error:
        raise failure_of(error) from None
    return response.status_code, response.headers.get, bytes(content)


def failure_of(error: httpx.RequestError) -> TryAgain:
    unsent = isinstance(error, httpx.ConnectError | httpx.ConnectTimeout | httpx.ProxyError)
    return connection_failure(str(error) or type(error).__name__, sent=not unsent)
