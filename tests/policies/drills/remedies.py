"""Workloads for which a drill has a fix, to put in a `Scene` or in a real cluster."""

from typing import NamedTuple

from tests.policies.drills.cases import UNREACHABLE
from tests.sandbox.objects import ZONE

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
EVERYWHERE = {"a1": 1, "b1": 1, "c1": 1}


class Fixable(NamedTuple):
    """A Deployment, and its figures in the loss of zone c: the impact, and the replicas that stay stuck."""

    placed: dict[str, int]
    spec: dict
    before: tuple[str, int]


def spread(app: str, **fields) -> dict:
    rule = {"topologyKey": ZONE, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
    return {"topologySpreadConstraints": [rule | {"labelSelector": {"matchLabels": {"app": app}}} | fields]}


def requiring(*expressions: tuple[str, str]) -> dict:
    term = {"matchExpressions": [{"key": key, "operator": "In", "values": [it]} for key, it in expressions]}
    return {"affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [term]}}}}


_LINUX = ("kubernetes.io/os", "linux")
_FOR_EVER = {"tolerations": [{"key": UNREACHABLE, "operator": "Exists", "effect": "NoExecute"}]}
FIXABLE = {
    "lone": Fixable({"c1": 1}, {}, ("Down", 0)),
    "stacked": Fixable({"c1": 3}, {}, ("Down", 0)),
    "soft": Fixable({"c1": 3}, spread("soft", whenUnsatisfiable="ScheduleAnyway"), ("Down", 0)),
    "counting": Fixable(EVERYWHERE, spread("counting"), ("Degraded", 1)),
    "domains": Fixable(EVERYWHERE, spread("domains", minDomains=3), ("Degraded", 1)),
    "patient": Fixable(EVERYWHERE, _FOR_EVER | spread("patient", nodeTaintsPolicy="Honor"), ("Degraded", 1)),
    "selecting": Fixable({"c1": 3}, {"nodeSelector": dict([(ZONE, "c"), _LINUX])}, ("Down", 3)),
    "drawn": Fixable({"c1": 3}, requiring((ZONE, "c")), ("Down", 3)),
    "drawn-twice": Fixable({"c1": 3}, requiring((ZONE, "c"), _LINUX), ("Down", 3)),
}
