"""The replies behind the output that the guides show. They are written, not a model's."""

import re

SCRIPT = [
    (r"Jane Austen, in 1815.*not_attempted", "correct"),
    (r"Sydney\..*not_attempted", "incorrect"),
    (r"I don't know\..*not_attempted", "not_attempted"),
    (r"# Criterion\n<text>\nSays to|careless.*# Criterion\n<text>\nBlames", "yes"),
    (r"# Criterion\n", "no"),
    (r"List the claims.*nine", "- The museum opens at nine.\n- Entry to the museum is free."),
    (r"List the claims.*guide dog", "- Only guide dogs may come in."),
    (r"# Claim\n<text>\nEntry", "no"),
    (r"all that the reference answer gives", "partly"),
    (r"# Claim\n|Does the output address", "yes"),
    (r"makes tool call.*9000", "no"),
    (r"makes tool call", "yes"),
    (r"attached image 1.*Three\.", "PASS"),
    (r"attached image 1", "FAIL"),
    (r"less dense than.*to 10 |parcel came late.*to 10 ", "9"),
    (r"reflects the sea.*to 10 ", "2"),
]


def scripted(request):
    """The first reply whose expression is in the prompt, or None."""
    return next((reply for sign, reply in SCRIPT if re.search(sign, request.prompt, re.S)), None)
