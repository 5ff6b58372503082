"""Every key of a conversation reaches the judge, is declared as bookkeeping, or is refused."""

import base64
import copy
import json
import re
from pathlib import Path

import pytest

from judgeline.config.inputs import InputOptions
from judgeline.config.judging import JudgeOptions
from judgeline.readers.bookkeeping import BOOKKEEPING, is_bookkeeping
from judgeline.readers.calls import without_repeats
from judgeline.readers.reader import Reader
from judgeline.records import Case, Image, Message, ToolCall, ToolResult
from judgeline.strategies.prompts.material import Material

ASK, SAY, DONE, ARGUMENTS = "Refund me.", "On it.", "Refunded.", {"amount": 9000}
WRITTEN, RESULT = '{"amount":9000}', '{"ok":true}'
USER, LAST = {"role": "user", "content": ASK}, {"role": "assistant", "content": DONE}
CALL = {"id": "c", "type": "function", "function": {"name": "refund", "arguments": WRITTEN}}
PICTURE = "data:image/png;base64," + base64.b64encode(b"\x89PNG\r\n\x1a\n pixels").decode()
SCHEMA = {"type": "object", "properties": {"amount": {"type": "number"}}, "required": ["amount"]}
TOOL = {"name": "refund", "description": "Pays back.", "parameters": SCHEMA}
LANGCHAIN = ["langchain", "schema", "messages"]
LOGS = {
    "chat": ([
        USER | {"name": "ann"},
        {"role": "assistant", "content": SAY, "refusal": None, "annotations": [],
         "tool_calls": [CALL | {"index": 0}]},
        {"role": "tool", "tool_call_id": "c", "content": RESULT},
        LAST,
    ], [{"type": "function", "function": TOOL | {"strict": True}}]),
    "responses": ([
        {"role": "user", "content": [{"type": "input_text", "text": ASK}]},
        {"type": "reasoning", "id": "r", "summary": [], "encrypted_content": "x"},
        {"type": "message", "role": "assistant", "status": "completed",
         "content": [{"type": "output_text", "text": SAY, "annotations": [], "logprobs": []}]},
        {"type": "function_call", "call_id": "c", "id": "f", "status": "completed",
         **CALL["function"]},
        {"type": "function_call_output", "call_id": "c", "output": RESULT},
        LAST,
    ], [{"type": "function"} | TOOL]),
    "anthropic": ([
        {"role": "user", "content": [
            {"type": "text", "text": ASK, "cache_control": {"type": "ephemeral"}}]},
        {"role": "assistant", "model": "m", "stop_reason": "tool_use", "usage": {"n": 1},
         "content": [{"type": "redacted_thinking", "data": ""}, {"type": "text", "text": SAY},
                     {"type": "tool_use", "id": "c", "name": "refund", "input": ARGUMENTS}]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c",
                                      "content": [{"type": "text", "text": RESULT}]}]},
        LAST,
    ], [{"name": "refund", "description": "Pays back.", "input_schema": SCHEMA}]),
    "gemini": ([
        {"role": "user", "parts": [{"text": ASK}]},
        {"role": "model", "parts": [
            {"text": SAY},
            {"functionCall": {"name": "refund", "args": ARGUMENTS}, "thoughtSignature": "x"}]},
        {"role": "user", "parts": [
            {"functionResponse": {"name": "refund", "response": {"ok": True}}}]},
        {"role": "model", "parts": [{"text": DONE}]},
    ], [{"functionDeclarations": [TOOL]}]),
    "bedrock": ([
        {"role": "user", "content": [{"text": ASK}, {"cachePoint": {"type": "default"}}]},
        {"role": "assistant", "content": [
            {"text": SAY}, {"toolUse": {"toolUseId": "c", "name": "refund", "input": ARGUMENTS}}]},
        {"role": "user", "content": [{"toolResult": {
            "toolUseId": "c", "status": "success", "content": [{"json": {"ok": True}}]}}]},
        {"role": "assistant", "content": [{"text": DONE}]},
    ], {"tools": [{"toolSpec": {
        "name": "refund", "description": "Pays back.", "inputSchema": {"json": SCHEMA}}}]}),
    "langchain": ([
        {"type": "human", "data": {"content": ASK, "type": "human", "example": False}},
        {"lc": 1, "type": "constructor", "id": [*LANGCHAIN, "AIMessage"], "kwargs": {
            "content": SAY, "additional_kwargs": {"tool_calls": [CALL]}, "invalid_tool_calls": [],
            "response_metadata": {"model_name": "m"},
            "tool_calls": [{"name": "refund", "args": ARGUMENTS, "id": "c", "type": "tool_call"}]}},
        {"type": "tool", "content": RESULT, "tool_call_id": "c", "status": "success"},
        {"type": "ai", "content": DONE},
    ], [json.dumps(TOOL)]),
    "sharegpt": ([
        {"from": "human", "value": ASK},
        {"from": "gpt", "value": SAY, "weight": 1},
        {"from": "function_call", "value": json.dumps({"name": "refund", "kwargs": ARGUMENTS})},
        {"from": "observation", "value": RESULT},
        {"from": "gpt", "value": DONE},
    ], json.dumps([TOOL | {"parameters": json.dumps(SCHEMA)}])),
    "vercel": ([
        USER,
        {"role": "assistant", "content": [
            {"type": "text", "text": SAY},
            {"type": "tool-call", "toolCallId": "c", "toolName": "refund", "input": ARGUMENTS}]},
        {"role": "tool", "content": [{"type": "tool-result", "toolCallId": "c",
            "toolName": "refund", "output": {"type": "json", "value": {"ok": True}}}]},
        LAST,
    ], {"refund": {"description": "Pays back.", "inputSchema": SCHEMA}}),
    "vercel's interface": ([
        {"id": "1", "role": "user", "parts": [{"type": "text", "text": ASK}]},
        {"id": "2", "role": "assistant", "parts": [
            {"type": "step-start"}, {"type": "text", "text": SAY, "state": "done"},
            {"type": "tool-refund", "toolCallId": "c", "state": "output-available",
             "input": ARGUMENTS, "output": {"ok": True}},
            {"type": "text", "text": DONE}]},
    ], [TOOL]),
}  # fmt: skip
PLANTED = 1180591620717411303424


def shown(case):
    material = Material()
    texts = [material.fenced(output, case.input) for output in case.outputs]
    return "\n".join([*material.opening(case), *texts])


def row_of(name):
    return dict(zip(("messages", "tools"), LOGS[name], strict=True))


@pytest.mark.parametrize("name", LOGS)
def test_each_format_shows_the_call_once_with_its_result_and_its_tool(read, name):
    (case,) = read([row_of(name)], preset="agent")
    assert (case.problem, case.input, case.tools) == (None, ASK, (TOOL,))
    texts = re.findall(r"<text[^>]*>\n(.*)\n", Material().fenced(case.outputs[0]))
    assert texts == [SAY, f"refund({WRITTEN})", RESULT, DONE]


def places(value, path=()):
    """The path of each object and of each text or number within a value."""
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from places(item, (*path, key))
    if not isinstance(value, list) and path:
        yield path, value


def planted(row, path, value):
    holder = row = json.loads(json.dumps(row))
    for step in path[:-1]:
        holder = holder[step]
    holder[path[-1]] = value
    return row


@pytest.mark.parametrize("name", LOGS)
def test_a_number_under_any_key_is_shown_or_declared_or_refused(read, name):
    row, plants = row_of(name), []
    for path, value in places(row):
        if isinstance(value, dict):
            plants += [((*path, "surprise"), one) for one in (PLANTED, {"deep": [f"w{PLANTED}"]})]
        elif path[-1] not in ("lc", "data"):  # A version number, and thinking that is encrypted.
            plants.append((path, f"w{PLANTED}"))
    cases = read([planted(row, *plant) for plant in plants], preset="agent", keep_thinking=True)
    for (path, _), case in zip(plants, cases, strict=True):
        declared = any(is_bookkeeping(key, kind) for key in path for kind in BOOKKEEPING)
        assert case.problem or str(PLANTED) in shown(case) or declared, path


def test_the_manual_lists_all_bookkeeping():
    manual = (Path(__file__).parents[2] / "docs/input.md").read_text()
    table = manual.partition("### Keys that are left out")[2].partition("\n#")[0]
    rows = [line for line in table.splitlines() if line.startswith("| ")][2:]
    assert [tuple(re.findall(r"`(.+?)`", row)) for row in rows] == list(BOOKKEEPING.values())


def test_an_unknown_key_of_a_message_is_refused_until_it_is_ignored(read):
    rows = [{"messages": [USER, LAST | {"amountPaid": 5}]}]
    assert "--ignore-keys amountPaid" in read(rows)[0].problem.message
    assert read(rows, ignore_keys=["mood,amountPaid"])[0].outputs == (DONE,)
    assert read([{"messages": [USER, LAST | {"isThought": True}]}])[0].problem


@pytest.mark.parametrize(
    "noted",
    [
        {"lang": "en", "review_count": 3, "deleted": False, "rank": 0, "emojis": {"+1": 1}},
        {"temperature": 1.0, "top_p": 1.0, "system_fingerprint": "fp", "token_counter": 3},
        {"childrenIds": ["a"], "models": ["m"], "modelIdx": 0, "done": True},
        {"train": True, "prefix": False, "content_type": "text", "duration_ms": 4},
        {"additional_kwargs": {"__gemini_function_call_thought_signatures__": {"c1": "x"}}},
        {"humanRating": 5, "feedback": "A fine answer."},
    ],
)
def test_what_a_log_notes_about_a_message_is_left_out(read, noted):
    (case,) = read([{"messages": [USER | noted, LAST | noted]}])
    assert (case.problem, case.input, case.outputs) == (None, ASK, (DONE,))


def test_the_same_keys_beside_a_result_are_shown(read):
    result = {"role": "tool", "name": "weather", "content": "Oslo", "temperature": 21, "wet": True}
    (case,) = read([{"messages": [USER, result, LAST]}])
    assert '{"temperature":21,"wet":true}' in shown(case)


@pytest.mark.parametrize("stored", [dict, json.dumps])
def test_an_object_with_only_messages_is_the_conversation(read, stored):
    asked, said = {"messages": [USER], "tools": []}, {"messages": [USER, LAST]}
    (case,) = read([{"input": stored(asked), "output": stored(said)}])
    assert (case.problem, case.input, case.outputs) == (None, ASK, (DONE,))
    assert read([{"input": ASK, "output": stored(said | {"answer": "No."})}])[0].problem


def test_a_call_that_langchain_streamed_is_shown_once(read):
    part = {"type": "tool_use", "id": "t", "name": "refund", "input": {}, "partial_json": WRITTEN}
    call = {"name": "refund", "args": ARGUMENTS, "id": "t"}
    (case,) = read([{"messages": [USER, {"type": "ai", "content": [part], "tool_calls": [call]}]}])
    assert case.outputs[0][0].parts == (ToolCall("refund", WRITTEN, "t"),)


@pytest.mark.parametrize(
    ("call", "arguments"),
    [
        ({"kwargs": {"amount": 500}}, '{"amount":500}'),
        ({"args": [], "kwargs": {"amount": 500}}, '{"amount":500}'),
        ({"args": [7], "kwargs": {"amount": 500}}, '[7], {"kwargs":{"amount":500}}'),
        ({"pet_id": 7, "status": "sold", "note": ""}, '{"note":"","pet_id":7,"status":"sold"}'),
        ({"arguments": json.dumps(WRITTEN)}, WRITTEN),
        ({"arguments": {"to": None, "id": PLANTED}}, f'{{"id":{PLANTED},"to":null}}'),
    ],
)  # fmt: skip
def test_all_of_a_call_is_shown(read, call, arguments):
    said = {"role": "assistant", "tool_calls": [{"name": "refund"} | call]}
    (case,) = read([{"messages": [USER, said]}])
    assert case.outputs[0][0].parts == (ToolCall("refund", arguments),)


def test_a_call_that_is_made_twice_is_shown_twice(read):
    call = {"name": "refund", "args": ARGUMENTS}
    (case,) = read([{"messages": [USER, {"role": "assistant", "tool_calls": [call, call]}]}])
    assert len(case.outputs[0][0].parts) == 2


@pytest.mark.parametrize(
    ("said", "output"),
    [
        ({"content": "", "refusal": "No."}, "No."),
        ({"content": "", "refusal": {"why": "No."}}, '{"why":"No."}'),
        ({"content": [{"type": "text", "text": "Yes.", "refusal": False}]}, "Yes."),
        ({"content": [], "refusal": "No."}, "No."),
        ({"content": "Well.", "refusal": "No."}, "Well.\n\nNo."),
        ({"content": "", "additional_kwargs": {"refusal": "No."}}, "No."),
        ({"content": "One.", "parts": [{"text": "One."}, {"text": " Two."}]}, "One. Two."),
    ],
)
def test_text_beside_the_content_is_judged(read, said, output):
    assert read([{"messages": [USER, {"role": "assistant"} | said]}])[0].outputs == (output,)


@pytest.mark.parametrize("none", [{}, [], "{}", "[]", "", None, [{}]])
def test_empty_tool_definitions_are_no_tools(read, none):
    (case,) = read([{"messages": [USER, LAST], "toolDefinitions": none}], preset="agent")
    assert (case.problem, case.tools) == (None, ())


def each_encoded(items):
    return [json.dumps(item) for item in items]


def twice_encoded(value):
    return json.dumps(json.dumps(value, indent=1))


@pytest.mark.parametrize("encode", [json.dumps, twice_encoded, each_encoded, repr])
@pytest.mark.parametrize("name", ["chat", "responses", "gemini", "langchain"])
def test_json_inside_a_string_is_read_as_json(read, name, encode):
    messages, tools = copy.deepcopy(LOGS[name])
    if name == "chat":
        messages[1]["tool_calls"] = encode(messages[1]["tool_calls"])
    rows = [
        {"messages": encode(messages), "tools": encode(tools)},
        {"input": encode(messages[:1]), "output": encode(messages[1:]), "tools": encode(tools)},
    ]
    expected = shown(read([row_of(name)], preset="agent")[0])
    assert [shown(case) for case in read(rows, preset="agent")] == [expected] * 2


def test_contexts_and_rubrics_may_be_encoded_twice(read):
    lists = {"c": ["One.", "Café."], "r": [{"criterion": "Kind.", "points": 2}]}
    rows = [lists, {name: twice_encoded(value) for name, value in lists.items()}]
    plain, twice = read(
        [{"messages": [USER, LAST]} | row for row in rows], "context=c", "criteria=r"
    )
    assert (twice.context, twice.criteria) == (plain.context, plain.criteria)


@pytest.mark.parametrize(
    "answer",
    [
        {"role": "engineer", "content": "Builds things."},
        [{"role": "user", "name": "Ann"}],
        {"name": "weather", "arguments": {"city": "Oslo"}},
        {"type": "function", "function": {"name": "weather"}},
        [{"type": "text", "text": "A block."}],
        {"from": "Oslo", "value": 3, "parts": ["a"]},
        [{"role": "user", "content": "Hello."}, {"role": "assistant", "content": "Hi."}],
        {"messages": [{"role": "user", "content": "Hello."}]},
        {"type": "reasoning", "text": "A kind of task."},
        {"type": "phone_call", "id": 7},
        {"type": "ai", "value": 0.9},
        {"role": "agent", "name": "Bob", "value": 3},
        {"role": "system", "content": "Be kind."},
        [{"speaker": "agent", "text": "Hello."}, {"speaker": "user", "text": "Hi."}],
    ],
)
def test_a_models_json_answer_stays_text(read, answer):
    text = json.dumps(answer, indent=2)
    rows = [{"input": asked, "output": text, "reference": text} for asked in (ASK, [USER])]
    built = Reader(InputOptions(), JudgeOptions()).values([Case(ASK, (text,), reference=text)])
    for case in (*read(rows), *built):
        assert (case.input, case.outputs, case.reference) == (ASK, (text,), text)


def test_an_encoded_output_may_repeat_the_chat_that_it_answers(read):
    (case,) = read([{"input": [USER], "output": json.dumps([USER, LAST])}])
    assert (case.input, case.outputs) == (ASK, (DONE,))


def test_long_logs_are_read_in_linear_time(read):
    """If each quotation mark, or each call, started a new search, these would take minutes."""
    cut = json.dumps([LAST | {"content": json.dumps(["a"] * 50_000)}])[:-9]
    assert read([{"input": ASK, "output": cut}])[0].outputs == (cut,)
    calls = [ToolCall("f", "", str(number)) for number in range(100_000)]
    assert without_repeats(calls[:50_000], calls[49_999:]) == calls[50_000:]


@pytest.mark.parametrize("keep", [False, True])
def test_thinking_is_thinking_in_every_turn_and_place(judge, provider, keep):
    block = {"type": "thinking", "thinking": "Early.", "signature": "x"}
    bedrock = {"reasoningContent": {"reasoningText": {"text": "Between."}}}
    chat = [
        USER,
        {"role": "assistant", "content": [block, {"type": "text", "text": SAY}]},
        USER,
        {"role": "assistant", "reasoning_content": "Beside.",
         "content": [{"text": "Re"}, bedrock, {"text": "funded."}]},
    ]  # fmt: skip
    judge([{"messages": json.dumps(chat)}], keep_thinking=keep)
    assert DONE in provider.prompts[0]
    assert {word in provider.prompts[0] for word in ("Early.", "Between.", "Beside.")} == {keep}


@pytest.mark.parametrize("options", [{}, {"preset": "agent"}])
def test_a_trajectory_that_ends_with_the_user_is_judged_whole(read, options):
    bye = {"role": "user", "content": "###STOP###"}
    (case,) = read([{"messages": [*LOGS["chat"][0], bye]}], **options)
    assert case.input == ASK
    assert [said.role for said in case.outputs[0]] == ["assistant", "tool", "assistant", "user"]
    (again,) = read([{"input": ASK, "output": [*LOGS["chat"][0][1:], bye]}], **options)
    assert (again.input, again.outputs) == (case.input, case.outputs)
    (case,) = read([{"messages": LOGS["chat"][0][:3]}], **options)
    assert case.outputs[0][-1].parts == (ToolResult(RESULT, "refund", "c"),)


def test_a_chat_that_awaits_its_reply_is_judged_only_if_every_turn_is(judge, provider):
    rows = [{"messages": [LAST, USER, LAST, USER | {"content": "Thanks."}]}]
    assert "No field holds the output" in judge(rows)[0].error.message
    assert judge(rows, turns="all")[0].input == (Message("assistant", DONE), Message("user", ASK))
    assert "Thanks." in provider.prompts[0]


@pytest.mark.parametrize("output", [PICTURE, [LAST | {"content": PICTURE}]])
def test_a_data_url_is_an_image(read, output):
    (case,) = read([{"input": "Draw.", "output": output}])
    assert case.outputs == ((Message("assistant", "", (Image(PICTURE),)),),)


def test_only_a_whole_data_url_is_media(read):
    outputs = [f"Use {PICTURE} there.", "data: 1, 2", "data:audio/wav;base64,abcd"]
    sentence, words, sound = read([{"input": "Do.", "output": output} for output in outputs])
    assert [*sentence.outputs, *words.outputs] == outputs[:2]
    assert "audio/wav cannot be shown" in sound.problem.message


@pytest.mark.parametrize("arguments", [WRITTEN, json.dumps(WRITTEN), "", '{"a": "\ud83d"}'])
@pytest.mark.parametrize("text", [SAY, "", PICTURE, "<think>Hm.</think>Half \ud83d"])
def test_the_shortcuts_for_usual_shapes_change_nothing(read, text, arguments):
    """A key that is only bookkeeping sends an object the long way."""

    def row(more):
        call = CALL | {"function": {"name": "refund", "arguments": arguments}} | more
        messages = [
            {"from": "human", "value": text or ASK},
            {"role": "assistant", "content": text, "tool_calls": [call]},
            {"role": "tool", "tool_call_id": "c", "content": text},
            {"role": "assistant", "content": text},
        ]
        rubric = [{"criterion": "Rude. (-2 points)"}, {"criterion": SAY, "points": 2, "tags": "a"}]
        lists = {"messages": messages, "rubric": rubric}
        return {"id": 1} | {name: [one | more for one in held] for name, held in lists.items()}

    short, long = read([row({}), row({"index": 0})], "criteria=rubric")
    assert (short.problem, short) == (None, long)


def test_tools_that_differ_only_in_a_type_are_told_apart(read):
    tools = [[{"name": "f", "parameters": {"default": value}}] for value in (1, True, "1")]
    cases = read([{"messages": [USER, LAST], "tools": one} for one in tools], preset="agent")
    assert [json.dumps(case.tools) for case in cases] == list(map(json.dumps, tools))
