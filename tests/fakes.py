"""A provider on loopback that speaks the OpenAI, Anthropic and Gemini chat protocols."""

import contextlib
import json
import re
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

HANG, RESET, TRICKLE = object(), object(), object()


@dataclass
class Request:
    method: str
    path: str
    headers: dict
    raw: bytes
    number: int
    at: float = field(default_factory=time.monotonic)

    @property
    def body(self):
        return json.loads(self.raw)

    @property
    def prompt(self):
        """All the text that the model is shown."""
        return "\n".join(_texts(self.body))

    @property
    def model(self):
        """The model that is asked for. Google's routes name it in the path."""
        in_path = re.search(r"/models/([^/:]+):", self.path)
        return in_path[1] if in_path else self.body.get("model")

    @property
    def protocol(self):
        if "generateContent" in self.path:
            return "gemini"
        ends = {"/messages": "anthropic", "/responses": "responses", "/api/chat": "ollama"}
        return next((name for end, name in ends.items() if self.path.endswith(end)), "openai")


@dataclass
class Response:
    status: int
    body: object = None
    headers: dict = field(default_factory=dict)


def _texts(value):
    if isinstance(value, str):
        yield value
    elif isinstance(value, list):
        for item in value:
            yield from _texts(item)
    elif isinstance(value, dict):
        for name in ("system", "systemInstruction", "messages", "contents", "content", "parts"):
            yield from _texts(value.get(name))
        yield from _texts(value.get("input") or value.get("text"))


def by_marks(request):
    """Judge by marks: `<q=7>` in a text gives it quality 7. A draw goes to the first shown."""
    marks = [int(mark) for mark in re.findall(r"<q=(\d+)>", request.prompt)]
    if len(marks) > 1:
        return f"Therefore, Output ({'a' if marks[0] >= marks[1] else 'b'}) is better."
    return str(marks[0]) if marks else "Is it what was asked for?"


def pair(index, first=7, second=3, **fields):
    """A case as a dict, whose better output `by_marks` can tell."""
    return {
        "id": index,
        "input": f"Task {index}.",
        "output_1": f"<q={first}> One answer to task {index}.",
        "output_2": f"<q={second}> Another answer to task {index}.",
        **fields,
    }


def completion(request, text, cut=False):
    """The body of a reply that says `text`, in the request's protocol."""
    read, written = len(request.prompt) // 4 + 1, len(text or "") // 4 + 1
    model = request.model
    if request.protocol == "anthropic":
        return {
            "id": "msg_0", "type": "message", "role": "assistant", "model": model,
            "content": [{"type": "text", "text": text}],
            "stop_reason": "max_tokens" if cut else "end_turn",
            "usage": {"input_tokens": read, "output_tokens": written},
        }  # fmt: skip
    if request.protocol == "gemini":
        content = {"role": "model", "parts": [{"text": text}]}
        return {
            "modelVersion": model,
            "candidates": [{"content": content, "finishReason": "MAX_TOKENS" if cut else "STOP"}],
            "usageMetadata": {"promptTokenCount": read, "candidatesTokenCount": written},
        }
    if request.protocol == "responses":
        return {
            "model": model,
            "status": "incomplete" if cut else "completed",
            "incomplete_details": {"reason": "max_output_tokens"} if cut else None,
            "output": [{"type": "message", "content": [{"type": "output_text", "text": text}]}],
            "usage": {"input_tokens": read, "output_tokens": written},
        }
    message = {"role": "assistant", "content": text}
    if request.protocol == "ollama":
        return {
            "model": model, "message": message, "done_reason": "length" if cut else "stop",
            "prompt_eval_count": read, "eval_count": written,
        }  # fmt: skip
    return {
        "id": "c0", "object": "chat.completion", "created": 0, "model": model,
        "choices": [{"index": 0, "message": message, "finish_reason": "length" if cut else "stop"}],
        "usage": {
            "prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written,
        },
    }  # fmt: skip


def error(status, message="It went wrong.", code=None, param=None, headers=None):
    """An error in OpenAI's shape."""
    body = {"error": {"message": message, "type": code, "param": param, "code": code}}
    return Response(status, body, headers or {})


class FakeProvider(ThreadingHTTPServer):
    """Answers each request, on its own thread, with `self.answer(request)`.

    An answer is the reply's text, a `Response`, `HANG`, `RESET` or `TRICKLE`.
    """

    request_queue_size = 2048
    block_on_close = False

    def __init__(self, answer=by_marks):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.answer, self.requests = answer, []
        self.lock, self.closed = threading.Lock(), threading.Event()
        self.root = f"http://127.0.0.1:{self.server_port}"
        self.url = f"{self.root}/v1"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    @property
    def prompts(self):
        return [request.prompt for request in self.requests]

    def __exit__(self, *exception):
        self.closed.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with contextlib.suppress(ConnectionError):
            super().handle()

    def do_POST(self):
        server, length = self.server, int(self.headers.get("content-length", 0))
        raw = self.rfile.read(length)
        if len(raw) < length:
            raise ConnectionError
        headers = {name.lower(): value for name, value in self.headers.items()}
        with server.lock:
            request = Request(self.command, self.path, headers, raw, len(server.requests))
            server.requests.append(request)
        answer = server.answer(request)
        if answer is HANG:
            server.closed.wait()
        if answer is TRICKLE:
            self.wfile.write(b"HTTP/1.1 200 OK\r\ncontent-length: 100000\r\n\r\n")
            while not server.closed.wait(0.2):
                self.wfile.write(b" ")
        if answer in (HANG, RESET, TRICKLE):
            raise ConnectionError
        if isinstance(answer, str):
            answer = Response(200, completion(request, answer))
        body = answer.body if isinstance(answer.body, bytes) else json.dumps(answer.body).encode()
        self.send_response(answer.status)
        for name, value in ({"content-type": "application/json"} | answer.headers).items():
            self.send_header(name, str(value))
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_DELETE = do_PUT = do_POST

    def log_message(self, *arguments):
        pass
