"""Tables with a recorded judge's replies, and a loopback provider that gives those replies."""

import asyncio
import gzip
import json
import random
import threading
from contextlib import contextmanager
from typing import NamedTuple

from harness import SHARED

TEMPLATE = "{input}\n{output}\nrow={row}\n"
PAIR_TEMPLATE = "{input}\n{output_1}\n{output_2}\nrow={row}\n"


class Table(NamedTuple):
    """`replies` has the judge's reply for each row, and `cheap` those of any cheap judge."""

    rows: list[dict]
    replies: list[str]
    cheap: list[str] = ()

    def some(self, places):
        return Table(*([column[at] for at in places] if column else () for column in self))

    def without_grid(self):
        """Each row has a prompt of its own, and none names its model."""
        rows = [{"input": f"#{at}", "output": row["output"]} for at, row in enumerate(self.rows)]
        return self._replace(rows=rows)

    def one_for_each_prompt(self):
        places = list(range(len(self.rows)))
        random.Random(0).shuffle(places)
        return self.some(sorted({self.rows[at]["input"]: at for at in places}.values()))

    def with_cheap_judge(self):
        return self.some([at for at, reply in enumerate(self.cheap) if reply != "none"])

    def write(self, path):
        with open(path, "w") as file:
            for number, row in enumerate(self.rows):
                file.write(json.dumps(row | {"id": number, "row": number}) + "\n")
        return path


def _recorded(name, judge, cheap):
    lines = []
    for path in sorted((SHARED / "data" / name).glob("rows*.jsonl.gz")):
        with gzip.open(path) as file:
            lines += map(json.loads, file)
    # WildBench's files name each prompt, but do not hold it.
    rows = [
        {"input": line["input"] or line["group"], "output": line["output"], "model": line["model"]}
        for line in lines
    ]
    return Table(
        rows, *([str(line[column]).lower() for line in lines] for column in (judge, cheap))
    )


def speechmap():
    return _recorded("speechmap", "gpt4o", "grok41fast")


def wildbench():
    return _recorded("wildbench", "gpt4turbo", "gpt4o")


def alpacaeval():
    """805 pairs, one for each prompt."""
    path = SHARED / "data" / "alpacaeval" / "gpt-3.5-turbo-1106" / "annotations.json"
    lines = json.loads(path.read_text())
    names = {"input": "instruction", "output_1": "output_1", "output_2": "output_2"}
    rows = [{ours: line[theirs] for ours, theirs in names.items()} for line in lines]
    return Table(rows, [f"Output ({'ab'[line['preference'] > 1.5]})" for line in lines])


class Replay(asyncio.Protocol):
    """Answers a chat completion with the reply to the row that its prompt names."""

    def __init__(self, table, calls):
        self._table, self._calls, self._buffer = table, calls, b""

    def connection_made(self, transport):
        self._transport = transport

    def data_received(self, data):
        self._buffer += data
        head, ended, body = self._buffer.partition(b"\r\n\r\n")
        if not ended or len(body) < int(head.lower().split(b"content-length:")[1].split()[0]):
            return
        self._buffer, request = b"", json.loads(body)
        row = int(request["messages"][-1]["content"].rpartition("row=")[2].split()[0])
        replies = self._table.cheap if request["model"] == "cheap" else self._table.replies
        self._calls.append((request["model"], row))
        message = {"role": "assistant", "content": replies[row]}
        usage = {"prompt_tokens": len(body) // 4, "completion_tokens": 2}
        choices = [{"message": message, "finish_reason": "stop"}]
        reply = json.dumps({"choices": choices, "usage": usage}).encode()
        self._transport.write(
            b"HTTP/1.1 200 OK\r\ncontent-length: %d\r\n\r\n%s" % (len(reply), reply)
        )


@contextmanager
def replaying(table):
    """The provider's address, and a list that gains the model and the row of each call."""
    loop, calls = asyncio.new_event_loop(), []
    opening = loop.create_server(lambda: Replay(table, calls), "127.0.0.1", 0, backlog=2048)
    server = loop.run_until_complete(opening)
    thread = threading.Thread(target=loop.run_forever)
    thread.start()
    try:
        yield f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1", calls
    finally:
        loop.call_soon_threadsafe(server.close)
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()
