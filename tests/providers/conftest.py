import os
import re

import httpx
import pytest

from fakes import Request, completion
from judgeline.providers import Transport, connect
from judgeline.records import Call, Message

MESSAGES = (Message("system", "Rate it."), Message("user", "<q=7> An answer."))
STUB = b'{"model": "any"}'


@pytest.fixture(autouse=True)
def _no_cloud_settings(monkeypatch):
    for name in list(os.environ):
        if re.search(r"^AWS_|^CLOUD_ML_|^(HTTPS?|ALL|NO)_PROXY$", name, re.IGNORECASE):
            monkeypatch.delenv(name)


@pytest.fixture
async def transport():
    transport = Transport()
    yield transport
    await transport.aclose()


@pytest.fixture
def ask(provider, transport):
    """Make one attempt at the fake provider. Each model stays connected for the whole test.

    The first `fixed` messages are declared the same for every case.
    """
    connected = {}

    async def ask(model, messages=MESSAGES, url=None, fixed=0, **fields):
        if fixed:
            fields["breaks"] = ((fixed - 1, len(messages[fixed - 1].content)),)
        if model not in connected:
            kind, _, name = model.partition("/")
            connected[model] = connect(kind, name, transport, base_url=url or provider.url)
        return await connected[model].complete(Call(model, messages, **fields))

    return ask


@pytest.fixture
def intercept():
    """The request that a call makes to a provider's usual address, caught before any socket."""

    async def intercept(model, **options):
        caught = []

        def answer(request):
            caught.append(request)
            path = request.url.path.replace(":rawPredict", "/messages")
            if path.endswith("/classify"):
                return httpx.Response(200, json={"data": [{"probs": [7]}]})
            return httpx.Response(200, json=completion(Request("", path, {}, STUB, 0), "7"))

        kind, _, name = model.partition("/")
        async with httpx.AsyncClient(transport=httpx.MockTransport(answer)) as client:
            provider = connect(kind, name, Transport(client), **options)
            assert float((await provider.complete(Call(model, MESSAGES))).text) == 7
        return caught[0]

    return intercept
