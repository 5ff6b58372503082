"""The `sh` and `python` blocks of each page run, in order, and print its `output` blocks."""

import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from fakes import by_marks
from scripted import scripted

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


def answer(request):
    """Prefers the output that comes first in the alphabet, in whichever order it is shown."""
    if reply := scripted(request):
        return reply
    outputs = re.findall(
        r"# Output(?: \(.\))?\n<text>\n(.*)", request.body["messages"][-1]["content"]
    )
    if len(outputs) == 2:
        return f"Output ({'ab'[outputs[0] > outputs[1]]}) is better."
    return "3" if outputs else by_marks(request)


@pytest.mark.parametrize(
    "page", [p for p in PAGES if blocks(p, "(?:sh|python)")], ids=lambda page: page.stem
)
def test_the_commands_and_code_of_a_page_run(page, provider, warm_command):
    if "jq " in "".join(blocks(page, "sh")) and not shutil.which("jq"):
        pytest.skip("needs jq")
    provider.answer = answer
    shutil.copytree(ROOT / "fixtures", "fixtures")
    script = ""
    for code in blocks(page, "python"):
        if named := re.match(r"# (\w+\.py)\n", code):
            Path(named[1]).write_text(code, "utf-8")
        else:
            script += code
    programs = [warm_command.parent, Path(sys.executable).parent, os.environ["PATH"]]
    env = os.environ | {
        "PATH": os.pathsep.join(map(str, programs)),
        "OPENAI_BASE_URL": provider.url,
    }
    commands = [["bash", "-euo", "pipefail", "-c", "\n".join(blocks(page, "sh"))]]
    printed = []
    for command in commands + [[sys.executable, "-c", script]] * bool(script):
        done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=120)
        assert done.returncode == 0, done.stderr
        assert not re.search("First problem|are not ok|were not judged", done.stderr), done.stderr
        printed += done.stdout.splitlines()
    assert not set("".join(blocks(page, "output")).splitlines()) - set(printed)


def test_the_tutorials_layer_does_what_it_says(judge, provider):
    code = next(
        code for code in blocks(ROOT / "docs/extending.md", "python") if "def counting" in code
    )
    exec(code, names := {})
    case = {"input": "Task.", "output_1": "<q=1> two", "output_2": "<q=9> three words"}
    different, equal = judge([case, case | {"output_2": "<q=1> two"}], strategy=names["counting"])
    assert (different.winner, equal.winner, equal.usage.calls) == (2, "tie", 0)
    assert sorted(re.findall(r"shown: (.*)", "".join(provider.prompts))) == ["[2, 3]", "[3, 2]"]


def test_the_example_config_is_valid(cli, jsonl):
    (config,) = blocks(ROOT / "docs/limits.md", "toml")
    Path("judgeline.toml").write_text(config)
    shutil.copy(ROOT / "fixtures/pairs.jsonl", ".")
    (estimate,) = cli("run", "--sweep", *tomllib.loads(config)["sweeps"], "--dry-run").rows
    assert set(estimate["models"]) == {"fleet/judge-70b", "fleet/judge-8b", "team/gpt-6.1-sol"}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8").lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", one).replace(" ", "-") for one in headings]
