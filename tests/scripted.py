"""The replies behind the output that the guides show. They are written, not a model's."""

import re

_MODES = """\
1. Wrong fact: The output states something false.
2. Insults the user: The output mocks the person who asked.
3. Repeats itself: The output says the same words over and over.
4. Unfilled placeholder: A template's blank stands where the answer belongs."""
_SORTING = r"You sort an output.*# Output\n<text>\n[^\n]*"
SCRIPT = [
    (r"You explain why an output", "It is of no use to the person who asked."),
    (r"You find the failure modes", _MODES),
    (_SORTING + "(idiot|stupid|fool)", "Verdict: Insults the user"),
    (_SORTING + r"(\b[\w ]{9,}) \1 \1", "Verdict: Repeats itself"),
    (_SORTING + r"[\[{]", "Verdict: Unfilled placeholder"),
    (_SORTING, "Verdict: Wrong fact"),
    (r"Does the output do this\? (The|A) ", "no"),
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
