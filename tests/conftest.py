import gc
import json
import os
import re
import signal
import subprocess
import sys
import threading
from pathlib import Path

import hypothesis
import pytest

import judgeline
import warm
from clocked import HttpServer, fake_clock
from fakes import FakeProvider

SHARED = Path(__file__).parents[2] / "shared"
COMMAND = str(Path(sys.executable).with_name("judgeline"))
PROVIDER_VARIABLE = re.compile(
    r"_API_KEY$|_TOKEN|_BASE_URL$|^(AZURE_OPENAI|OPENAI|ANTHROPIC|GOOGLE|OLLAMA|JUDGELINE)_"
)

hypothesis.settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=50
)
hypothesis.settings.load_profile("seeded")


class _PlainFolders:
    """The checkout has an `__init__.py`, so pytest would import it again under its folder's name.

    That fails in a folder such as `judgeline-main`, whose name no module can have.
    """

    def pytest_collect_directory(self, path, parent):
        return pytest.Dir.from_parent(parent, path=path)


def pytest_configure(config):
    config.pluginmanager.register(_PlainFolders())  # This file's own hooks do not reach above it.


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """The imported libraries are millions of objects, and a scan of them stalls a test."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.set_threshold(50_000)  # As in the command.
        gc.enable()


@pytest.fixture(autouse=True)
def _no_session_left_open():
    """A session that a test leaves open would keep its thread and sockets for the next test."""
    earlier = set(threading.enumerate())
    yield
    for thread in set(threading.enumerate()) - earlier:
        if thread.name == "judgeline":
            thread.join(5)  # A session that was dropped on its own thread is still closing.
            assert not thread.is_alive(), "The test left a session open."


@pytest.fixture(autouse=True)
def _signals_left_alone():
    """The command takes over SIGTERM, which in this process would outlast the test."""
    handler = signal.getsignal(signal.SIGTERM)
    yield
    assert signal.signal(signal.SIGTERM, handler) == handler, "The test took over SIGTERM."


@pytest.fixture(autouse=True)
def _isolated(_no_session_left_open, tmp_path, monkeypatch):
    """Each test has its own folder and cache, and sees none of the user's keys."""
    for name in list(os.environ):
        if PROVIDER_VARIABLE.search(name):
            monkeypatch.delenv(name)
    monkeypatch.setenv("JUDGELINE_CACHE", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def _own_modules_forgotten(tmp_path, monkeypatch):
    """Loading a user's module puts its folder on the path, where it would hide a later test's."""
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield
    for module in tmp_path.glob("*.py"):
        if str(getattr(sys.modules.get(module.stem), "__file__", "")).startswith(str(tmp_path)):
            del sys.modules[module.stem]


@pytest.fixture
def provider():
    with FakeProvider() as server:
        yield server


@pytest.fixture
def judge(provider):
    """`judgeline.run` against the fake provider."""

    def run(cases, **options):
        return judgeline.run(cases, **{"model": "openai/judge", "base_url": provider.url} | options)

    return run


@pytest.fixture
def clocked():
    """A provider on a fake clock, so that calls can be counted however busy the machine is."""
    with fake_clock() as runner:
        yield HttpServer(runner)


@pytest.fixture(scope="session")
def warm_command():
    with warm.command() as program:
        yield program


@pytest.fixture
def cli(warm_command):
    """Run the command. `.rows` is its standard output, parsed, if that is NDJSON.

    With options for the process, such as `env`, it starts afresh from `cli.command`.
    """

    def run(*arguments, stdin=None, timeout=120, **options):
        done = subprocess.run(
            [COMMAND if options else warm_command, *map(str, arguments)],
            input=stdin or "",
            capture_output=True,
            encoding="utf-8",
            timeout=timeout,
            **options,
        )
        assert "Traceback" not in done.stderr, done.stderr
        lines = done.stdout.split("\n")[:-1] if done.stdout.startswith("{") else []
        done.rows = [json.loads(line) for line in lines]
        return done

    run.command = COMMAND
    return run


@pytest.fixture
def jsonl(tmp_path):
    """Write rows to a file, and return its path."""

    def write(rows, name="cases.jsonl"):
        path = tmp_path / name
        path.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
        return path

    return write


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        pytest.skip("needs the public data and tools in ../shared")
    return SHARED
