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


@pytest.mark.parametrize("release", PROMISED)
def test_public_names_keep_their_fields_and_parameters_in_order(release):
    today = released.names()
    for name, parts in PROMISED[release]["names"].items():
        kept = [part for part in parts.split() if part not in REMOVED.get(name, ())]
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
        assert today["cache keys"] == promised["cache keys"]
        for kind in ("result fields", "report keys"):
            assert not set(promised[kind].split()) - set(today[kind].split()), kind
