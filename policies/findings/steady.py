"""Keeps a rollout out of the reports. Each change of one is a write, and may be a notification."""

from collections.abc import Hashable, Iterable

from podspread.policies.findings.team_results import Result

_MOST_DOUBTED = 2  # As for the alerts, which also stay quiet if two drills catch one rollout.
_LONGEST_DOUBT = 600  # However rare drills are, a risk that one has found is not kept back for longer.


class SteadyResults:
    """A result comes, changes or goes once a few drills in a row call for that. The first is believed."""

    def __init__(self, interval: float) -> None:
        self._doubted = min(_MOST_DOUBTED, _LONGEST_DOUBT // interval)
        self._results: dict[Hashable, Result] | None = None
        self._differing: dict[tuple[Hashable, bool], int] = {}  # By result, and whether it was found.

    def after_a_drill(self, results: Iterable[Result]) -> list[Result]:
        found = {each.identity: each for each in results}
        if self._results is None:
            self._results = found
        steady, before, self._differing = self._results, self._differing, {}
        for key in [it for it in steady.keys() | found.keys() if steady.get(it) != found.get(it)]:
            change = key, key in found
            if (drills := before.get(change, 0) + 1) <= self._doubted:
                self._differing[change] = drills
            elif key in found:
                steady[key] = found[key]
            else:
                del steady[key]
        return list(steady.values())
