"""Gemini's batches: an uploaded file in, a long-running operation, and a file out."""

import os
from collections.abc import Container
from typing import IO, Any
from urllib.parse import quote

from ...records import TryAgain
from ..wire import Body
from .base import BatchApi, Item, Status, chunks

STATES = {
    "SUCCEEDED": "completed",
    "FAILED": "failed",
    "CANCELLED": "cancelled",
    "EXPIRED": "expired",
}
# An error inside a batch carries a google.rpc.Code, where a direct call has an HTTP status.
STATUSES = {3: 400, 4: 504, 5: 404, 7: 403, 8: 429, 9: 400, 11: 400, 12: 501, 14: 503, 16: 401}


def _http_status(error: Any) -> int:
    code = int(error.get("code") or 0)
    return code if code >= 400 else STATUSES.get(code, 500)


class GeminiBatches(BatchApi):
    path = ""  # Its ids start with "batches/".
    most_calls = 200_000  # Google sets no limit. This one bounds our memory.
    most_bytes = 2_000_000_000

    def line(self, id: str, body: Body) -> Body:
        return {"key": id, "request": body}

    async def upload(self, name: str, lines: IO[bytes]) -> str:
        size = str(lines.seek(0, os.SEEK_END))
        root, _, version = self.remote.address.base.rpartition("/")
        started = await self._send(
            "POST",
            f"{root}/upload/{version}/files",
            json={"file": {"name": f"files/{name}", "mimeType": "application/jsonl"}},
            headers={
                "x-goog-upload-protocol": "resumable",
                "x-goog-upload-command": "start",
                "x-goog-upload-header-content-length": size,
                "x-goog-upload-header-content-type": "application/jsonl",
            },
        )
        if "x-goog-upload-url" not in started:
            raise self.remote.named(TryAgain("server", "The reply names no place for the upload."))
        return await self._fetch(
            "POST",
            started["x-goog-upload-url"],
            lambda reply: str(reply["file"]["name"]),
            content=chunks(lines),
            headers={
                "x-goog-upload-command": "upload, finalize",
                "x-goog-upload-offset": "0",
                "content-length": size,
            },
        )

    async def create(self, name: str, file: str, lines: IO[bytes]) -> Status:
        path = self.remote.path.replace(":generateContent", ":batchGenerateContent")
        batch = {"displayName": name, "inputConfig": {"fileName": file}}
        return await self._fetch("POST", path, self._status, json={"batch": batch})

    async def find(
        self, name: str, calls: int, since: float, others: Container[str]
    ) -> Status | None:
        def read(page: Any) -> tuple[list[str], str | None]:
            batches = page.get("operations") or ()
            named = [
                each["name"] for each in batches if each["metadata"].get("displayName") == name
            ]
            return named, page.get("nextPageToken")

        async for id in self._listing("/batches", read, "pageToken", pageSize=100):
            return await self.status(id)
        return None

    async def cancel(self, id: str) -> None:
        await self._send("POST", f"/{quote(id)}:cancel", json={})

    async def delete(self, name: str, file: str | None) -> None:
        await self._send("DELETE", f"/{quote(file or f'files/{name}')}")

    def _status(self, operation: Any) -> Status:
        batch = operation["metadata"]
        state = STATES.get(batch.get("state", "").rpartition("_")[2], "running")
        counts = batch.get("batchStats") or {}
        file = (batch.get("output") or operation.get("response") or {}).get("responsesFile")
        error = operation.get("error") if state == "failed" else None
        return Status(
            operation["name"],
            state,  # type: ignore[arg-type]
            int(counts.get("successfulRequestCount", 0)) + int(counts.get("failedRequestCount", 0)),
            (f"/{quote(file)}:download?alt=media",) if file else (),
            self._batch_failure(_http_status(error), error) if error else None,
        )

    def _item(self, row: Any) -> Item | None:
        if error := row.get("error"):
            return Item(row["key"], _http_status(error), {"error": error})
        return Item(row["key"], 200, row["response"])
