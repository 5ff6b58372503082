import pytest

from tables import TEMPLATE, as_said


@pytest.fixture
def settle(provider, judge):
    """`judgeline.run` of pass or fail, with a promise of 90%."""
    provider.answer = as_said
    usual = {"template": TEMPLATE, "scale": "pass/fail", "agreement": 0.9, "concurrency": 16}
    return lambda rows, **options: judge(rows, **usual | options)


@pytest.fixture
def flags(provider, tmp_path):
    provider.answer = as_said
    (tmp_path / "prompt.txt").write_text(TEMPLATE)
    judge = "-m", "openai/judge", "--base-url", provider.url, "--concurrency", 16
    return *judge, "--template", "prompt.txt"
