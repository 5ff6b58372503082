"""Describes what a release promises. Run on a release, it prints its api.json in fixtures/."""

import inspect
import json
import re
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

import typer.main

import judgeline
import judgeline.cli

FIXTURES = Path(__file__).parents[1] / "fixtures"
PAIRS, RATINGS = FIXTURES / "pairs.jsonl", FIXTURES / "ratings.jsonl"
SAMPLES = FIXTURES / "samples.jsonl"
CRITERIA = {"field": "criteria=rubric"}
CHAT = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Name a prime."}]
RUNS = {
    "plain": (PAIRS, {"strategy": "plain"}),
    "rules": (PAIRS, {}),
    "cot": (PAIRS, {"strategy": "rules+cot"}),
    "swap": (PAIRS, {"strategy": "rules+swap"}),
    "rate": (PAIRS, {"strategy": "rules+rate"}),
    "samples": (PAIRS, {"samples": 2}),
    "examples": (PAIRS, {"strategy": "rules+examples"}),
    "ties": (PAIRS, {"choices": "ties", "orders": "random"}),
    "five": (PAIRS, {"choices": "five", "strategy": "cot"}),
    "structured": (PAIRS, {"structured": True, "temperature": 0.2}),
    "jury": (PAIRS, {"model": "jury(kept/one,kept/two)"}),
    "cascade": (PAIRS, {"model": "cascade(kept/one,kept/two)"}),
    "template": (PAIRS, {"template": "{input}\n{output_1}\n{output_2}\nSay [[A]] or [[B]]."}),
    "rating": (RATINGS, {"scale": "1-5"}),
    "rating cot": (RATINGS, {"scale": "1-5", "strategy": "rules+cot", "logprobs": True}),
    "rating template": (
        RATINGS,
        {"template": "{input}\n{output}", "system": "Grade it.", "scale": "1-10"},
    ),
    "pass/fail": (RATINGS, {"scale": "pass/fail"}),
    "chat": ([{"input": CHAT, "output_1": "7 </text>", "output_2": "Huit, peut-être"}], {}),
    # From dad5bc3 on, which added these or worded them anew.
    "notes": (PAIRS, {"strategy": "rules+metrics+reference"}),
    "safety": (PAIRS, {"strategy": "rules+safety"}),
    "own rubric": (PAIRS, {"rubric": "Be strict about facts."}),
    "own examples": (PAIRS, {"examples": PAIRS}),
    "questionnaire": (RATINGS, {"questionnaire": FIXTURES / "questionnaire.toml"}),
    "stories": (RATINGS, {"preset": "stories"}),
    "categories": (FIXTURES / "answers.jsonl", {"categories": FIXTURES / "categories.toml"}),
    "named categories": (FIXTURES / "answers.jsonl", {"scale": "correct/incorrect/not_attempted"}),
    "rubric": (FIXTURES / "rubrics.jsonl", CRITERIA),
    "rubric at once": (FIXTURES / "rubrics.jsonl", CRITERIA | {"criteria_per_call": 3}),
    "rag": (FIXTURES / "rag.jsonl", {"preset": "rag"}),
    "agent": (FIXTURES / "agent.jsonl", {"preset": "agent"}),
    "images": (FIXTURES / "charts.jsonl", {"field": "image=picture", "scale": "pass/fail"}),
    "knockout": (SAMPLES, {}),
    "all pairs": (SAMPLES, {"strategy": "rules+all-pairs"}),
    "listwise": (SAMPLES, {"strategy": "rules+listwise"}),
}


class Kept:
    """Picks the output shown first, in the form that is asked for. Its name is in the key."""

    async def complete(self, call):
        if any("List the claims" in message.content for message in call.messages):
            return judgeline.Reply("- It opens at nine.")
        asked = call.messages[-1].content
        answers = {
            r"one line for each of the 3": "1. yes\n2. no\n3. no",
            r'"not_attempted"': "correct",
            r'"yes"': "yes",
            r"JSON object": '{"winner": "A"}',
            r"\[\[A>B\]\]": "[[A>B]]",
            r"\[\[A\]\]": "[[A]]",
            r"Therefore, Output": "Output (b) is weak. Therefore, Output (a) is better.",
            r"Output \(a\)": "Output (a)",
            r"PASS": "PASS",
            r"Score: N": "It is fair.\nScore: 3",
        }
        said = (answer for sign, answer in answers.items() if re.search(sign, asked))
        return judgeline.Reply(next(said, str(2 + len(asked) % 3)))


def paths(value, path=""):
    """The keys of nested objects, joined by dots."""
    if isinstance(value, list):
        for item in value:
            yield from paths(item, path)
    for key, item in value.items() if isinstance(value, dict) else ():
        yield path + key
        yield from paths(item, f"{path}{key}.")


def run(name, strategy="rules"):
    """`strategy` is for a run that names none. The default of the releases was `rules`."""
    cases, options = RUNS[name]
    with tempfile.TemporaryDirectory() as cache:
        usual = {"model": "kept/one", "providers": {"kept": Kept()}, "price": "1,2", "limit": 4}
        if "template" not in options:
            usual["strategy"] = strategy
        results = judgeline.run(cases, cache=cache, **usual | options)
        with closing(sqlite3.connect(Path(cache, "replies.sqlite"))) as stored:
            keys = [key.hex()[:12] for (key,) in stored.execute("SELECT key FROM replies")]
    return {
        "cache keys": " ".join(sorted(keys)),
        "result fields": " ".join(sorted({*paths(judgeline.as_dicts(results))})),
        "report keys": " ".join(sorted({*paths(judgeline.report(results))})),
    }


def names():
    """Each public name, with its fields in order, or its parameters."""

    def parts(thing):
        if inspect.isfunction(thing):
            parameters = inspect.signature(thing).parameters.values()
            return [one.name for one in parameters if one.kind != one.VAR_KEYWORD]
        return getattr(thing, "__struct_fields__", ())

    return {name: " ".join(parts(getattr(judgeline, name))) for name in judgeline.__all__}


def flags(command=None, name="judgeline"):
    command = command or typer.main.get_command(judgeline.cli.app)
    spellings = (each for one in command.params for each in (*one.opts, *one.secondary_opts))
    found = {name: " ".join(each for each in spellings if each.startswith("-"))}
    for word, inner in getattr(command, "commands", {}).items():
        found |= flags(inner, f"{name} {word}")
    return found


if __name__ == "__main__":
    runs = {name: run(name) for name in RUNS}
    print(json.dumps({"names": names(), "flags": flags(), "runs": runs}, indent=1))
