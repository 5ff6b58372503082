"""Each fake, driven by its provider's SDK, which checks replies against the provider's types."""

import io

import pytest

from batch_servers import UNRUN, Anthropic, Gemini, OpenAI, lines, rows_of

TEXTS = {"good": "<q=7>", "bad": "refuse", "late": "skip"}


def mixed(server):
    answers = {"<q=7>": "7", "refuse": server.error(400, "No."), "skip": UNRUN}
    server.judge = lambda request: answers[request.prompt]
    return server


def chat(text):
    return {"model": "m", "max_tokens": 5, "messages": [{"role": "user", "content": text}]}


def test_openais_sdk_runs_lists_and_cancels_batches():
    import openai

    with mixed(OpenAI()) as server:
        sdk = openai.OpenAI(api_key="k", base_url=server.url, _strict_response_validation=True)
        content = lines(
            {"custom_id": id, "method": "POST", "url": server.chat, "body": chat(text)}
            for id, text in TEXTS.items()
        )
        file = sdk.files.create(file=("in.jsonl", content), purpose="batch")
        server.queue = 6
        first, second, third = (
            sdk.batches.create(
                input_file_id=file.id,
                endpoint=server.chat,
                completion_window="24h",
                metadata={"n": name},
            )
            for name in "abc"
        )

        assert sdk.batches.retrieve(first.id).status == "in_progress"
        ended = sdk.batches.retrieve(first.id)
        (good,) = rows_of(sdk.files.content(ended.output_file_id).content)
        others = {
            r["custom_id"]: r for r in rows_of(sdk.files.content(ended.error_file_id).content)
        }
        reply = openai.types.chat.ChatCompletion.model_validate(good["response"]["body"])
        assert (ended.status, reply.choices[0].message.content) == ("expired", "7")
        assert others["bad"]["response"]["status_code"] == 400
        assert others["late"]["error"]["code"] == "batch_expired"
        assert sdk.batches.cancel(second.id).status == "cancelled"
        assert sdk.batches.retrieve(third.id).errors.data[0].code == "token_limit_exceeded"
        assert [batch.metadata["n"] for batch in sdk.batches.list()] == ["c", "b", "a"]
        assert [each.filename for each in sdk.files.list(purpose="batch")] == ["in.jsonl"]
        assert sdk.files.delete(file.id).deleted
        with pytest.raises(openai.NotFoundError):
            sdk.files.delete(file.id)


def test_anthropics_sdk_runs_lists_and_cancels_batches():
    import anthropic

    with mixed(Anthropic()) as server:
        sdk = anthropic.Anthropic(
            api_key="k", base_url=server.root, max_retries=0, _strict_response_validation=True
        ).messages.batches
        requests = [{"custom_id": id, "params": chat(text)} for id, text in TEXTS.items()]
        made = [sdk.create(requests=requests).id for _ in range(3)]

        assert sdk.retrieve(made[0]).request_counts.processing == 3
        assert sdk.retrieve(made[0]).processing_status == "ended"
        results = {row.custom_id: row.result for row in sdk.results(made[0])}
        assert results["good"].message.content[0].text == "7"
        assert results["bad"].error.error.type == "invalid_request_error"
        assert results["late"].type == "expired"
        assert sdk.cancel(made[1]).request_counts.canceled == 2
        assert [batch.id for batch in sdk.list()] == made[::-1]
        server.queue = 2
        with pytest.raises(anthropic.RateLimitError):
            sdk.create(requests=requests)


def test_googles_sdk_runs_lists_and_cancels_batches():
    from google import genai

    with mixed(Gemini()) as server:
        sdk = genai.Client(
            api_key="k", http_options={"base_url": server.root, "api_version": "v1beta"}
        )
        content = lines(
            {"key": key, "request": {"contents": [{"parts": [{"text": TEXTS[key]}]}]}}
            for key in ("good", "bad")
        )
        config = {"name": "input-1", "mime_type": "application/jsonl"}
        file = sdk.files.upload(file=io.BytesIO(content), config=config)
        made = [
            sdk.batches.create(model="gemini-2.0-flash", src=file.name, config={"display_name": n})
            for n in "abc"
        ]

        assert sdk.batches.get(name=made[0].name).state == "JOB_STATE_RUNNING"
        ended = sdk.batches.get(name=made[0].name)
        rows = {row["key"]: row for row in rows_of(sdk.files.download(file=ended.dest.file_name))}
        reply = genai.types.GenerateContentResponse.model_validate(rows["good"]["response"])
        assert (ended.state, reply.text) == ("JOB_STATE_SUCCEEDED", "7")
        assert genai.types.JobError.model_validate(rows["bad"]["error"]).code == 3
        sdk.batches.cancel(name=made[1].name)
        assert sdk.batches.get(name=made[1].name).state == "JOB_STATE_CANCELLED"
        assert [batch.display_name for batch in sdk.batches.list()] == ["a", "b", "c"]
        sdk.files.delete(name=file.name)
        assert not server.uploads
