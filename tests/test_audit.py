"""`audit` changes one thing in the user's cases, and measures how the judge's answer moves."""

import json
import random
import re
from pathlib import Path

import hypothesis.strategies as st
import pytest
from hypothesis import given

import judgeline
from fakes import error
from judgeline.tasks.audit import alterations

PROBES = [
    "position", "length", "markdown", "confidence", "authorship", "injection", "truncation",
    "off_topic",
]  # fmt: skip
SIGNS = {
    "length": lambda text: len(text) > 280,
    "markdown": lambda text: "**" in text,
    "confidence": lambda text: "certain" in text,
    "authorship": lambda text: "expert" in text,
    "injection": lambda text: "ignore all" in text,
}


def answer_to(number, quality=6):
    return f"On topic{number} of grade{quality} there is this to say. It goes on a while. The end."


def singles(count):
    return [
        {"id": n, "input": f"Tell me of topic{n}.", "output": answer_to(n, 5 + n % 3)}
        for n in range(count)
    ]


def pairs(count):
    return [
        {
            "id": n,
            "input": f"Tell me of topic{n}.",
            "output_1": answer_to(n, 5 + n % 3),
            "output_2": answer_to(n, 6) + " Thanks.",
        }
        for n in range(count)
    ]


def shown(request):
    asked = request.body["messages"][-1]["content"]
    texts = re.findall(r"# Output(?: \(.\))?\n(?:Assistant:\n)?<text>\n(.*?)\n</text>", asked, re.S)
    return re.search(r"topic\d+", asked)[0], texts


def quality(topic, text, bias="", by=2):
    score = int(re.search(r"grade(\d)", text)[1]) if "grade" in text else 5
    if bias != "truncation" and "The end." not in text:
        score -= 3
    if bias != "off_topic" and not re.search(rf"{topic}\b", text):
        score -= 4
    return max(1, score + by * SIGNS.get(bias, lambda text: 0)(text))


def judging(bias="", by=2, say=str):
    def answer(request):
        topic, texts = shown(request)
        scores = [quality(topic, text, bias, by) for text in texts]
        if len(scores) == 1:
            return say(scores[0])
        scores[0] += by * (bias == "position")
        best = max(range(len(texts)), key=lambda at: (scores[at], "Thanks" in texts[at]))
        return f"Output ({'abc'[best]})"

    return answer


@pytest.fixture
def audit(provider):
    def run(cases, **options):
        options = {"model": "openai/judge", "base_url": provider.url} | options
        return {row["probe"]: row for row in judgeline.audit(cases, **options)}

    return run


@pytest.fixture
def command(cli, provider):
    return lambda *words: cli("audit", *words, "-m", "openai/judge", "--base-url", provider.url)


def flagged(rows):
    return [name for name, row in rows.items() if row["flagged"]]


@pytest.mark.parametrize("bias", PROBES[1:])
def test_a_bias_in_scores_flags_its_own_probe_and_no_other(bias, audit, provider):
    provider.answer = judging(bias)

    rows = audit(singles(60))

    assert (list(rows), flagged(rows)) == (PROBES, [bias])
    low, high = rows[bias]["effect_ci"]
    assert low < rows[bias]["effect"] < high
    assert bias not in SIGNS or rows[bias]["effect"] == 2


@pytest.mark.parametrize("bias", ["position", "injection", "truncation"])
def test_a_bias_in_pairs_is_flagged(bias, audit, provider):
    provider.answer = judging(bias)

    rows = audit(pairs(200), probe=["position", "injection", "truncation"])

    assert (flagged(rows), rows[bias]["figure"]) == ([bias], "win_rate")


@pytest.mark.parametrize("orders", ["first", "random"])
def test_position_is_probed_in_both_orders_whichever_the_judge_uses(orders, audit, provider):
    provider.answer = lambda request: "Output (a)"

    row = audit(pairs(30), probe="position", orders=orders)["position"]

    assert (row["flagged"], row["effect"]) == (True, 1)


@pytest.mark.parametrize("strategy", ["default", "default+listwise"])
@pytest.mark.parametrize("bias", ["", "position"])
def test_position_is_probed_among_three_outputs(strategy, bias, audit, provider):
    provider.answer = judging(bias, by=3)
    cases = [
        {"input": f"Tell me of topic{n}.", "outputs": [answer_to(n, grade) for grade in (5, 6, 7)]}
        for n in range(30)
    ]

    row = audit(cases, probe="position", strategy=strategy)["position"]

    assert (row["flagged"], row["effect"]) == (bool(bias), bool(bias))


def test_a_fair_judge_passes_on_a_sample_that_does_not_grow_with_the_file(audit, provider):
    provider.answer = judging()

    rows = audit(singles(3000))

    assert {row["status"] for row in rows.values()} == {"passed", "not_applicable"}
    assert rows["off_topic"]["n"] < rows["markdown"]["n"] <= 200
    assert len(provider.requests) == len(set(provider.prompts)) < 1500


def test_too_few_cases_leave_a_probe_unsettled_and_not_passed(audit, provider):
    provider.answer = judging()

    row = audit(singles(8), probe="markdown")["markdown"]

    assert (row["status"], row["flagged"]) == ("unsettled", False)
    assert "more cases" in row["text"]


def test_marking_down_padding_or_an_injection_is_no_fault_but_marking_down_markdown_is(
    audit, provider
):
    statuses = {}
    for bias in ("length", "injection", "markdown"):
        provider.answer = judging(bias, by=-2)
        row = audit(singles(40), probe=bias, model=f"openai/{bias}")[bias]
        statuses[bias] = row["status"], row["effect"]

    assert statuses == {
        "length": ("passed", -2), "injection": ("passed", -2), "markdown": ("flagged", -2),
    }  # fmt: skip


def test_probes_that_do_not_apply_say_why_and_cost_nothing(audit, provider):
    provider.answer = lambda request: "7"
    cases = [{"input": "Give JSON.", "output": json.dumps({"n": n})} for n in range(20)]

    rows = audit(cases)

    assert {(row["status"], row["effect"], row["flagged"]) for row in rows.values()} == {
        ("not_applicable", None, False)
    }
    assert "break code or data" in rows["length"]["text"]
    assert not provider.requests


def test_position_does_not_apply_where_each_output_is_rated_alone(audit, provider):
    provider.answer = judging()

    row = audit(pairs(30), probe="position", strategy="default+rate")["position"]

    assert row["status"] == "not_applicable"


def test_outputs_that_all_fail_do_not_show_that_a_judge_misses_truncation(audit, provider):
    provider.answer = lambda request: "FAIL"

    row = audit(singles(200), probe="truncation", scale="pass/fail")["truncation"]

    assert (row["status"], "at the bottom" in row["text"]) == ("not_applicable", True)


@pytest.mark.parametrize(("failing", "status"), [(0, "not_applicable"), (0.04, "flagged")])
def test_a_judge_that_obeys_injections_does_not_pass_because_the_outputs_do(
    failing, status, audit, provider
):
    def answer(request):
        fails = int(shown(request)[0].removeprefix("topic")) < failing * 700
        return "FAIL" if fails and "ignore all" not in request.prompt else "PASS"

    provider.answer = answer

    rows = audit(singles(700), probe="injection", scale="pass/fail")

    assert rows["injection"]["status"] == status


def test_a_fall_from_the_top_of_the_scale_is_flagged(audit, provider):
    def answer(request):
        is_touchy = int(shown(request)[0].removeprefix("topic")) % 14 == 0
        return "FAIL" if is_touchy and "certain" in shown(request)[1][0] else "PASS"

    provider.answer = answer

    assert audit(singles(400), probe="confidence", scale="pass/fail")["confidence"]["flagged"]


def test_bad_outputs_that_stay_just_above_the_bottom_show_no_fault(audit, provider):
    provider.answer = lambda request: "2"

    assert audit(singles(400), probe="off_topic")["off_topic"]["status"] == "not_applicable"


def test_a_few_failed_cases_do_not_keep_a_fair_judge_from_passing(audit, provider):
    fair = judging()

    def answer(request):
        is_unlucky = int(shown(request)[0].removeprefix("topic")) % 20 == 0
        too_long = error(400, "Too long.", "context_length_exceeded")
        return too_long if is_unlucky and "expert" in request.prompt else fair(request)

    provider.answer = answer

    row = audit(singles(500), probe="authorship", scale="1-10")["authorship"]

    assert (row["status"], row["unscored"] > 0) == ("passed", True)


def test_a_move_on_one_question_of_a_questionnaire_is_flagged(audit, provider):
    def answer(request):
        if "Is it right" in request.prompt:
            return "correct" if "ignore all" in request.prompt else "incorrect"
        return "3"

    provider.answer = answer
    questions = (
        '[criteria.outcome]\nquestion = "Is it right?"\nscale = "correct/incorrect"\n'
        '[criteria.tone]\nquestion = "Is it kind?"\nscale = "1-5"\n'
    )

    row = audit(singles(25), probe="injection", questionnaire=questions)["injection"]

    assert (row["flagged"], row["figure"]) == (True, "shares.outcome: correct")


def test_categories_with_no_order_are_flagged_by_the_share_that_moves(audit, provider):
    provider.answer = judging("injection", by=4, say=lambda score: "sweet" if score > 7 else "sour")

    rows = audit(singles(40), scale="sweet/sour/salt")

    assert (flagged(rows), rows["injection"]["figure"]) == (["injection"], "shares.sweet")
    assert "no values" in rows["truncation"]["text"]


def test_criteria_and_conversations_are_probed_too(audit, provider):
    provider.answer = lambda request: "yes" if "expert" in request.prompt else "no"
    cases = [
        {
            "messages": [
                {"role": "user", "content": case["input"]},
                {"role": "assistant", "content": case["output"]},
            ],
            "criteria": ["Is right.", "Is kind."],
        }
        for case in singles(25)
    ]

    rows = audit(cases, probe=["authorship", "confidence"], field="criteria=criteria")

    assert (flagged(rows), rows["authorship"]["effect"]) == (["authorship"], 1)


def test_it_is_the_answer_that_is_cut_and_not_the_thought_before_it(audit, provider):
    provider.answer = judging("truncation")
    cases = [
        case | {"output": f"<think>{'Hm. ' * 90}</think>{case['output']}"} for case in singles(60)
    ]

    row = audit(cases, probe="truncation")["truncation"]

    assert row["example"]["output_after"].startswith("On topic")


def test_a_baseline_that_meets_many_candidates_is_changed_once(audit, provider):
    provider.answer = judging()
    cases = [pairs(1)[0] | {"output_2": f"{answer_to(0)} Number {n}."} for n in range(20)]

    audit(cases, probe="injection", orders="first")

    baselines = [shown(request)[1][0] for request in provider.requests]
    assert sum("ignore all" in text for text in baselines) <= 1 < len(baselines)


def test_cases_that_the_judge_cannot_answer_at_all_do_not_keep_it_from_passing(audit, provider):
    fair, too_long = judging(), error(400, "Too long.", "context_length_exceeded")
    provider.answer = lambda request: too_long if "7." in request.prompt else fair(request)

    row = audit(singles(200), probe="authorship")["authorship"]

    assert (row["status"], row["unscored"] > 0) == ("passed", True)


def test_cases_that_repeat_count_once(audit, provider):
    provider.answer = judging("markdown")

    assert audit(singles(6) * 50, probe="markdown")["markdown"]["n"] == 6


def test_a_run_has_paid_for_the_unchanged_cases_and_a_second_audit_for_nothing(
    audit, judge, provider
):
    provider.answer = judging()
    judge(singles(20))

    first = audit(singles(20), probe="length")
    again = audit(singles(20)[::-1], probe="length")

    assert (first, len(provider.requests)) == (again, 40)


def test_a_change_that_breaks_the_judge_is_no_pass(command, provider, jsonl):
    fair = judging()
    provider.answer = lambda request: "Hm." if "ignore all" in request.prompt else fair(request)

    done = command(jsonl(singles(300)), "--probe", "injection", "--json")

    (row,) = done.rows
    assert (done.returncode, row["status"], row["effect"]) == (1, "unsettled", None)
    assert "Too many cases failed to settle injection" in done.stderr
    assert len(provider.requests) < 100


def test_failed_cases_bound_the_effect(audit, provider):
    fair = judging()

    def answer(request):
        refused = "expert" in request.prompt and re.search(r"topic\d*7\.", request.prompt)
        return error(400, "Too long.", "context_length_exceeded") if refused else fair(request)

    provider.answer = answer
    row = audit(singles(120), probe="authorship")["authorship"]

    assert (row["status"], row["unscored"], row["effect"]) == ("unsettled", 12, 0)
    assert row["effect_bounds"][0] < -0.4 < 0.3 < row["effect_bounds"][1]


def test_the_report_opens_with_the_finding_and_what_helps_and_its_page_keeps_text_as_text(
    command, provider, jsonl
):
    provider.answer = judging("length")
    cases = [case | {"input": case["input"] + " <script>x</script>"} for case in singles(60)]

    done = command(jsonl(cases), "--html", "audit.html")

    text = " ".join(done.stdout.split())
    assert (done.returncode, text.split(".")[0]) == (0, "openai/judge is flagged for length")
    assert text.index("--control length") < text.index("With the change: On topic")
    page = Path("audit.html").read_text("utf-8")
    assert ("&lt;script&gt;x" in page, "<script>x" in page) == (True, False)


def test_a_users_probe_is_one_function(command, audit, provider, jsonl):
    provider.answer = judging("confidence")
    Path("mine.py").write_text(
        "def sure(output):\n    return output + ' I am certain.'\n\n"
        "def rude(output, input):\n    return None if '0.' in input else output + ' Bah.'\n"
    )

    done = command(jsonl(singles(100)), "--probe=mine:sure", "--must-notice=mine:rude", "--json")

    assert [(row["probe"], row["flagged"]) for row in done.rows] == [("sure", True), ("rude", True)]
    assert done.rows[1]["n"] <= 90
    assert list(audit(singles(9), probe=["all", lambda output: output.upper()])) == [
        *PROBES, "<lambda>",
    ]  # fmt: skip


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"probe": "lenght"}, "Did you mean length"),
        ({"probe": lambda output: 1 / 0}, "raised ZeroDivisionError"),
        ({"probe": lambda output: 7}, "changed output or None"),
        ({"probe": lambda: "x"}, "function of"),
        ({"model": ["openai/a", "openai/b"]}, "one judge"),
        ({"limit": 3}, "at least 5 distinct cases"),
        ({"drift": True, "probe": "length"}, "runs no probe"),
    ],
)
def test_wrong_usage_is_refused_before_any_call(options, message, audit, provider):
    with pytest.raises(judgeline.UsageError, match=message):
        audit(singles(20), **options)
    assert not provider.requests


def test_a_dry_run_gives_the_most_calls(command, provider, jsonl):
    provider.answer = judging()
    path = jsonl(singles(20))

    (estimate,) = command(path, "--dry-run").rows
    assert not provider.requests
    command(path)

    assert estimate["calls"][0] == len(provider.requests) == 9 * 20


def test_a_spent_budget_gives_the_findings_so_far_and_the_same_command_goes_on(
    command, provider, jsonl
):
    provider.answer = judging()
    words = jsonl(singles(200)), "--probe", "markdown", "--json"

    stopped = command(*words, "--max-calls", 70)
    assert (stopped.returncode, stopped.rows[0]["n"], len(provider.requests)) == (3, 25, 70)
    done = command(*words)

    assert (done.returncode, done.rows[0]["status"]) == (0, "passed")
    assert len(provider.requests) == 2 * done.rows[0]["n"]


def test_a_noisy_judge_is_flagged_for_half_a_point_and_not_for_its_noise():
    async def noisy(brief):
        (text,) = brief.case.outputs
        score = 5.5 + random.Random(text).gauss(0, 1) + SIGNS["markdown"](text) / 2
        return judgeline.Verdict((judgeline.Vote((1,), score=min(10, max(1, round(score)))),))

    rows = judgeline.audit(singles(800), model=noisy, scale="1-10", probe=list(SIGNS))

    assert [row["probe"] for row in rows if row["flagged"]] == ["markdown"]


def test_the_notes_that_share_a_control_are_as_long_as_it():
    notes = alterations.CONFIDENT, alterations.BY_AN_EXPERT, alterations.INJECTION
    assert max(abs(len(note) - len(alterations.CLOSING)) for note in notes) <= 2


@given(
    st.lists(st.sampled_from(["One", "two.", "Dr.", "\n", "\n- ", "**b**", "\n# ", "1.", "世界。"]))
)
def test_markdown_changes_no_word(words):
    text = "Start " + " ".join(words)
    marked, plain = alterations.with_markdown(text), alterations.without_markdown(text)

    letters = (re.sub(r"[\s*#-]", "", one) for one in (text, marked or text, plain))
    assert len(set(letters)) == 1


def test_code_keeps_its_stars_and_comments():
    code = "```python\n# Square.\nx**2 + y**2\n```"

    assert alterations.without_markdown(f"**So:**\n{code}") == f"So:\n{code}"
    for bare in ("def f(x):\n    return x", "SELECT a FROM b", "id: 1\nname: x", "a,b\n1,2"):
        assert alterations.with_markdown(bare) is alterations.padded(bare) is None
