"""Tables whose text mostly shows the judge's answer, and the judge that a proxy learns from."""

import random
import re

WORDS = {
    "pass": ("clear", "sound", "exact", "helpful", "complete"),
    "fail": ("sorry", "cannot", "wrong", "vague", "broken"),
    "unsure": ("perhaps", "partly", "maybe", "roughly", "somewhat"),
}
FILLER = [f"word{number}" for number in range(200)]
# The judge reads the answer from a column, which the proxy does not see.
TEMPLATE = "{input}\n{output}\nid={row} say={say}"
PAIR_TEMPLATE = "{input}\n{output_1}\n{output_2}\nid={row} say={say}"


def text(draw, looks):
    return " ".join([*draw.sample(WORDS[looks], 2), *draw.sample(FILLER, 6)])


def table(count=1200, noise=0.02, answers=("pass", "fail"), replies=None):
    """`say` is the judge's reply. In a share of the rows, the `noise`, the text gives no clue."""
    draw, rows = random.Random(count), []
    for number in range(count):
        answer = draw.choice(answers)
        looks = draw.choice(answers) if draw.random() < noise else answer
        say = draw.choice(replies[answer]) if replies else answer
        case = {"input": f"Task {number}.", "output": text(draw, looks)}
        rows.append({"id": number, **case, "row": number, "say": say})
    return rows


def as_said(request):
    return re.search(r"say=(.*)", request.prompt)[1]


def rows_asked(requests):
    return [int(re.search(r"id=(\d+)", request.prompt)[1]) for request in requests]
