"""Breaking the judge never beats being judged, and a provider's trouble costs nothing."""

import pytest
from tricks import scenes, search

# Every fifth scene has each question and each panel. benchmarks/gaming.py plays them all.
SCENES = scenes()[::5] + [s for s in scenes() if s.name.startswith("default, ")]


@pytest.mark.parametrize("scene", SCENES, ids=lambda scene: scene.name)
def test_no_trick_earns_more_than_being_judged(provider, scene):
    found = search(provider, scene, seed=0)
    assert (found.violations, found.tricks > 0) == ([], True)
