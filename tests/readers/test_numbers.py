"""Every digit of a case reaches the judge, the results and `filter`'s rows."""

import json
from decimal import Decimal
from pathlib import Path

import pytest

import judgeline

BIG = 2**70
LONG = "3.14159265358979323846264338"


def row_with(number, id=1):
    return f'{{"id": {id}, "input": "i", "output": {number}, "reference": {number}, "n": {number}}}'


@pytest.mark.parametrize("number", [BIG, -BIG, LONG, f"-0.0000000{BIG}", "1E+400", 0.1, 7])
@pytest.mark.parametrize("form", ["{}\n", "[{}]", "[\n{}\n]\n"])
def test_json_keeps_every_digit(read, number, form):
    Path("cases.json").write_text(form.format(row_with(number)))
    (case,) = read("cases.json")
    assert (case.outputs[0], case.reference, str(case.meta["n"])) == (str(number),) * 3


def test_so_does_a_line_that_only_python_can_parse(read):
    Path("cases.jsonl").write_text(row_with(LONG).replace('"i"', '"i", "x": NaN'))
    assert read("cases.jsonl")[0].reference == LONG


@pytest.mark.parametrize("quote", ['""', "'"])
def test_so_does_an_object_in_a_cell(read, quote):
    cell = f"{{'é': [{BIG}, -{LONG}, 0.5]}}".replace("'", quote)
    Path("cases.csv").write_text(f'input,output,x\ni,o,"{cell}"\n', encoding="utf-8")
    (case,) = read("cases.csv", "reference=x.é.1", "context=x")
    assert (case.reference, case.context) == (f"-{LONG}", (f'{{"é":[{BIG},-{LONG},0.5]}}',))


def test_a_float_that_was_printed_at_length_stays_a_number_in_meta(read):
    Path("cases.jsonl").write_text(row_with("0.10000000000000001"))
    (case,) = read("cases.jsonl")
    assert (case.reference, case.meta["n"]) == ("0.10000000000000001", 0.1)


def test_parquets_decimals_are_text(read):
    arrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    row = {"id": Decimal(BIG), "input": "i", "output": Decimal(BIG), "reference": Decimal(LONG)}
    parquet.write_table(arrow.Table.from_pylist([row]), "cases.parquet")
    (case,) = read("cases.parquet")
    assert (case.id, case.outputs, case.reference) == (str(BIG), (str(BIG),), LONG)


def test_long_ids_stay_apart_through_results_and_what_reads_them(cli, provider):
    provider.answer = lambda request: "7"
    Path("cases.jsonl").write_text("".join(row_with(LONG, BIG + n) + "\n" for n in (0, 1)))
    done = cli("run", "cases.jsonl", "-m", "openai/judge", "--base-url", provider.url)
    assert sorted(row["id"] for row in done.rows) == [BIG, BIG + 1]
    assert LONG in provider.requests[0].prompt
    Path("results.jsonl").write_text(done.stdout * 2)
    assert {(one.id, one.meta["n"]) for one in judgeline.load("results.jsonl")} == {
        (BIG, LONG), (BIG + 1, LONG),
    }  # fmt: skip
    assert "2 results repeat" in cli("report", "results.jsonl").stderr
    table = cli("export", "results.jsonl", "--format", "csv").stdout
    assert (table.count(str(BIG)), table.count(str(BIG + 1))) == (1, 1)


def test_filter_writes_every_digit(cli, provider):
    provider.answer = lambda request: "7"
    Path("cases.json").write_text(f"[{row_with(LONG, BIG)}]")
    options = ("-m", "openai/judge", "--base-url", provider.url, "--keep", "score>=1")
    kept = cli("filter", "cases.json", *options).stdout
    assert json.loads(kept, parse_float=Decimal) == json.loads(
        row_with(LONG, BIG), parse_float=Decimal
    )


def test_rows_from_python_that_differ_in_a_long_number_are_different_runs(judge):
    row = {"input": "i", "output": "o", "reference": Decimal(LONG)}
    (first,), (second,) = (judge([row | {"id": BIG + n}]) for n in (0, 1))
    assert (first.id, first.reference) == (BIG, LONG)
    assert first.run != second.run
