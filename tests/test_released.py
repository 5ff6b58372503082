"""A program written against a release keeps working, and its cache stays warm."""

import json

import pytest

import released

PROMISED = json.loads((released.FIXTURES / "formats/1/api.json").read_text("utf-8"))
# Taken out on purpose. CHANGELOG.md gives the step to take for each.
REMOVED = {"Call": {"fixed"}}


def test_public_names_keep_their_fields_and_parameters_in_order():
    today = released.names()
    for name, parts in PROMISED["names"].items():
        kept = [part for part in parts.split() if part not in REMOVED.get(name, ())]
        assert today[name].split()[: len(kept)] == kept, name


def test_commands_keep_their_flags():
    today = released.flags()
    for command, flags in PROMISED["flags"].items():
        assert not set(flags.split()) - set(today[command].split()), command


@pytest.mark.parametrize("name", PROMISED["runs"])
def test_a_run_makes_the_same_calls_and_keeps_its_fields(name):
    promised, today = PROMISED["runs"][name], released.run(name)
    assert today["cache keys"] == promised["cache keys"]
    for kind in ("result fields", "report keys"):
        assert not set(promised[kind].split()) - set(today[kind].split()), kind
