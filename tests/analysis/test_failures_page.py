"""The page of `explain`, in which each failure mode leads to its cases."""

import json
from pathlib import Path

import pytest

import judgeline
import planted
from planted import RATES

pytestmark = pytest.mark.xdist_group("browsers")

HOSTILE = "<img src=x onerror=alert(1)> & co"


def write(provider, *inputs):
    """The page, and the rows by mode. The writer gives "Cut off" a name with markup."""

    def answer(request):
        prompt = request.prompt
        if planted.step(prompt) == "write":
            return planted.reply(prompt).replace('"Cut off"', json.dumps(HOSTILE))
        if planted.step(prompt) == "sort" and planted.SIGNS["Cut off"] in prompt:
            return "It stops early.\nVerdict: img src x onerror alert(1) & co"
        return planted.reply(prompt)

    provider.answer, path = answer, Path("failures.html").resolve()
    rows = judgeline.explain(*inputs, base_url=provider.url, sample=20, html=path)
    return path, {row["mode"]: row for row in rows}


def test_a_share_leads_to_its_cases_and_the_judges_reasons_and_takes_no_labels(tab, provider):
    path, rows = write(provider, list(planted.results(200)))

    tab.open(path, "#view=label").click(".plot a", f"{rows[HOSTILE]['share']:.1%}")

    assert tab.text(".pager [role=status]").endswith(f"of {rows[HOSTILE]['count']}")
    assert all(HOSTILE in entry for entry in tab.texts(".list a"))
    assert "It stops early." in tab.text("article .vote")
    assert (tab.texts("nav a"), tab.texts("img, .own-label")) == (["Summary", "Cases"], [])


def test_each_of_two_rates_leads_to_the_cases_of_its_own_run(tab, provider):
    later = planted.results(200, 1, RATES | {"Wrong language": 0.6})
    path, rows = write(provider, list(planted.results(200)), list(later))
    grown = rows["Wrong language"]

    tab.open(path).click(".figures a", f"{grown['rate']:.1%}")

    assert tab.text(".pager [role=status]").endswith(f"of {grown['count']}")
    assert all("Wrong language, the second run" in entry for entry in tab.texts(".list a"))
