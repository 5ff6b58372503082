"""The three batch APIs on loopback. test_servers.py drives each with its provider's own SDK."""

import json
import random
import re
import threading
import time
from dataclasses import dataclass, field
from datetime import UTC, datetime
from urllib.parse import parse_qsl, urlsplit

from fakes import FakeProvider, Request, Response, by_marks, completion

UNRUN, OMITTED = object(), object()
PAGE = 2


@dataclass
class Job:
    """`state` is running, completed, expired, cancelled or failed."""

    id: str
    name: str | None
    requests: dict
    file: str | None = None
    state: str = "running"
    polls: int = 0
    created: float = field(default_factory=time.time)
    outcomes: list = field(default_factory=list)


def lines(rows):
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows).encode()


def rows_of(content):
    return [json.loads(line) for line in content.split(b"\n") if line]


class Batches(FakeProvider):
    """A batch ends at its second poll, unless `held`. Results are shuffled, and pages are short.

    `judge(request)` gives a call's text, a `Response`, `UNRUN` or `OMITTED`. `around(request,
    serve)` stands before every HTTP request. `queue` caps the calls in running batches.
    """

    def __init__(self):
        super().__init__(lambda request: self.around(request, self.serve))
        self.around = lambda request, serve: serve(request)
        self.judge, self.held, self.queue = by_marks, False, float("inf")
        self.jobs, self.uploads, self.outputs = {}, {}, {}
        self.billed, self.direct, self.refused = [], [], 0
        self._serving = threading.Lock()

    @property
    def sizes(self):
        return [len(job.requests) for job in self.jobs.values() if job.state != "failed"]

    def serve(self, request):
        url = urlsplit(request.path)
        if url.path == self.chat:
            self.direct.append(request)
            return self.judge(request)
        request.query = dict(parse_qsl(url.query))
        for pattern, handle in self.routes():
            if match := re.fullmatch(pattern, f"{request.method} {url.path}"):
                with self._serving:
                    try:
                        answer = handle(request, *match.groups())
                    except KeyError:
                        break
                return answer if isinstance(answer, Response) else Response(200, answer)
        return self.error(404, "Not found.")

    def creates(self, request):
        return request.method == "POST" and request.path.endswith(("batches", "GenerateContent"))

    def full(self, count):
        running = sum(len(job.requests) for job in self.jobs.values() if job.state == "running")
        self.refused += (full := running + count > self.queue)
        return full

    def add(self, name, bodies, file=None):
        requests = {
            id: Request("POST", self.chat, {}, json.dumps(body).encode(), 0) for id, body in bodies
        }
        assert len(requests) == len(bodies)
        job = Job(f"batch_{len(self.jobs)}", name, requests, file)
        self.jobs[job.id] = job
        return job

    def end(self, job, state="completed", only=None):
        for number, (id, request) in enumerate(job.requests.items()):
            outcome = self.judge(request) if only is None or number < only else UNRUN
            if isinstance(outcome, str):
                outcome = Response(200, completion(request, outcome))
            if isinstance(outcome, Response) and outcome.status == 200:
                self.billed.append(request)
            if outcome is not OMITTED:
                job.outcomes.append((id, outcome))
        random.Random(0).shuffle(job.outcomes)
        unrun = any(outcome is UNRUN for _, outcome in job.outcomes)
        job.state = "expired" if unrun and state == "completed" else state

    def poll(self, request, id):
        job = self.jobs[id]
        job.polls += 1
        if job.state == "running" and job.polls > 1 and not self.held:
            self.end(job)
        return self.show(job)

    def cancel(self, request, id):
        """A third of the calls were done by then."""
        self.end(job := self.jobs[id], "cancelled", len(job.requests) // 3)
        return self.show(job)

    def page(self, rows, after):
        rows = rows[::-1]
        rows = rows[[row["id"] for row in rows].index(after) + 1 :] if after else rows
        ids = [row["id"] for row in rows[:PAGE]] or [None]
        more = len(rows) > PAGE
        return {"data": rows[:PAGE], "has_more": more, "first_id": ids[0], "last_id": ids[-1]}

    def listed(self):
        """Time passes for a batch that is only listed, as for one that is polled."""
        for id in self.jobs:
            self.poll(None, id)
        return [self.show(job) for job in self.jobs.values()]


class OpenAI(Batches):
    model, chat = "openai/gpt-4.1-mini", "/v1/chat/completions"

    def routes(self):
        return [
            ("POST /v1/files", self.upload),
            ("GET /v1/files", self.files),
            ("GET /v1/files/(.+)/content", lambda _, id: self.outputs[id]),
            ("DELETE /v1/files/(.+)", self.delete),
            ("POST /v1/batches", self.create),
            ("GET /v1/batches", lambda r: self.page(self.listed(), r.query.get("after"))),
            ("GET /v1/batches/(.+)", self.poll),
            ("POST /v1/batches/(.+)/cancel", self.cancel),
        ]

    def error(self, status, message, code=None):
        return Response(status, {"error": {"message": message, "param": None, "code": code}})

    def upload(self, request):
        boundary = request.headers["content-type"].partition("boundary=")[2].encode()
        parts = [part.partition(b"\r\n\r\n") for part in request.raw.split(b"--" + boundary)[1:-1]]
        fields = {re.search(rb' name="(\w+)"', head)[1]: body[:-2] for head, _, body in parts}
        assert fields[b"purpose"] == b"batch"
        file = {
            "id": f"file-{request.number}", "object": "file", "bytes": len(fields[b"file"]),
            "filename": re.search(rb'filename="(.+?)"', request.raw)[1].decode(),
            "created_at": int(time.time()), "purpose": "batch", "status": "processed",
        }  # fmt: skip
        self.uploads[file["id"]] = file, fields[b"file"]
        return file

    def files(self, request):
        return self.page([file for file, _ in self.uploads.values()], request.query.get("after"))

    def delete(self, request, id):
        del self.uploads[id]
        return {"id": id, "object": "file", "deleted": True}

    def create(self, request):
        body = request.body
        assert (body["endpoint"], body["completion_window"]) == (self.chat, "24h")
        rows = rows_of(self.uploads[body["input_file_id"]][1])
        assert all((row["method"], row["url"]) == ("POST", self.chat) for row in rows)
        full = self.full(len(rows))
        bodies = [(row["custom_id"], row["body"]) for row in rows]
        job = self.add(body.get("metadata"), bodies, body["input_file_id"])
        shown = self.show(job)
        if full:
            job.state = "failed"
        return shown

    def show(self, job):
        running = "in_progress" if job.polls else "validating"
        shown = {
            "id": job.id, "object": "batch", "endpoint": self.chat, "completion_window": "24h",
            "input_file_id": job.file, "created_at": int(job.created), "metadata": job.name,
            "status": running if job.state == "running" else job.state,
        }  # fmt: skip
        files = {"output": [], "error": []}
        for id, outcome in job.outcomes:
            row = {"id": "batch_req_0", "custom_id": id, "response": None, "error": None}
            if outcome is UNRUN:
                row["error"] = {"code": f"batch_{job.state}", "message": "It was not run."}
            else:
                row["response"] = {"status_code": outcome.status, "body": outcome.body}
            files["output" if row["response"] and outcome.status == 200 else "error"].append(row)
        for kind, rows in files.items():
            shown[f"{kind}_file_id"] = f"file-{kind}-{job.id}" if rows else None
            self.outputs[f"file-{kind}-{job.id}"] = lines(rows)
        counts = {"completed": len(files["output"]), "failed": len(files["error"])}
        shown["request_counts"] = {"total": len(job.requests), **counts}
        if job.state == "failed":
            error = {"code": "token_limit_exceeded", "message": "Enqueued token limit reached."}
            shown["errors"] = {"object": "list", "data": [error]}
        return shown


class Anthropic(Batches):
    model, chat = "anthropic/claude-haiku-4-5", "/v1/messages"

    def routes(self):
        path = "/v1/messages/batches"
        return [
            (f"POST {path}", self.create),
            (f"GET {path}", lambda r: self.page(self.listed(), r.query.get("after_id"))),
            (f"GET {path}/(.+)/results", lambda _, id: lines(self.results(self.jobs[id]))),
            (f"GET {path}/(.+)", self.poll),
            (f"POST {path}/(.+)/cancel", self.cancel),
        ]

    def error(self, status, message, code=None):
        kinds = {400: "invalid_request", 401: "authentication", 404: "not_found", 429: "rate_limit"}
        error = {"type": f"{kinds.get(status, 'api')}_error", "message": message}
        return Response(status, {"type": "error", "error": error})

    def create(self, request):
        assert request.headers["anthropic-version"]
        bodies = [(row["custom_id"], row["params"]) for row in request.body["requests"]]
        assert all(re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", id) for id, _ in bodies)
        if self.full(len(bodies)):
            return self.error(429, "Too many requests are in the processing queue.")
        return self.show(self.add(None, bodies))

    def results(self, job):
        for id, outcome in job.outcomes:
            if outcome is UNRUN:
                result = {"type": "canceled" if job.state == "cancelled" else "expired"}
            elif outcome.status == 200:
                result = {"type": "succeeded", "message": outcome.body}
            else:
                result = {"type": "errored", "error": outcome.body}
            yield {"custom_id": id, "result": result}

    def show(self, job):
        ended, made = job.state != "running", datetime.fromtimestamp(job.created, UTC).isoformat()
        kinds = [row["result"]["type"] for row in self.results(job)]
        counts = {k: kinds.count(k) for k in ("succeeded", "errored", "canceled", "expired")}
        return {
            "id": job.id, "type": "message_batch", "created_at": made, "expires_at": made,
            "processing_status": "ended" if ended else "in_progress",
            "cancel_initiated_at": made if job.state == "cancelled" else None,
            "request_counts": {"processing": len(job.requests) - len(kinds), **counts},
            "results_url": f"{self.url}/messages/batches/{job.id}/results" if ended else None,
        }  # fmt: skip


class Gemini(Batches):
    model, chat = "gemini/gemini-2.0-flash", "/v1beta/models/gemini-2.0-flash:generateContent"

    def __init__(self):
        super().__init__()
        self.url = f"{self.root}/v1beta"
        self.downloads = self.root

    def routes(self):
        return [
            ("POST /upload/v1beta/files", self.upload),
            ("DELETE /v1beta/(files/.+)", lambda _, name: self.uploads.pop(name) and {}),
            ("GET /v1beta/files/(.+):download", self.redirect),
            ("GET /download/(.+)", lambda _, id: lines(self.results(self.jobs[id]))),
            ("POST /v1beta/models/gemini-2.0-flash:batchGenerateContent", self.create),
            ("GET /v1beta/batches", self.operations),
            ("GET /v1beta/batches/(.+)", self.poll),
            ("POST /v1beta/batches/(.+):cancel", lambda r, id: self.cancel(r, id) and {}),
        ]

    def error(self, status, message, code=None):
        return Response(status, {"error": {"code": status, "message": message}})

    def upload(self, request):
        command = request.headers["x-goog-upload-command"]
        if command == "start":
            assert request.headers["x-goog-upload-protocol"] == "resumable"
            place = f"{self.root}/upload/v1beta/files?upload_id={request.body['file']['name']}"
            return Response(200, b"", {"x-goog-upload-url": place})
        assert (command, request.headers["x-goog-upload-offset"]) == ("upload, finalize", "0")
        name = request.query["upload_id"]
        assert re.fullmatch(r"files/[a-z0-9-]{1,40}", name)
        self.uploads[name] = request.raw
        return Response(200, {"file": {"name": name}}, {"x-goog-upload-status": "final"})

    def redirect(self, request, name):
        assert request.query["alt"] == "media"
        return Response(302, b"", {"location": f"{self.downloads}/download/batch_{name[3:]}"})

    def create(self, request):
        batch = request.body["batch"]
        rows = rows_of(self.uploads[batch["inputConfig"]["fileName"]])
        if self.full(len(rows)):
            return self.error(429, "Resource has been exhausted.")
        bodies = [(row["key"], row["request"]) for row in rows]
        return self.show(self.add(batch.get("displayName"), bodies))

    def operations(self, request):
        start = int(request.query.get("pageToken", 0))
        more = {"nextPageToken": str(start + PAGE)} if start + PAGE < len(self.jobs) else {}
        return {"operations": self.listed()[start : start + PAGE], **more} if self.jobs else {}

    def results(self, job):
        for key, outcome in job.outcomes:
            if outcome is not UNRUN and outcome.status == 200:
                yield {"key": key, "response": outcome.body}
            elif outcome is not UNRUN:
                code = {400: 3, 404: 5, 429: 8}.get(outcome.status, 13)
                yield {"key": key, "error": outcome.body["error"] | {"code": code}}

    def show(self, job):
        state = "SUCCEEDED" if job.state == "completed" else job.state.upper()
        batch = {"displayName": job.name, "state": f"BATCH_STATE_{state}"}
        if job.state == "completed":
            batch["output"] = {"responsesFile": f"files/out{job.id[6:]}"}
            batch["batchStats"] = {"successfulRequestCount": str(len(job.outcomes))}
        return {"name": f"batches/{job.id}", "metadata": batch, "done": job.state != "running"}
