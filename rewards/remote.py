"""Answers requests through `judgeline serve`."""

import asyncio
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

import msgspec
from msgspec.structs import replace

from ..providers.http.transport import Post, Transport
from ..readers.images import Origin, image_of, looks_like_image
from ..readers.limits import RowError
from ..readers.values import portable
from ..records import Case, Problem, Result, RunStopped, TryAgain, UsageError, result_of
from .local import overdue
from .protocol import SHUTDOWN, TOKEN_VARIABLE, ErrorResponse, JudgeRequest, JudgeResponse

CASES_A_REQUEST = 256
GRACE = 1.0  # Seconds past the deadline for the server's answer to arrive.
PATIENCE_AT_START = 5.0

_response = msgspec.json.Decoder(JudgeResponse).decode
_error = msgspec.json.Decoder(ErrorResponse).decode


class RemoteJudges:
    """Waits through a full queue or a restart of the server, up to the request's deadline."""

    def __init__(self, url: str) -> None:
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
        headers = {"content-type": "application/json", "x-client": secrets.token_hex(8)}
        if token := os.environ.get(TOKEN_VARIABLE, "").strip():
            headers["authorization"] = f"Bearer {token}"
        self._headers = headers
        self._reached = False

    @functools.cached_property
    def _post(self) -> Post:
        """Made on the loop that uses it."""
        return self._transport.to(f"{self._url}/v1/judge", self._headers)

    async def aclose(self) -> None:
        await self._transport.aclose()

    async def judge(self, request: JudgeRequest) -> list[Result]:
        end = asyncio.get_running_loop().time() + (request.deadline or math.inf)
        rows = [portable(_with_images(row, request.fields.get("image"))) for row in request.cases]
        return await self._in_parts(request, rows, CASES_A_REQUEST, end)

    async def _in_parts(
        self, request: JudgeRequest, rows: list[Any], size: int, end: float
    ) -> list[Result]:
        parts = [
            asyncio.create_task(self._ask(request, rows[start : start + size], end))
            for start in range(0, len(rows), size)
        ]
        try:
            return [result for part in await asyncio.gather(*parts) for result in part]
        finally:
            for part in parts:
                part.cancel()

    async def _ask(self, request: JudgeRequest, rows: list[Any], end: float) -> list[Result]:
        clock = asyncio.get_running_loop().time
        start, problem = clock(), overdue(request.deadline or 0)
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout_at(end + GRACE):
                while (left := end - clock()) > 0:
                    asked = replace(request, cases=rows, deadline=min(left, 86_400))
                    try:
                        results = await self._attempt(asked)
                    except TryAgain as error:
                        if not self._reached and clock() - start > min(PATIENCE_AT_START, left):
                            raise RunStopped(error.kind, f"{self._url}: {error}") from None
                        problem = Problem(error.kind, f"{self._url}: {error}")
                        await asyncio.sleep(min(left, (error.wait or 0.5) * random.uniform(1, 1.5)))
                        continue
                    if not isinstance(results, Problem):
                        return results
                    if len(rows) > 1:
                        return await self._in_parts(request, rows, math.ceil(len(rows) / 2), end)
                    problem = results
                    break
        return [result_of(Case("", ()), request.judge or self._url, "", problem) for _ in rows]

    async def _attempt(self, request: JudgeRequest) -> list[Result] | Problem:
        """A problem means that the request is too large."""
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
            return Problem("too_large", problem.message)
        if status == 429 or problem.kind == SHUTDOWN.kind:
            wait = header("retry-after") or ""
            raise TryAgain(problem.kind, problem.message, int(wait) if wait.isdecimal() else 1)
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
