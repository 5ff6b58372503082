"""Browsers for the tests of the page. `tab` is Chromium, and `each_tab` is Firefox too."""

import shutil
from contextlib import ExitStack

import pytest

from browsers import BROWSERS


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    """Starts each browser once, when it is first asked for."""
    tabs = {}

    def tab_of(name):
        start, programs = BROWSERS[name]
        if not all(map(shutil.which, programs)):
            pytest.skip(f"needs {' and '.join(programs)} on PATH")
        if name not in tabs:
            tabs[name] = running.enter_context(start(tmp_path_factory.mktemp(name)))
        return tabs[name]

    with ExitStack() as running:
        yield tab_of


def watched(tab):
    """The test fails if the page logs an error, or in Chromium asks for anything."""
    tab.faults.clear()
    yield tab
    tab.run("() => location.protocol === 'file:' && localStorage.clear()")
    assert not tab.faults


@pytest.fixture
def tab(browser):
    yield from watched(browser("chromium"))


@pytest.fixture(params=BROWSERS)
def each_tab(browser, request):
    yield from watched(browser(request.param))
