import ssl

import pytest

import judgeline
from batch_servers import Anthropic, Gemini, OpenAI
from judgeline.providers.batches import base
from judgeline.providers.http import transport


@pytest.fixture(params=[OpenAI, Anthropic, Gemini])
def server(request):
    with request.param() as server:
        yield server


@pytest.fixture
def run(server, monkeypatch):
    """`judgeline.run` through the server's batches."""
    monkeypatch.setattr(base, "REQUESTS_A_SECOND", 10_000)
    # The fakes speak plain HTTP, and loading certificates would take most of each run.
    monkeypatch.setattr(transport, "tls_context", lambda: ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT))
    usual = {"model": server.model, "base_url": server.url, "batch": True, "poll": 0.002}
    return lambda cases, **options: judgeline.run(cases, **usual | options)
