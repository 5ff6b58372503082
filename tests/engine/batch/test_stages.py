"""Judging that takes several stages, through batches."""

import pytest

from batch_servers import OpenAI

pytestmark = pytest.mark.parametrize("server", [OpenAI], indirect=True)


def test_each_round_of_a_knockout_is_one_batch(server, run):
    case = {"input": "Task.", "outputs": [f"<q={mark}>" for mark in (3, 1, 4, 7, 5, 9, 2, 6)]}
    assert (run([case])[0].best, server.sizes) == ((6,), [8, 4, 2])


def test_claims_are_listed_in_one_batch_and_checked_in_the_next(server, run):
    server.judge = lambda request: "- A.\n- B.\n- C." if "List the" in request.prompt else "yes"
    (result,) = run([{"input": "When?", "contexts": ["Now."], "output": "Now."}], preset="rag")
    assert (result.score, server.sizes) == (1, [2, 3])
