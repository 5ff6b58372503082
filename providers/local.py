"""The embedded model: `local/<hub id or folder>`, run in this process by mistral.rs."""

import asyncio
import logging
import os
from pathlib import Path
from typing import Any

import msgspec

from ..common.thinking import separate_thinking
from ..records import Call, CaseFailed, Failure, ParameterRefused, Reply, RunStopped
from .logprobs import TOP_LOGPROBS, token_of
from .wire import merge

MODEL_FILES = ["*.safetensors", "*.json", "*.jinja"]
TINY_BYTES = 2 * 10**9  # A billion parameters at 16 bits each.


def folder_of(model: str) -> Path | None:
    """The folder that the name stands for, or None if it is a hub id."""
    path = os.path.expanduser(model)
    return Path(path).resolve() if os.path.isdir(path) else None


class Local:
    def __init__(self, model: str) -> None:
        self.model = model
        self._runner: Any = None
        self._served_by = model  # mistral.rs reports a path, which would put it in the results.

    async def prepare(self) -> None:
        """Download and load the model. No attempt's deadline covers this."""
        try:
            self._runner = await asyncio.to_thread(self._load)
        except ImportError as error:
            problem = f"local/{self.model} needs the extra `local`: {_first_line(error)}"
            raise RunStopped(
                "model", f"{problem} In a clone, run: pip install '.[local]'"
            ) from None

    def _load(self) -> Any:
        # mistral.rs logs to standard output, at the level that this variable has on import.
        level, os.environ["RUST_LOG"] = os.environ.get("RUST_LOG"), "off"
        try:
            from mistralrs import Runner, Which
        finally:
            del os.environ["RUST_LOG"]
            os.environ.update({} if level is None else {"RUST_LOG": level})

        folder = folder_of(self.model)
        if folder is None:
            folder = self._download()
            self._served_by = f"{self.model}@{folder.name}"  # A snapshot is named for its commit.
        plain: Any = Which.Plain(model_id=str(folder))
        try:
            runner = Runner(which=plain)
        except ValueError as error:
            problem = f"Cannot load local/{self.model}: {_first_line(error)}"
            raise RunStopped("model", f"{problem} It takes a chat model in safetensors.") from None
        size = sum(file.stat().st_size for file in folder.glob("*.safetensors"))
        if size < TINY_BYTES:
            logging.getLogger("judgeline").warning(
                f"local/{self.model} is tiny ({size / 1e6:.0f} MB). "
                "It shows how a run works, and is no judge to rely on."
            )
        return runner

    def _download(self) -> Path:
        """mistral.rs can download too, but its client ignores the CA variables."""
        from huggingface_hub import snapshot_download

        try:
            return Path(
                snapshot_download(self.model, allow_patterns=MODEL_FILES, ignore_patterns="*/*")
            )
        except Exception as error:  # The hub's errors, its HTTP client's and the disk's.
            problem = f"{self.model} is no folder, and cannot be downloaded: {_first_line(error)}"
            fix = "Check the name and the network, and set HF_TOKEN for a gated model."
            raise RunStopped("model", f"{problem} {fix}") from None

    async def complete(self, call: Call) -> Reply:
        """Reads token by token, because dropping the stream is what stops a cancelled call."""
        if any(message.parts for message in call.messages):
            fix = "Serve a vision model with vLLM, llama.cpp or Ollama, or use a hosted one."
            raise CaseFailed("image", f"local/{self.model} reads text only, and no images. {fix}")
        if self._runner is None:
            await self.prepare()
        request = self._request(call)
        reply, tokens = Reply("", served_by=self._served_by), []
        try:
            stream = await asyncio.to_thread(self._runner.send_chat_completion_request, request)
            while chunk := await asyncio.to_thread(next, stream, None):
                choice = chunk.choices[0]
                reply.text += choice.delta.content or ""
                reply.thinking += choice.delta.reasoning_content or ""
                if chosen := choice.logprobs:
                    others = ((other.bytes or "", other.logprob) for other in chosen.top_logprobs)
                    tokens.append(token_of(chosen.token, chosen.logprob, others))
                if choice.finish_reason == "length":
                    reply.finish = "length"
                if usage := chunk.usage:
                    reply.input_tokens = usage.prompt_tokens
                    reply.output_tokens = usage.completion_tokens
        except ValueError as error:
            raise self._failure(error) from None
        reply.logprobs = tuple(tokens)
        return separate_thinking(reply, call)

    def _request(self, call: Call) -> Any:
        from mistralrs import ChatCompletionRequest

        params = call.params
        fields: dict[str, Any] = {
            "messages": msgspec.to_builtins(list(call.messages)),
            "max_tokens": call.cap,
            "temperature": params.temperature,
            "top_p": params.top_p,
            "reasoning_effort": params.effort,
            # A grammar may end on this token, which a chat model does not stop at by itself.
            "stop_seqs": ["<|endoftext|>"],
        }
        if params.logprobs:
            fields |= {"logprobs": True, "top_logprobs": TOP_LOGPROBS}
        if params.schema:
            schema = msgspec.json.encode(params.schema).decode()
            fields |= {"grammar": schema, "grammar_type": "json_schema"}
        elif call.pattern:
            fields |= {"grammar": call.pattern, "grammar_type": "regex"}
        fields = merge(fields, params.extra or {})
        try:
            return ChatCompletionRequest(model="default", stream=True, **fields)
        except (TypeError, ValueError) as error:
            said = f"local/{self.model}: {_first_line(error)}"
            if "reasoning effort" in said:
                raise ParameterRefused("effort", said) from None
            raise RunStopped("parameter", f"{said} Check the extra body fields.") from None

    def _failure(self, error: ValueError) -> Failure:
        if "sequence length is greater" in str(error):
            limit = self._runner.max_sequence_length()
            return CaseFailed("context_length", f"local/{self.model} reads {limit} tokens at most.")
        return CaseFailed("rejected", f"local/{self.model}: {_first_line(error)}")


def _first_line(error: Exception) -> str:
    """Rust's errors go on with a backtrace, and the hub's with a page of advice."""
    return str(error).strip().partition("\n")[0].rstrip(".:") + "."
