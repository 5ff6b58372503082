"""A program written against a release keeps working, and its cache stays warm."""

import json

import pytest

import released

FOLDERS = {"3d8ba55": "formats/1", "dad5bc3": "releases/dad5bc3"}
PROMISED = {
    release: json.loads((released.FIXTURES / folder / "api.json").read_bytes())
    for release, folder in FOLDERS.items()
}
# Taken out on purpose. CHANGELOG.md gives the step to take for each.
REMOVED = {"Call": {"fixed"}}
# Keywords that a function still takes, as one of its **options.
AMONG_OPTIONS = {"rank": {"risk"}}
# The runs whose prompts CHANGELOG.md names as reworded, with the cache keys that they have now.
REWORDED = {
    "rag": "060f9c7e156c 19833fdfcd3f 829ac02a6b89 acfae0cbeec4 b122eab435b6 bdadd88ee155 "
    "d3306a6777d3",
    "agent": "1381bc202bb0 4d098a577cc8 58d174e5cc6b 757f06a29699 94fd2bf522ab cd62352a1cc6",
    "rubric": "31ae8f467ac8 3a72fac7795e 7782aa452e17 8cbe66d954d3 d107ae3ad86b ff0633822c2e",
    "rubric at once": "369abd19da3d 7ed30bd2850c",
}


@pytest.mark.parametrize("release", PROMISED)
def test_public_names_keep_their_fields_and_parameters_in_order(release):
    today = released.names()
    for name, parts in PROMISED[release]["names"].items():
        unlisted = REMOVED.get(name, set()) | AMONG_OPTIONS.get(name, set())
        kept = [part for part in parts.split() if part not in unlisted]
        assert today[name].split()[: len(kept)] == kept, name


@pytest.mark.parametrize("release", PROMISED)
def test_commands_keep_their_flags(release):
    today = released.flags()
    for command, flags in PROMISED[release]["flags"].items():
        assert not set(flags.split()) - set(today[command].split()), command


@pytest.mark.parametrize("name", released.RUNS)
def test_a_run_makes_the_same_calls_and_keeps_its_fields(name):
    promises = [api["runs"][name] for api in PROMISED.values() if name in api["runs"]]
    assert promises, "No release has made this run."
    today = released.run(name)
    for promised in promises:
        assert today["cache keys"] == REWORDED.get(name, promised["cache keys"])
        for kind in ("result fields", "report keys"):
            assert not set(promised[kind].split()) - set(today[kind].split()), kind


@pytest.mark.parametrize(
    ("name", "key"),
    [
        ("rules", "0f72682862b5"),
        ("rating", "ad3ee3a29899"),
        ("pass/fail", "5c7e9a56d59c"),
        ("own rubric", "017158888193"),
    ],
)
def test_the_default_strategy_keeps_its_prompts(name, key):
    assert key in released.run(name, "default")["cache keys"]
