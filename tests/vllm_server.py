"""vLLM's /classify and /pooling on loopback, after its source in versions 0.10.0 to 0.36.0."""

import math
import re

from fakes import FakeProvider, Response, by_marks

LONGEST = 2000  # Tokens, of which each word is one.


def by_reward_marks(request):
    """`<r=-2.5>` in the last message is its score, and so is a chat judge's mark, `<q=7>`."""
    mark = re.search(r"<[rq]=([^>]+)>", str(request.body["messages"][-1]["content"]))
    return float(mark[1]) if mark else 0.0


class Vllm(FakeProvider):
    """Serves the models whose names start with "rm". Any other chat call is judged by marks.

    A `task` of "token_classify" has a score for each token, and "generate" has none at all.
    """

    def __init__(self, version=(0, 36, 0), task="classify", labels=1, score=by_reward_marks):
        super().__init__(self._answer)
        self.version, self.task, self.labels, self.score = version, task, labels, score
        self.hidden_routes = ()  # As behind a gateway.
        self.longest = LONGEST

    @property
    def scored(self):
        return [request for request in self.requests if "chat" not in request.path]

    def _error(self, status, message, sent_as=None):
        error = {"message": message, "type": "BadRequestError", "param": None, "code": status}
        body = {"error": error} if self.version > (0, 10, 0) else {"object": "error", **error}
        return Response(sent_as or status, body)

    def _without_route(self, path, body):
        if path not in ("/classify", "/pooling") or path in self.hidden_routes:
            return Response(404, {"detail": "Not Found"})
        if path == "/classify" and self.version <= (0, 11, 0):
            missing = {"type": "missing", "loc": ("body", "input"), "msg": "Field required"}
            return self._error(400, str([missing | {"input": body}]))
        if self.task == "generate" or (path == "/classify" and self.task != "classify"):
            if self.version > (0, 15, 0):
                return Response(404, {"detail": "Not Found"})
            name = "Classification" if path == "/classify" else "Pooling"
            return self._error(400, f"The model does not support {name} API", sent_as=200)
        return None

    def _answer(self, request):
        path, body = request.path, request.body
        if path == "/v1/chat/completions":
            return by_marks(request)
        if refusal := self._without_route(path, body):
            return refusal
        if "normalize" in body:
            return self._error(400, "Parameter `normalize` was removed.")
        if not body["model"].startswith("rm"):
            return self._error(404, f"The model `{body['model']}` does not exist.")
        tokens = len(request.prompt.split()) + 2
        if tokens > self.longest:
            return self._error(
                400,
                f"This model's maximum context length is {LONGEST} tokens. However, your prompt "
                f"contains {tokens} input tokens. Please reduce the length of the input prompt.",
            )
        score = self.score(request)
        if self.version <= (0, 11, 0) or body.get("use_activation") is not False:
            score = round(1 / (1 + math.exp(-score)), 7)
        if path == "/classify" and not math.isfinite(score):
            return self._error(500, "Out of range float values are not JSON compliant: nan")
        row = [score if math.isfinite(score) else None] * self.labels
        if path == "/classify":
            item = {"label": "LABEL_0", "probs": row, "num_classes": self.labels}
        else:
            earlier = [[0.25] * self.labels] * (tokens - 1)
            item = {
                "object": "pooling",
                "data": row if self.task == "classify" else [*earlier, row],
            }
        usage = {"prompt_tokens": tokens, "total_tokens": tokens, "completion_tokens": 0}
        reply = {"object": "list", "model": body["model"], "data": [{"index": 0, **item}]}
        return Response(200, reply | {"usage": usage})
