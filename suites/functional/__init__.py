"""The judge `tests`: run the Python in a response against the case's tests, in a sandbox."""

from ...config.judging import JudgeOptions
from ...records import Vote
from ...strategies.brief import Brief, Judge, Verdict, View
from ...strategies.concurrency import together
from .figures import PassAtK


def judge(options: JudgeOptions) -> Judge:
    """Scores an output 1 or 0. Of a pair, passing beats failing, and anything else is a tie.

    Runs one trial program now, and raises `UsageError` if there is no sandbox that works.
    """
    from .program import program_of
    from .sandbox import working_sandbox

    sandbox = working_sandbox(options.test_timeout, options.test_memory, options.unsafe_no_sandbox)

    async def run_tests(brief: Brief) -> Verdict:
        numbers = sorted({number for view in brief.views for number in view})
        programs = [program_of(brief.case, output) for output in brief.shown(tuple(numbers))]
        outcomes = dict(zip(numbers, await together([*map(sandbox.run, programs)]), strict=True))

        def vote(view: View) -> Vote:
            if len(view) == 1:
                passed, reason = outcomes[view[0]]
                return Vote(view, reason, score=float(passed))
            one, two = outcomes[1], outcomes[2]
            text = f"Output 1: {one.reason}\nOutput 2: {two.reason}"
            if one.passed == two.passed:
                return Vote(view, text, winner="tie")
            return Vote(view, text, winner=1 if one.passed else 2)

        return Verdict(tuple(map(vote, brief.views)), suite=PassAtK.name)

    return run_tests
