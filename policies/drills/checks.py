"""Which of a drill's findings fail a check, as `--fail-on` names them."""

from collections.abc import Callable, Collection

from podspread.policies.drills.report import Drill, Effect, Failure


def _of_workloads(is_finding: Callable[[Effect], object]) -> Callable[[Failure], bool]:
    """Nothing can be expected of a lone replica, and an accepted risk is meant."""
    return lambda failure: any(
        is_finding(each) and each.peers.replicas > 1 and not each.accepted for each in failure.effects
    )


_stops_a_workload = _of_workloads(lambda effect: effect.stops)


def _stops_the_cluster(failure: Failure) -> bool:
    return any(not (each.passing or each.accepted) for each in failure.cluster)


CHECKS: dict[str, Callable[[Failure], bool]] = {
    "down": lambda failure: _stops_a_workload(failure) or _stops_the_cluster(failure),
    "budget": _of_workloads(lambda effect: effect.budget),
    "stuck": _of_workloads(lambda effect: effect.stuck),
    "affected": lambda failure: any(not each.accepted for each in failure.affected),
}


def fails(drill: Drill, checks: Collection[str]) -> bool:
    return any(CHECKS[name](failure) for name in checks for failure in drill.failures)
