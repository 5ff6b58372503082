"""OpenAI's batches: an uploaded file in, and one file each of replies and errors out."""

from collections.abc import AsyncIterator, Container
from typing import IO, Any
from urllib.parse import quote

from ..responses import Responses
from ..wire import Body
from .base import CLOCK_SKEW, BatchApi, Item, Status

STATES = {"in_progress": "running", "finalizing": "running"}


class OpenAIBatches(BatchApi):
    path = "/batches"
    most_calls = 50_000
    most_bytes = 200_000_000

    @property
    def _endpoint(self) -> str:
        responses = isinstance(self.remote.wire, Responses)
        return "/v1/responses" if responses else "/v1/chat/completions"

    def line(self, id: str, body: Body) -> Body:
        return {"custom_id": id, "method": "POST", "url": self._endpoint, "body": body}

    async def upload(self, name: str, lines: IO[bytes]) -> str:
        files = {"file": (f"{name}.jsonl", lines, "application/jsonl")}
        return await self._fetch(
            "POST", "/files", lambda file: str(file["id"]), data={"purpose": "batch"}, files=files
        )

    async def create(self, name: str, file: str, lines: IO[bytes]) -> Status:
        batch = {
            "input_file_id": file,
            "endpoint": self._endpoint,
            "completion_window": "24h",
            "metadata": {"judgeline": name},
        }
        return await self._fetch("POST", self.path, self._status, json=batch)

    async def find(
        self, name: str, calls: int, since: float, others: Container[str]
    ) -> Status | None:
        async for batch in self._made_since(self.path, since):
            if (batch.get("metadata") or {}).get("judgeline") == name:
                return await self.status(batch["id"])
        return None

    async def delete(self, name: str, file: str | None) -> None:
        if file is None:
            async for listed in self._made_since("/files", 0, purpose="batch"):
                if listed.get("filename") == f"{name}.jsonl":
                    return await self.delete(name, listed["id"])
        else:
            await self._send("DELETE", f"/files/{quote(file)}")

    def _made_since(self, path: str, since: float, **params: str) -> AsyncIterator[Body]:
        """The batches or files that were made since then, newest first."""

        def read(page: Any) -> tuple[list[Body], str | None]:
            recent = [row for row in page["data"] if row["created_at"] > since - CLOCK_SKEW]
            return recent, recent[-1]["id"] if recent and page.get("has_more") else None

        return self._listing(path, read, "after", **params, limit=100)

    def _status(self, batch: Any) -> Status:
        state, counts = batch["status"], batch.get("request_counts") or {}
        files = filter(None, (batch.get("output_file_id"), batch.get("error_file_id")))
        error = None
        if state == "failed":
            first = ((batch.get("errors") or {}).get("data") or [{}])[0]
            full = first.get("code") in ("token_limit_exceeded", "request_limit_exceeded")
            error = self._batch_failure(429 if full else 400, first)
        return Status(
            batch["id"],
            STATES.get(state, state),  # type: ignore[arg-type]
            (counts.get("completed") or 0) + (counts.get("failed") or 0),
            tuple(f"/files/{quote(file)}/content" for file in files),
            error,
        )

    def _item(self, row: Any) -> Item | None:
        if response := row.get("response"):
            # The run that sent the batch may have switched to the Responses API.
            if "output" in (response["body"] or ()) and not isinstance(self.remote.wire, Responses):
                self.remote.switch_protocol("responses")
            return Item(row["custom_id"], int(response["status_code"]), response["body"])
        if row["error"].get("code") in ("batch_expired", "batch_cancelled"):
            return None
        return Item(row["custom_id"], 500, {"error": row["error"]})
