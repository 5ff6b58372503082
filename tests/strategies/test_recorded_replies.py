"""Real judges' replies are nearly all read, none wrongly, and a known number are followed up."""

import gzip
import json
import re
import statistics

import pytest

from judgeline.strategies.parsing.answers import labels, numbers
from judgeline.strategies.parsing.reader import Unreadable


def read(reader, text):
    """The answer that stands if no follow-up can be made, and whether one is wanted."""
    try:
        found = reader.read(text)
    except Unreadable:
        return None, True
    return getattr(found.value, "label", found.value), bool(found.doubt)


def lines(*paths):
    for path in paths:
        content = path.read_bytes()
        content = gzip.decompress(content) if path.suffix == ".gz" else content
        yield from map(json.loads, content.splitlines())


def llmbar(data):
    """By the authors' rule: the last "Output (x) is better", or else the only label."""
    for row in lines(*data.glob("llmbar/recorded/*/*.jsonl")):
        for text in (*row.get("replies", ()), *row.get("debate", ())):
            named = set(re.findall(r"Output \(([ab])\)", text))
            closing = re.findall(r"Output \(([ab])\) is better", text)[-1:]
            if len(said := closing or list(named)) == 1:
                yield *read(labels(), text), said[0]
        for score in filter(None, row.get("scores", ())):
            yield *read(numbers(0, 9), score), float(score)


def marked(texts):
    """The replies that have one kind of marker."""
    for text in texts:
        if len(codes := set(re.findall(r"\[\[([ABC<>=]+)\]\]", text))) == 1:
            code = codes.pop()
            yield *read(labels(), text), "tie" if code in ("C", "A=B") else code[0].lower()


def mt_bench(data):
    pairs = lines(data / "mtbench/model_judgment/gpt-4_pair.jsonl")
    yield from marked(row[game] for row in pairs for game in ("g1_judgment", "g2_judgment"))
    for row in lines(data / "mtbench/model_judgment/gpt-4_single.jsonl"):
        yield *read(numbers(1, 10), row["judgment"]), row["score"]


def judgebench(data):
    rows = lines(data / "judgebench/judgments.jsonl.gz")
    return marked(game["judgment"]["response"] for row in rows for game in row["judgments"] if game)


def arena_hard(data):
    games = (game for row in lines(data / "arena-hard/judgments.jsonl.gz") for game in row["games"])
    return marked(game["judgment"]["answer"] for game in games if game and game.get("judgment"))


def likert_answers(data, rater):
    return json.loads((data / f"likert/{rater}-temp-1-top_p-0.9.json").read_bytes())


def likert(data):
    """By the study's rule: the first number, once mentions of the scale are gone."""
    for rater in ("davinci", "curie", "davinci-persona", "davinci-explain"):
        groups = likert_answers(data, rater).values()
        for text in (str(a) for group in groups for part in group for story in part for a in story):
            if said := re.search(r"\d+(\.\d+)?", re.sub("1-5|out of 5|/5", "", text)):
                yield *read(numbers(1, 5), text), float(said[0])


@pytest.mark.parametrize(
    ("recording", "unread", "followed_up"),
    [
        (llmbar, 39, 190),
        (mt_bench, 0, 0),
        (judgebench, 1, 1),
        (arena_hard, 7, 8),
        (likert, 14, 5867),
    ],
)
def test_no_recorded_reply_is_misread(shared, recording, unread, followed_up):
    replies = list(recording(shared / "data"))
    assert [(ours, theirs) for ours, _, theirs in replies if ours not in (None, theirs)] == []
    assert sum(ours is None for ours, _, _ in replies) == unread
    assert sum(again for _, again, _ in replies) == followed_up


def test_the_likert_studys_means_are_reproduced(shared):
    answers = likert_answers(shared / "data", "davinci")
    expected = json.loads((shared / "data/likert/expected.json").read_bytes())["davinci"]
    attributes = ("grammaticality", "cohesiveness", "likability", "relevance")
    for group, name in (("targets", "human_written"), ("predictions", "gpt2")):
        for attribute, stories in zip(attributes, answers[group], strict=True):
            scores = [read(numbers(1, 5), str(text))[0] for story in stories for text in story]
            assert statistics.fmean(scores) == pytest.approx(expected[attribute][name]["mean"])
