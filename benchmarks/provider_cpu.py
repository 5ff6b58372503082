"""CPU time that one attempt takes in the provider: body, transport, reply and headers."""

import asyncio
import statistics
import time

import uvloop
from harness import header, rating, row, simulator

from judgeline.providers import Transport, connect
from judgeline.records import Call, Message

IN_FLIGHT, EACH, ROUNDS = 256, 12, 5
MESSAGES = (Message("system", "Rate it. " * 100), Message("user", rating(0)["output"]))


async def microseconds(kind, url):
    transport = Transport()
    call = Call(f"{kind}/judge", MESSAGES, breaks=((0, len(MESSAGES[0].content)),))
    provider = connect(kind, "judge", transport, base_url=url)

    async def worker():
        for _ in range(EACH):
            assert (await provider.complete(call)).text

    figures = []
    for _ in range(ROUNDS):
        start = time.process_time()
        await asyncio.gather(*(worker() for _ in range(IN_FLIGHT)))
        figures.append((time.process_time() - start) / (IN_FLIGHT * EACH) * 1e6)
    await transport.aclose()
    return statistics.median(figures)


if __name__ == "__main__":
    header("Protocol", "µs of CPU a call")
    with simulator("--latency", 0.05, "--rpm", 10**8, "--tpm", 10**12) as server:
        for kind in ("openai", "anthropic", "gemini"):
            row(kind, round(uvloop.run(microseconds(kind, server.url))))
