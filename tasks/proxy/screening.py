"""Finds the cases that the judge could not be asked about, so that the proxy settles none."""

from collections.abc import Hashable

from ...common.standing_in import standing_in
from ...engine.simulation import simulate, stand_in
from ...records import Case, Scorer


class Screening:
    """Such a case lacks something, such as a column that the template names."""

    def __init__(self, scorer: Scorer) -> None:
        self._scorer = scorer
        self._sound: set[Hashable] = set()

    async def passes(self, case: Case) -> bool:
        """A case is tried with no model, unless one with the same parts has passed."""
        if case.problem:
            return False
        columns = frozenset((name, value is None, value == "") for name, value in case.meta.items())
        optional = case.reference, case.context, case.criteria, case.images, case.tools
        parts = columns, len(case.outputs), *map(bool, optional)
        if parts not in self._sound:
            with standing_in(consistent=True, counts_calls=False):
                calls, error = await simulate(self._scorer, case, stand_in)
            if error and not calls:  # A later error may only be that of a made-up reply.
                return False
            self._sound.add(parts)
        return True
