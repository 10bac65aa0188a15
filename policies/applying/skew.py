"""What `plan --check` fails on, in the form in which two plans can be compared."""

from collections.abc import Iterator

from podspread.policies import names
from podspread.policies.drills.checks import Concern
from podspread.policies.planner.purposes.balance import BALANCE
from podspread.policies.planner.purposes.floor import FLOOR
from podspread.policies.planner.purposes.move_back import MOVE_BACK
from podspread.policies.planner.results.report import (
    Plan,
    as_stream,
    stacked_past_bound,
    with_unreadable_floor,
)
from podspread.policies.planner.results.splits import is_below_floor

# No rule in a manifest could spare a workload these moves.
_AFTER_ANY_ROLLOUT = (BALANCE.name, FLOOR.name, MOVE_BACK.name)


def skew_concerns(plan: Plan) -> Iterator[Concern]:
    for owner in stacked_past_bound(plan):
        yield Concern("skew", str(owner), "Its replicas are all in one domain.", harm=(2,))
    for owner in with_unreadable_floor(plan):
        yield Concern("floor", str(owner), f"Its annotation {names.MIN_ON_DEMAND} is unreadable.")
    for each in as_stream(plan)["workloads"]:
        subject, accepted = f"{each['kind']} {each['namespace']}/{each['name']}", bool(each["acceptedRisk"])
        if any(move["purpose"] not in _AFTER_ANY_ROLLOUT for move in each["moves"]):
            yield Concern("skew", subject, "It would need a move.", accepted=accepted)
        if is_below_floor(each, "planned"):
            message = "No move would meet its floor off spot."
            yield Concern("floor", subject, message, names.SPOT, accepted=accepted)
