"""One exchange with a tool gives the same case, whichever format it was logged in."""

import json

import msgspec
import pytest
from msgspec.structs import replace

from judgeline.records import Message, ToolCall, ToolResult

ASK, SAY, DONE, ARGUMENTS = "Refund me.", "On it.", "Refunded.", {"amount": 9000}
WRITTEN, RESULT = '{"amount":9000}', '{"ok":true}'
FUNCTION = {"name": "refund", "arguments": WRITTEN}
USER, LAST = {"role": "user", "content": ASK}, {"role": "assistant", "content": DONE}
FORMATS = {
    "chat": [
        USER,
        {"role": "assistant", "content": SAY,
         "tool_calls": [{"id": "c", "type": "function", "function": FUNCTION}]},
        {"role": "tool", "tool_call_id": "c", "content": RESULT},
        LAST,
    ],
    "older chat": [
        USER,
        {"role": "assistant", "content": SAY, "function_call": FUNCTION},
        {"role": "function", "name": "refund", "content": RESULT},
        LAST,
    ],
    "responses": [
        {"role": "user", "content": [{"type": "input_text", "text": ASK}]},
        {"type": "reasoning", "id": "r", "summary": []},
        {"type": "message", "role": "assistant", "content": SAY},
        {"type": "function_call", "id": "f", "call_id": "c", **FUNCTION},
        {"type": "function_call_output", "call_id": "c", "output": RESULT},
        LAST,
    ],
    "anthropic": [
        USER,
        {"role": "assistant", "content": [
            {"type": "text", "text": SAY},
            {"type": "tool_use", "id": "c", "name": "refund", "input": ARGUMENTS}]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c",
                                      "content": [{"type": "text", "text": RESULT}]}]},
        LAST,
    ],
    "gemini": [
        {"role": "user", "parts": [{"text": ASK}]},
        {"role": "model", "parts": [
            {"text": SAY}, {"functionCall": {"name": "refund", "args": ARGUMENTS}}]},
        {"role": "user", "parts": [
            {"function_response": {"name": "refund", "response": {"ok": True}}, "text": None}]},
        {"role": "model", "parts": [{"text": DONE}]},
    ],
    "inspect": [
        USER,
        {"role": "assistant", "content": [{"type": "text", "text": SAY}], "tool_calls": [
            {"id": "c", "function": "refund", "arguments": ARGUMENTS, "type": "function"}]},
        {"role": "tool", "tool_call_id": "c", "function": "refund", "content": RESULT},
        LAST,
    ],
}  # fmt: skip


@pytest.mark.parametrize("name", FORMATS)
def test_calls_and_results_are_part_of_the_last_turn(read, name):
    (case,) = read([{"messages": FORMATS[name]}])
    anonymous = [
        replace(message, parts=tuple(replace(part, id="") for part in message.parts))
        for message in case.outputs[0]
    ]
    assert case.input == ASK
    assert anonymous == [
        Message("assistant", SAY, (ToolCall("refund", WRITTEN),)),
        Message("tool", "", (ToolResult(RESULT, "refund"),)),
        Message("assistant", DONE),
    ]


@pytest.mark.parametrize(
    "messages",
    [
        [
            {"from": "human", "value": ASK},
            {"from": "function_call", "value": json.dumps(FUNCTION | {"arguments": ARGUMENTS})},
            {"from": "observation", "value": RESULT},
            {"from": "gpt", "value": DONE},
        ],
        [
            {"type": "human", "content": ASK},
            {"type": "ai", "content": "", "tool_calls": [{"name": "refund", "args": ARGUMENTS}]},
            {"type": "tool", "content": RESULT},
            {"type": "ai", "content": DONE},
        ],
    ],
    ids=["sharegpt", "ragas"],
)
def test_formats_without_ids_keep_their_calls_too(read, messages):
    (case,) = read([{"conversations": messages}])
    assert [message.parts for message in case.outputs[0]] == [
        (ToolCall("refund", WRITTEN),), (ToolResult(RESULT),), (),
    ]  # fmt: skip


@pytest.mark.parametrize("content", ["", None, "Sure."])
def test_a_call_is_kept_whatever_text_stands_beside_it(read, content):
    def refund(amount):
        function = {"name": "refund", "arguments": amount}
        return {"role": "assistant", "content": content, "tool_calls": [{"function": function}]}

    (case,) = read([{"input": ASK, "chosen": refund("50"), "rejected": [refund("9000")]}])
    assert [output[0].parts[0].arguments for output in case.outputs] == ["50", "9000"]


def test_a_failed_call_and_text_after_a_result_are_kept(read):
    blocks = [
        {"type": "tool_result", "tool_use_id": "c", "content": "No.", "is_error": True},
        {"type": "text", "text": "Try again."},
    ]
    (case,) = read([{"messages": [*FORMATS["anthropic"][:2], USER | {"content": blocks}, LAST]}])
    assert case.input[2:] == (
        Message("tool", "", (ToolResult("No.", "refund", "c", failed=True),)),
        Message("user", "Try again."),
    )


def test_tools_that_the_provider_runs_are_calls_like_any(read):
    search = {"type": "web_search_call", "id": "w", "action": {"query": "x"}, "status": "completed"}
    remote = {"type": "mcp_call", "id": "m", "name": "look", "arguments": "{}", "output": "Seen."}
    (case,) = read([{"input": ASK, "output": {"object": "response", "output": [search, remote]}}])
    assert [part for message in case.outputs[0] for part in message.parts] == [
        ToolCall("web_search", '{"action":{"query":"x"}}', "w"),
        ToolCall("look", "{}", "m"),
        ToolResult("Seen.", "look", "m"),
    ]


@pytest.mark.parametrize(
    "output",
    [
        {"choices": [{"message": LAST}]},
        {"candidates": [{"content": {"role": "model", "parts": [{"text": DONE}]}}]},
        [{"type": "text", "text": DONE}],
        {"from": "gpt", "value": DONE},
        [{"role": "agent", "content": [{"type": "text", "value": DONE}]}],
        [{"role": "assistant", "content": {"answer": DONE}}],
        [{"role": "assistant", "content": None, "refusal": DONE}],
    ],
)
def test_a_reply_is_found_in_whatever_wraps_it(read, output):
    assert read([{"input": ASK, "output": output}])[0].outputs == (DONE,)


def test_thinking_blocks_are_thinking(judge, provider):
    blocks = [{"type": "thinking", "thinking": "Secretly."}, {"type": "text", "text": "<q=4>"}]
    judge([{"input": ASK, "output": blocks}])
    judge([{"input": ASK, "output": blocks}], keep_thinking=True)
    assert ["Secretly." in prompt for prompt in provider.prompts] == [False, True]


@pytest.mark.parametrize(
    ("message", "words"),
    [
        ({"content": [{"type": "input_audio", "input_audio": {}}]}, "'input_audio' cannot be"),
        ({"content": [{"type": "video", "text": ""}]}, "'video' cannot be"),
        ({"content": [{"type": "document", "source": {}}]}, "'document' cannot be"),
        ({"parts": [{"inlineData": {"mimeType": "audio/wav", "data": ""}}]}, "audio/wav cannot"),
        ({"content": "Hear.", "audio": {"id": "a"}}, "audio cannot be"),
        ({"content": [{"type": "hologram"}]}, "unknown part 'hologram'"),
        ({"content": {"id": 7}}, "unknown part with id"),
        ({"parts": [{"smell": 1}]}, "unknown part with smell"),
        ({"content": [{"type": "image"}]}, "--field image=NAME"),
        ({"role": "narrator", "content": "So."}, "'narrator' is unknown"),
        ({}, "no content"),
    ],
)
def test_what_a_judge_cannot_be_shown_is_refused_by_name(read, message, words):
    bad, good = read([{"messages": [{"role": "user"} | message, LAST]}, {"messages": [USER, LAST]}])
    assert bad.problem.message.startswith("cases.jsonl:1: messages, message 1: ")
    assert words in bad.problem.message
    assert good.outputs == (DONE,)


def test_the_agent_preset_reads_a_request_as_it_was_sent(read):
    schema = {"type": "object"}
    tool = {"name": "refund", "description": "Pays back.", "parameters": schema}
    written = [
        [{"type": "function", "function": tool}],
        [{"type": "function", "strict": True} | tool],
        [{"name": "refund", "description": "Pays back.", "input_schema": schema}],
        [{"functionDeclarations": [tool]}],
        json.dumps([tool]),
    ]
    rows = [{"system": "Be fair.", "messages": FORMATS["chat"], "tools": each} for each in written]
    for case in read(rows, preset="agent"):
        assert (case.tools, case.input[0]) == ((tool,), Message("system", "Be fair."))
    assert read(rows)[0].tools == ()


def test_an_inspect_log_gives_its_trajectories(read, jsonl):
    sample = {"id": 7, "input": ASK, "target": "Yes.", "messages": FORMATS["inspect"]}
    sample["output"] = {"choices": [{"message": LAST}], "completion": DONE}
    jsonl([{"version": 2, "eval": {}, "samples": [sample]}], "log.json")
    (case,) = read("log.json", preset="agent")
    assert (case.id, case.input, len(case.outputs[0])) == (7, ASK, 3)


@pytest.mark.parametrize(
    "beside",
    [
        {"additional_kwargs": {"tool_calls": [{"function": FUNCTION}]}},
        {"toolCalls": [{"toolName": "refund", "args": ARGUMENTS}]},
        {"parts": [{"type": "text", "text": SAY}, {"type": "tool_call", **FUNCTION}]},
    ],
)
def test_frameworks_calls_are_found_beside_the_text(read, beside):
    (case,) = read([{"messages": [USER, {"role": "assistant", "content": SAY} | beside]}])
    assert case.outputs == ((Message("assistant", SAY, (ToolCall("refund", WRITTEN),)),),)


def test_the_messages_of_a_result_can_be_judged_again(read):
    (case,) = read([{"messages": FORMATS["chat"]}])
    assert read([msgspec.to_builtins(case)])[0].outputs == case.outputs


def test_the_agent_preset_puts_a_rows_calls_before_its_answer(read):
    called = [{"name": "refund", "inputParameters": ARGUMENTS, "output": RESULT}]
    row = {"input": ASK, "actual_output": DONE, "tools_called": called}
    with_calls, without = read([row, row | {"tools_called": []}], preset="agent")
    assert [message.role for message in with_calls.outputs[0]] == ["assistant", "tool", "assistant"]
    assert without.outputs == (DONE,)
