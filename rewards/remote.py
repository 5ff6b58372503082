"""Answers requests through `judgeline serve`."""

import contextlib
import functools
import math
import os
import random
import secrets
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import anyio
import msgspec
from msgspec.structs import replace

from ..engine.portal import Portal
from ..job import overdue
from ..providers.http.transport import Post, Transport
from ..readers.images import Origin, image_of, looks_like_image
from ..readers.limits import RowError
from ..readers.values import portable
from ..records import (
    Case,
    CaseFailed,
    Notice,
    Problem,
    Result,
    RunStopped,
    TryAgain,
    UsageError,
    result_of,
)
from .protocol import (
    JSON,
    LONGEST_DEADLINE,
    SHUTDOWN,
    TOKEN_VARIABLE,
    ErrorResponse,
    JudgeRequest,
    JudgeResponse,
)

CASES_A_REQUEST = 256
GRACE = 1.0  # Seconds past the deadline for the server's answer to arrive.
QUIET_WAIT = 5.0  # Seconds without a server, before the user is told.

_response = msgspec.json.Decoder(JudgeResponse).decode
_error = msgspec.json.Decoder(ErrorResponse).decode


class RemoteJudges:
    """Waits through a full queue or a restart of the server, up to the request's deadline.

    If the server has not been reached once by then, its address is taken to be wrong.
    """

    def __init__(self, url: str, judge: str | None, strategy: str | None, notice: Notice) -> None:
        parts = urlsplit(url)
        if (
            parts.scheme not in ("http", "https")
            or not parts.hostname
            or parts.username is not None
        ):
            raise UsageError(
                f"server is a URL such as http://127.0.0.1:8642. Put a token in ${TOKEN_VARIABLE}."
            )
        self._url, self._transport = url.rstrip("/"), Transport()
        headers = {"content-type": JSON, "x-client": secrets.token_hex(8)}
        if token := os.environ.get(TOKEN_VARIABLE, "").strip():
            headers["authorization"] = f"Bearer {token}"
        self._headers = headers
        self._judge, self._strategy = judge, strategy
        self._notice, self._reached, self._has_told = notice, False, False
        self.portal = Portal(self._transport.aclose)

    @functools.cached_property
    def _post(self) -> Post:
        """Made on the loop that uses it."""
        return self._transport.to(f"{self._url}/v1/judge", self._headers)

    async def judge(self, request: JudgeRequest) -> list[Result]:
        request = replace(request, judge=self._judge, strategy=self._strategy)
        end = anyio.current_time() + (request.deadline or math.inf)
        rows = [portable(_with_images(row, request.fields.get("image"))) for row in request.cases]
        return await self._in_parts(request, rows, CASES_A_REQUEST, end)

    async def _in_parts(
        self, request: JudgeRequest, rows: list[Any], size: int, end: float
    ) -> list[Result]:
        answers: dict[int, list[Result]] = {}

        async def ask(start: int) -> None:
            answers[start] = await self._ask(request, rows[start : start + size], end)

        try:
            async with anyio.create_task_group() as tasks:
                for start in range(0, len(rows), size):
                    tasks.start_soon(ask, start)
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None
        return [result for start in sorted(answers) for result in answers[start]]

    async def _ask(self, request: JudgeRequest, rows: list[Any], end: float) -> list[Result]:
        """Ask until the `end`, in halves if the server finds the request too large."""
        start, problem = anyio.current_time(), overdue(request.deadline or 0)
        with anyio.CancelScope(deadline=end + GRACE):
            while (left := end - anyio.current_time()) > 0:
                asked = replace(request, cases=rows, deadline=min(left, LONGEST_DEADLINE))
                try:
                    return await self._attempt(asked)
                except CaseFailed as error:
                    if len(rows) > 1:
                        return await self._in_parts(request, rows, math.ceil(len(rows) / 2), end)
                    problem = Problem(error.kind, error.message)
                    break
                except TryAgain as error:
                    problem = Problem(error.kind, f"{self._url}: {error}")
                    self._reached |= error.kind == "connection"  # It went away in mid-request.
                    if not self._reached and anyio.current_time() - start > QUIET_WAIT:
                        self._tell_once(f"{problem.message} Waiting up to {left:.0f} s for it.")
                    await anyio.sleep(min(left, (error.wait or 0.5) * random.uniform(1, 1.5)))
        if not self._reached and problem.kind != "deadline":
            raise RunStopped(problem.kind, problem.message)
        failed = [result_of(Case("", ()), request.judge or self._url, "", problem) for _ in rows]
        for index, result in enumerate(failed):
            result.index = index
        return failed

    def _tell_once(self, line: str) -> None:
        if not self._has_told:
            self._has_told = True
            self._notice(line)

    async def _attempt(self, request: JudgeRequest) -> list[Result]:
        status, header, content = await self._post(msgspec.json.encode(request))
        try:
            if status == 200:
                self._reached = True
                return _response(content).results
            problem = _error(content).error
        except msgspec.DecodeError:
            problem = Problem("server", f"It answered {status}, and not as judgeline serve does.")
            if status > 500:  # From a proxy in front of it.
                raise TryAgain(problem.kind, problem.message) from None
        self._reached = True
        if status == 413:
            raise CaseFailed("too_large", problem.message)
        if status == 429 or problem.kind == SHUTDOWN.kind:
            wait = header("retry-after") or ""
            kind = "rate_limit" if status == 429 else problem.kind
            raise TryAgain(kind, problem.message, int(wait) if wait.isdecimal() else 1)
        if status == 400:
            raise UsageError(f"{self._url}: {problem.message}")
        raise RunStopped(problem.kind, f"{self._url}: {problem.message}")


def _with_images(row: Mapping[str, Any], field: str | None) -> dict[str, Any]:
    """The server opens no file, and JSON holds no image, so they travel as data URLs."""

    def inline(value: Any, is_image: bool) -> Any:
        if isinstance(value, list | tuple):
            return [inline(item, is_image) for item in value]
        if is_image or (not isinstance(value, str | Mapping) and looks_like_image(value)):
            with contextlib.suppress(RowError):  # The server refuses it, for this case alone.
                return image_of(value, Origin(Path.cwd())).url
        if isinstance(value, Mapping):
            return {key: inline(item, False) for key, item in value.items()}
        return value

    return {
        name: inline(value, name == field) if name in ("prompt", field) else value
        for name, value in row.items()
    }
