"""A template that rates needs a scale, and is refused without one before any call."""

from pathlib import Path

import pytest

import judgeline
from fakes import pair
from judgeline import UsageError

RATES = "Rate {output} from 1 to 5."
ONE = {"input": "Task.", "output": "<q=5>"}


@pytest.mark.parametrize(
    ("cases", "options"),
    [
        ([ONE], {}),
        ([ONE], {"pattern": r"(\d)"}),
        ([ONE], {"model": "jury(openai/a,openai/b)"}),
        ([ONE], {"strategy": "metrics", "template": RATES + " {notes}"}),
        ([pair(0)], {"strategy": "rate"}),
    ],
)
def test_python_refuses(judge, provider, cases, options):
    with pytest.raises(UsageError, match="--scale 1-5"):
        judge(cases, **{"template": RATES} | options)
    assert not provider.requests


@pytest.mark.parametrize("command", [("run", "cases.jsonl"), ("serve", "--port", "0")])
def test_the_command_and_the_server_refuse(cli, jsonl, provider, command):
    jsonl([ONE])
    Path("prompt.txt").write_text(RATES)
    done = cli(*command, "-m", "openai/j", "--base-url", provider.url, "--template", "prompt.txt")
    assert (done.returncode, provider.requests) == (2, [])
    assert "--scale 1-5" in done.stderr


def test_a_reward_is_refused_when_it_is_made_and_with_a_scale_a_perfect_answer_earns_1(provider):
    options = {"model": "openai/judge", "base_url": provider.url, "template": RATES}
    with pytest.raises(UsageError, match="scale='1-5'"):
        judgeline.reward(**options)
    with judgeline.reward(**options, scale="1-5") as reward:
        assert reward(["Task."], ["<q=5>"]) == [1]


def test_a_template_for_pairs_needs_none(provider):
    options = {"model": "openai/judge", "base_url": provider.url, "relative": True}
    with judgeline.reward(**options, template="{output_1} or {output_2}?") as reward:
        assert reward(["Task."] * 2, ["<q=5>", "<q=2>"]) == [1, 0]
