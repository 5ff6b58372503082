"""Anthropic's message batches: all calls in one request, and no name to know a batch by."""

import contextlib
import os
from collections.abc import AsyncIterator, Container
from datetime import datetime
from typing import IO, Any, Literal
from urllib.parse import quote

from ..wire import Body
from .base import CLOCK_SKEW, BatchApi, Item, Status, chunks

OPENING, CLOSING = b'{"requests":[', b"]}"
STATUSES = {
    "invalid_request_error": 400,
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
    "request_too_large": 413,
    "rate_limit_error": 429,
    "timeout_error": 504,
    "overloaded_error": 529,
}


class AnthropicBatches(BatchApi):
    path = "/messages/batches"
    most_calls = 100_000
    most_bytes = 256_000_000 - len(OPENING + CLOSING)

    def line(self, id: str, body: Body) -> Body:
        return {"custom_id": id, "params": body}

    async def create(self, name: str, file: str, lines: IO[bytes]) -> Status:
        async def body() -> AsyncIterator[bytes]:
            held = OPENING
            async for chunk in chunks(lines):
                yield held
                held = chunk.replace(b"\n", b",")
            yield held.removesuffix(b",") + CLOSING

        length = lines.seek(0, os.SEEK_END) - 1 + len(OPENING + CLOSING)
        headers = {"content-type": "application/json", "content-length": str(length)}
        return await self._fetch("POST", self.path, self._status, content=body(), headers=headers)

    async def find(
        self, name: str, calls: int, since: float, others: Container[str]
    ) -> Status | Literal["unsure"] | None:
        """A batch of the right age and size may be anyone's, until its results show their ids."""

        def read(page: Any) -> tuple[list[Status], str | None]:
            recent = [
                batch
                for batch in page["data"]
                if datetime.fromisoformat(batch["created_at"]).timestamp() > since - CLOCK_SKEW
            ]
            alike = [batch for batch in recent if sum(batch["request_counts"].values()) == calls]
            more = recent and page["has_more"]
            return list(map(self._status, alike)), page["last_id"] if more else None

        unsure = False
        async for status in self._listing(self.path, read, "after_id", limit=1000):
            if status.id not in others:
                if status.ended and await self._is_named(status, name):
                    return status
                unsure |= not status.ended
        return "unsure" if unsure else None

    async def _is_named(self, status: Status, name: str) -> bool:
        for path in status.results:
            async with contextlib.aclosing(self._rows(path)) as rows:
                async for row in rows:
                    if isinstance(row, dict):
                        return str(row.get("custom_id")).startswith(name)
        return False

    def _item(self, row: Any) -> Item | None:
        result = row["result"]
        if result["type"] == "succeeded":
            return Item(row["custom_id"], 200, result["message"])
        if result["type"] == "errored":
            envelope = result["error"]
            return Item(row["custom_id"], STATUSES.get(envelope["error"]["type"], 500), envelope)
        return None

    def _status(self, batch: Any) -> Status:
        id, counts = batch["id"], batch["request_counts"]
        done = counts["succeeded"] + counts["errored"]
        if batch["processing_status"] != "ended":
            return Status(id, "cancelling" if batch.get("cancel_initiated_at") else "running", done)
        # Not `results_url` itself, which names Anthropic's own host even behind a gateway.
        results = (f"{self.path}/{quote(id)}/results",) if batch.get("results_url") else ()
        if batch.get("cancel_initiated_at"):
            return Status(id, "cancelled", done, results)
        return Status(id, "expired" if counts["expired"] else "completed", done, results)
