"""What `plan --check` fails on, in the form in which two plans can be compared."""

from collections.abc import Iterator

from podspread.policies.drills.checks import Concern
from podspread.policies.planner.purposes.balance import BALANCE
from podspread.policies.planner.results.report import Plan, as_stream, stacked_past_bound


def skew_concerns(plan: Plan) -> Iterator[Concern]:
    for owner in stacked_past_bound(plan):
        yield Concern("skew", str(owner), "Its replicas are all in one domain.", harm=(2,))
    for each in as_stream(plan)["workloads"]:
        if any(move["purpose"] != BALANCE.name for move in each["moves"]):
            subject = f"{each['kind']} {each['namespace']}/{each['name']}"
            yield Concern("skew", subject, "It would need a move.", accepted=bool(each["acceptedRisk"]))
