"""Which of a preflight's findings fail a check."""

from collections.abc import Callable, Collection, Iterator

from podspread.policies.drains.report import Preflight
from podspread.policies.drills.checks import Concern
from podspread.policies.drills.report import Impact
from podspread.policies.workloads.workload import Workload

DRAINS = "drains"


def concerns(
    result: Preflight, checks: Collection[str], excuses: Callable[[Workload], object] = lambda workload: False
) -> Iterator[Concern]:
    """Drains are always checked, and `down` if it is among the checks.

    `excuses` picks the workloads whose drains may hang.
    """
    for each in result.blocked:
        cause, hangs = each.cause, "may hang" if each.contended else "hangs"
        message = f"The drain of {each.replica.pod.node} {hangs}: {cause.message}. {cause.advice}"
        accepted = bool(excuses(each.replica.variant.workload))
        yield Concern(DRAINS, str(each.owner), message, harm=(2 - each.contended,), accepted=accepted)
    for dip in result.dips if "down" in checks else ():
        if dip.stops:
            is_down = dip.impact is Impact.DOWN
            what = "go down" if is_down else "lose its quorum"
            message = f"It may {what}{', if its pods start slowly' * dip.only_if_slow}."
            harm = (1 + is_down + 2 * (not dip.only_if_slow),)
            yield Concern("down", str(dip.workload.owner), message, "", harm, dip.is_lone, bool(dip.accepted))
