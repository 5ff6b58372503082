"""Replies that SmolLM3-3B gave in the benchmark of prompts, through the whole stack."""

import json
from pathlib import Path

import pytest

from fakes import pair

LINES = (Path(__file__).parents[2] / "fixtures/live_replies.jsonl").read_text("utf-8").splitlines()
SINGLE = {"input": "Name a prime.", "output": "Seven.", "rubric": ["Names a number."]}
ASKED = {
    "pair": (pair(0), {"orders": "first"}),
    "pass/fail": (SINGLE, {"scale": "pass/fail"}),
    "yes/no": (SINGLE, {"field": {"criteria": "rubric"}}),
    "1-10": (SINGLE, {}),
}


@pytest.mark.parametrize("given", list(map(json.loads, LINES)))
def test_a_live_reply_is_read_or_followed_up(judge, provider, given):
    replies = iter([given["reply"], given["follow_up"]])
    provider.answer = lambda request: next(replies)
    case, options = ASKED[given["asked"]]

    (result,) = judge([case], **options)

    assert (result.winner or result.score) == given["answer"]
    assert len(provider.requests) == (2 if given["follow_up"] else 1)
