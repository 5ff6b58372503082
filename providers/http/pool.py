"""Kept-alive connections to one server, which post a body and hang up if the caller gives up.

llhttp parses the responses. docs/providers.md has the measurements that rule out a full client.
"""

import asyncio
import socket
import ssl
import zlib
from collections.abc import Mapping
from urllib.parse import quote, urlsplit

import aiohappyeyeballs
import httptools

from .response import CONNECT_SECONDS, LARGEST_REPLY, Response, connection_failure, too_large

IDLE_SECONDS = 90  # A router may have forgotten a connection that has rested for longer.
PROBE_SECONDS = 30  # Probes keep it from forgetting one that waits for a slow reply.
USUAL_HEADERS = {"user-agent": "judgeline", "accept": "*/*", "accept-encoding": "gzip"}


def request_head(url: str, headers: Mapping[str, str]) -> bytes:
    """A POST up to the value of its last header, which is the body's length."""
    parts = urlsplit(url)
    target = quote(f"{parts.path}?{parts.query}".removesuffix("?"), safe="%/:@!$&'()*+,;=?")
    fields = {"host": parts.netloc.encode("idna").decode(), **USUAL_HEADERS, **headers}
    fields.pop("content-length", None)
    lines = [f"POST {target} HTTP/1.1", *(f"{name}: {value}" for name, value in fields.items())]
    return "\r\n".join([*lines, "content-length: "]).encode()


class Connection(asyncio.Protocol):
    """One request at a time. The parser calls the methods whose names start with `on`."""

    transport: asyncio.Transport

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.closed: asyncio.Future[None] = loop.create_future()
        self.idle_since = 0.0
        self._loop = loop
        self._parser = httptools.HttpResponseParser(self)
        self._response: asyncio.Future[Response] | None = None
        self._status = self._received = 0
        self._headers: dict[bytes, bytes] = {}
        self._body: list[bytes] = []

    def send(self, request: bytes) -> asyncio.Future[Response]:
        if self.transport.is_closing():
            raise connection_failure("the server closed the connection at once", sent=False)
        self._response = self._loop.create_future()
        self.transport.write(request)
        return self._response

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = transport  # type: ignore[assignment]

    def data_received(self, data: bytes) -> None:
        self._received += len(data)
        if self._received > LARGEST_REPLY:
            return self._fail(too_large())
        try:
            self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade) as error:
            self._fail(connection_failure(f"the reply is not valid HTTP ({error})", sent=True))

    def connection_lost(self, error: Exception | None) -> None:
        framed = self._headers.keys() & {b"content-length", b"transfer-encoding"}
        if self._status and not framed and not error:
            self.on_message_complete()  # Such a body ends where its connection does.
        if self._response:
            self._fail(connection_failure(str(error or "the server closed it"), sent=True))
        del self._parser  # It refers back to this object, whose buffers would await a collection.
        self.closed.set_result(None)

    def on_header(self, name: bytes, value: bytes) -> None:
        self._headers[name.lower()] = value

    def on_headers_complete(self) -> None:
        self._status = self._parser.get_status_code()

    def on_body(self, chunk: bytes) -> None:
        self._body.append(chunk)

    def on_message_complete(self) -> None:
        status, headers, body = self._status, self._headers, b"".join(self._body)
        self._status, self._received, self._headers, self._body = 0, 0, {}, []
        if status < 200:
            return  # An interim response. The real one follows.
        if headers.get(b"content-encoding", b"").lower() == b"gzip":
            body = zlib.decompressobj(16 + zlib.MAX_WBITS).decompress(body, LARGEST_REPLY + 1)
            if len(body) > LARGEST_REPLY:
                return self._fail(too_large())

        def header(name: str) -> str | None:
            value = headers.get(name.encode())
            return None if value is None else value.decode("latin-1")

        response, self._response = self._response, None
        if response and not response.done():
            response.set_result((status, header, body))
        if not (response and self._parser.should_keep_alive()):
            self.transport.abort()

    def _fail(self, error: Exception) -> None:
        response, self._response = self._response, None
        if response and not response.done():
            response.set_exception(error)
        self.transport.abort()


class Pool:
    """It opens a connection only when none is idle, so it never holds more than calls need."""

    def __init__(self, host: str, port: int, tls: ssl.SSLContext | None) -> None:
        self._host, self._port, self._tls = host, port, tls
        self._loop = asyncio.get_running_loop()
        self._open: set[Connection] = set()
        self._idle: list[Connection] = []

    async def post(self, head: bytes, body: bytes) -> Response:
        connection = self._reuse() or await self._connect()
        try:
            response = await connection.send(b"%b%d\r\n\r\n%b" % (head, len(body), body))
        except asyncio.CancelledError:
            connection.transport.abort()  # This is what tells a server to stop generating.
            raise
        connection.idle_since = self._loop.time()
        self._idle.append(connection)
        return response

    async def aclose(self) -> None:
        """Returns when every socket is closed."""
        for connection in self._open:
            connection.transport.abort()
        if self._open:
            await asyncio.wait([connection.closed for connection in self._open])

    def _reuse(self) -> Connection | None:
        while self._idle:
            connection = self._idle.pop()
            rested = self._loop.time() - connection.idle_since
            if rested < IDLE_SECONDS and not connection.transport.is_closing():
                return connection
            connection.transport.abort()
        return None

    async def _connect(self) -> Connection:
        loop = self._loop
        try:
            async with asyncio.timeout(CONNECT_SECONDS):
                found = await loop.getaddrinfo(self._host, self._port, type=socket.SOCK_STREAM)
                sock = await aiohappyeyeballs.start_connection(
                    found, happy_eyeballs_delay=0.25, socket_factory=_socket
                )
                _, connection = await loop.create_connection(
                    lambda: Connection(loop),
                    sock=sock,
                    ssl=self._tls,
                    server_hostname=self._host if self._tls else None,
                )
        except OSError as error:
            raise connection_failure(str(error) or "no answer in time", sent=False) from None
        self._open.add(connection)
        connection.closed.add_done_callback(lambda _: self._open.discard(connection))
        return connection


def _socket(address: aiohappyeyeballs.AddrInfoType) -> socket.socket:
    sock = socket.socket(*address[:3])
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for name in ("TCP_KEEPIDLE", "TCP_KEEPALIVE"):  # The second is its name on macOS.
        if hasattr(socket, name):
            sock.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), PROBE_SECONDS)
    return sock
