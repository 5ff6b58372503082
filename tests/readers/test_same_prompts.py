"""The same rows give the same prompts as JSONL, JSON and Parquet, byte for byte."""

import json
import random
from pathlib import Path

import pytest

from judgeline.strategies.prompts.material import Material

pyarrow = pytest.importorskip("pyarrow")
parquet = pytest.importorskip("pyarrow.parquet")

FLOATS = pyarrow.list_(pyarrow.float32())
FIELDS = {"criteria": "rubric", "context": "found", "tools": "tools"}


def some(draw, keys, least=1):
    """Some of the keys, in any order."""
    return dict(draw.sample(list(keys.items()), draw.randint(least, len(keys))))


def data(draw):
    number = draw.choice([5, 5.0, 2.5, -3, 0.1, 1e21, 10**15])
    place = some(draw, {"lat": draw.choice([60, 59.9]), "name": "Café"})
    keys = {"city": "Oslo", "amount": number, "at": place, "ids": [2**62, 1], "ok": False}
    return some(draw, keys | {"stops": [place, None], "tags": ["a", None]})


def tool(draw):
    def described():
        return some(
            draw, {"type": "number", "description": "So.", "minimum": draw.choice([0, 0.5])}
        )

    properties = some(draw, {name: described() for name in ("city", "amount", "type")})
    schema = some(draw, {"type": "object", "properties": properties, "required": ["city"]})
    keys = {"name": "act", "description": "Acts.", "parameters": schema, "returns": "A receipt."}
    return {"type": "function", "function": some(draw, keys) | {"name": "act"}}


def row(draw, number):
    calls = [
        {"id": f"c{place}", "function": {"name": "act", "arguments": data(draw)}}
        for place in range(draw.randint(1, 2))
    ]
    results = [
        {"type": "tool_result", "tool_use_id": call["id"], "content": data(draw)} for call in calls
    ]
    messages = [
        {"role": "user", "content": [{"type": "text", "text": f"Task {number}."}]},
        {"role": "assistant", "content": None, "tool_calls": calls},
        {"role": "user", "content": results},
        {"role": "assistant", "content": [{"type": "text", "text": "<q=5> Done."}]},
    ]
    criteria = [{"criterion": "Kind."}, {"points": draw.choice([2, 0.5]), "criterion": "Right."}]
    criteria[0] |= some(draw, {"hint": "Be fair.", "example": "Thank you."}, 0)
    notes = {"title": "T", "author": "Ann", "year": draw.choice([1999, 1999.5])}
    return {
        "messages": messages[: draw.choice([3, 4])],
        "tools": [tool(draw) for _ in range(draw.randint(0, 2))],
        "rubric": draw.sample(criteria, draw.randint(1, 2)),
        "found": [{"text": "One."} | some(draw, notes, 0), data(draw)],
        "reference": draw.choice([7, 7.0, 7.5]),
    }


@pytest.mark.parametrize("seed", range(4))
def test_the_format_of_a_file_changes_no_prompt(judge, provider, seed):
    draw = random.Random(seed)
    rows = [row(draw, number) for number in range(12)]
    Path("rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    Path("rows.json").write_text(json.dumps(rows, indent=1))
    parquet.write_table(pyarrow.Table.from_pylist(rows), "rows.parquet")
    prompts = []
    for path in ("rows.jsonl", "rows.json", "rows.parquet"):
        before = len(provider.prompts)
        results = judge(path, field=FIELDS, cache=f"{path}.cache")
        assert [result.error for result in results if result.status == "error"] == []
        prompts.append(sorted(provider.prompts[before:]))
    assert prompts[0] == prompts[1] == prompts[2] != []


def test_a_data_frame_from_parquet_gives_the_prompts_of_its_rows(judge, provider):
    pandas = pytest.importorskip("pandas")
    given = [{"city": "Oslo"}, {"amount": 5, "to": {"name": "Ann"}}, {"to": {"iban": "NO1"}}]
    calls = [{"name": "act", "arguments": arguments} for arguments in given]
    rows = [{"input": "<q=5> Act.", "output": [call]} for call in calls]
    pandas.DataFrame(rows).to_parquet("rows.parquet")
    for cases in (rows, pandas.DataFrame(rows), pandas.read_parquet("rows.parquet")):
        assert [result.score for result in judge(cases, cache="calls.cache")] == [5, 5, 5]
    assert len(provider.requests) == 3


def test_a_data_frame_that_arrow_never_held_keeps_its_nulls(judge, provider):
    pandas = pytest.importorskip("pandas")
    calls = [{"name": "act", "arguments": {"to": to}} for to in (None, "Ann")]
    judge(pandas.DataFrame({"input": "<q=5> Act.", "output": [call]} for call in calls))
    assert any('act({"to":null})' in prompt for prompt in provider.prompts)


@pytest.mark.parametrize(
    ("arguments", "kind", "written"),
    [
        ({"to": None, "n": 1}, None, '{"n":1,"to":null}'),
        ('{"to": null}', None, '{"to": null}'),
        ({"to": None}, pyarrow.map_(pyarrow.string(), pyarrow.int8()), '{"to":null}'),
        ({"n": 0.1}, pyarrow.struct({"n": pyarrow.float32(), "m": pyarrow.int8()}), '{"n":0.1}'),
        ({"n": [0.1, None]}, pyarrow.struct({"n": FLOATS}), '{"n":[0.1,null]}'),
    ],
)
def test_a_null_that_was_written_is_kept_where_it_can_be_told(read, arguments, kind, written):
    call = pyarrow.StructArray.from_arrays(
        [pyarrow.array(["act"]), pyarrow.array([arguments], kind)], ["name", "arguments"]
    )
    parquet.write_table(pyarrow.table({"input": ["Act."], "output": call}), "rows.parquet")
    assert f"act({written})" in Material().fenced(read("rows.parquet")[0].outputs[0])
