"""Judges each PodDisruptionBudget: it lets every pod go, it surely hangs a drain, or it may."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from msgspec.structs import replace

from podspread.policies import kinds
from podspread.policies.drains.allowance import Allowance, allowance_of, has_spec
from podspread.policies.drains.evacuation import Evacuation
from podspread.policies.drains.evictions import Evictions
from podspread.policies.drains.open_budgets import OpenBudgets
from podspread.policies.drains.play import Play
from podspread.policies.drains.prospects import Prospects
from podspread.policies.drains.report import NEVER_OPENS, TWO_BUDGETS, Blocked, Cause
from podspread.policies.kinds import OWNERS_BY_NAME
from podspread.policies.model import STATEFUL_SET, Budget
from podspread.policies.simulation.remedies.fix import Fix
from podspread.policies.simulation.replicas import Replica
from podspread.policies.simulation.scheduling.batches import Batch
from podspread.policies.simulation.stuck import Stuck
from podspread.policies.workloads.workload import Workload

_ONE_AT_A_TIME = Fix("lets one pod go at a time", {"spec": {"minAvailable": None, "maxUnavailable": 1}})
_ALWAYS_ALLOW = Fix("lets unready pods go", {"spec": {"unhealthyPodEvictionPolicy": "AlwaysAllow"}})
_OR_EVACUATE = " Or enforce a policy with rebalance.evacuate: true, and podspread starts each new pod first."


def under_two_budgets(replicas: list[Replica]) -> Iterator[Blocked]:
    advice = "Let exactly one PodDisruptionBudget select each pod."
    for each in replicas:
        if len(each.variant.budgets) > 1:
            named = sorted(budget.name for budget in each.variant.budgets)
            message = f"PodDisruptionBudgets {' and '.join(named)} select the same pods, so no eviction works"
            yield Blocked(each, Cause(TWO_BUDGETS, message, advice, named[0]), each.pod.phase_pending)


class BudgetJudge:
    """Use it on emptied nodes. `refused` has the batches whose pods a webhook may never admit."""

    def __init__(
        self,
        evictions: Evictions,
        prospects: Prospects,
        evacuation: Evacuation,
        refused: Mapping[Batch, Stuck],
    ) -> None:
        self._evictions, self._prospects, self._evacuation = evictions, prospects, evacuation
        self._open, self._refused = OpenBudgets(evictions, prospects, refused), refused
        self.evacuated: list[Workload] = []

    def blocks(self, allowance: Allowance) -> list[Blocked]:
        if not (
            guarded := [it for it in self._evictions.under[allowance.budget] if allowance.guards(it.pod)]
        ):
            return []
        if allowance.least <= 0:
            return [it for each in _by_workload(guarded) for it in self._shut(allowance, each)]
        if not (doubt := self._open.doubt(guarded, allowance.least)):
            return []
        ready = [each for each in guarded if each.pod.ready_since is not None]
        if hangs := Play(ready, allowance.most, self._evictions, self._prospects).hangs():
            return [Blocked(each.refused, _kept_shut(allowance, each.why, "stays")) for each in hangs]
        first = guarded[min(allowance.least, len(guarded) - 1)]
        return [Blocked(first, _kept_shut(allowance, doubt, "may stay"), contended=True)]

    def _shut(self, allowance: Allowance, replicas: list[Replica]) -> list[Blocked]:
        """For one workload's replicas, under a budget that allows nothing now."""
        workload, evacuation = replicas[0].variant.workload, self._evacuation
        cause, may_open = self._never_opens(allowance, workload), _guards_a_leader(allowance, workload)
        if allowance.least == 0 and allowance.healthy == allowance.pods and not allowance.broken:
            batches = dict.fromkeys(map(self._evictions.batch_of, replicas))
            has_nodes = not any(self._prospects[each].never for each in batches)
            if not evacuation.is_on(replicas):
                if has_nodes and evacuation.would_help(replicas):
                    cause = cause._replace(advice=cause.advice + _OR_EVACUATE)
            elif obstacle := evacuation.obstacle(replicas):
                cause = cause._replace(
                    message=f"{cause.message}. podspread does not evacuate: {obstacle.message}"
                )
                may_open |= obstacle.until is not None
            elif all(map(self._has_room_to_surge, batches)):
                self.evacuated.append(workload)
                return []
            else:
                cause = cause._replace(
                    message=f"{cause.message}. podspread may find no node for an extra pod"
                )
                may_open |= has_nodes
        return [Blocked(each, cause, may_open or not allowance.surely_refuses(each.pod)) for each in replicas]

    def _has_room_to_surge(self, batch: Batch) -> bool:
        return batch not in self._refused and self._prospects.fits_beside_the_old_pod(batch)

    def _never_opens(self, allowance: Allowance, workload: Workload) -> Cause:
        budget, healthy, pods, fix = allowance.budget, allowance.healthy, allowance.pods, None
        if allowance.broken:
            says = f"allows nothing: it {allowance.broken}"
            advice = "Give it a whole number as minAvailable, which needs no owner's scale."
        elif not (budget.observed and budget.computed) and allowance.desired == 0 and healthy:
            says, advice = "has no current status", "Look at its Events."
        elif healthy < pods:
            says, advice = (
                f"allows nothing while {healthy} of its {pods} pods are Ready",
                "Make them Ready first.",
            )
            if fix := self._tried(budget, replace(budget, evicts_unready=True), _ALWAYS_ALLOW):
                advice = "Set unhealthyPodEvictionPolicy: AlwaysAllow on it, or make the pods Ready."
        elif healthy <= allowance.desired and allowance.most > 0:
            says, advice = "allows nothing while replicas are missing", "Find why they are not created."
        elif budget.max_unavailable not in (None, 0, "0%") and healthy <= allowance.desired:
            says = f"allows nothing, as it expects more pods than its {pods}"
            advice = "Add the missing replicas, or delete the ended pods of other owners that it selects."
        elif _guards_a_leader(allowance, workload):
            says = f"never lets one of the {len(workload.replicas)} pods go, as if it were their leader"
            advice = (
                "Hand over to another pod first, unless the operator does that when the node is cordoned."
            )
        elif pods == 1:
            says = "never lets its only pod go"
            advice = "Run a second replica, or set maxUnavailable: 1 and accept a short outage."
        else:
            says, advice = f"never lets any of its {pods} pods go", "Set maxUnavailable: 1 on it."
            patched = replace(budget, min_available=None, max_unavailable=1, observed=False)
            fix = self._tried(budget, patched, _ONE_AT_A_TIME)
        message = f"PodDisruptionBudget {budget.name}{_terms(budget)} {says}"
        return Cause(NEVER_OPENS, message, advice, budget.name, fix)

    def _tried(self, budget: Budget, patched: Budget, fix: Fix) -> Fix | None:
        """The fix, naming its object, if every pod surely goes under the patched budget."""
        evictions, replicas = self._evictions, self._evictions.under[budget]
        with evictions.snapshot.fork() as trial:
            for each in replicas:
                trial.place(each.pod)
            allowance = allowance_of(patched, evictions.roll.nodes, trial)
        guarded = [each for each in replicas if allowance.guards(each.pod)]
        if guarded and (allowance.least <= 0 or self._open.doubt(guarded, allowance.least)):
            return None
        kind, metadata = kinds.DISRUPTION_BUDGET, {"namespace": budget.namespace, "name": budget.name}
        return Fix(
            fix.message, {"apiVersion": kind.api_version, "kind": kind.name, "metadata": metadata} | fix.patch
        )


def _guards_a_leader(allowance: Allowance, workload: Workload) -> bool:
    """Such a budget selects one of an operator's pods by a label, which the operator may move.

    Many operators run their pods as a StatefulSet.
    """
    kind = workload.owner.kind
    is_operated = kind == STATEFUL_SET or not (kind in OWNERS_BY_NAME or workload.is_job)
    return is_operated and allowance.pods == 1 < len(workload.replicas)


def _kept_shut(allowance: Allowance, why: Stuck, stays: str) -> Cause:
    name = allowance.budget.name
    message = f"PodDisruptionBudget {name} {stays} shut, waiting for a replacement: {why.message}"
    return Cause(why.reason.value, message, why.advice, name, stuck=why)


def _terms(budget: Budget) -> str:
    if budget.max_unavailable is not None:
        return f" (maxUnavailable {budget.max_unavailable})"
    return f" (minAvailable {budget.min_available})" if has_spec(budget) else ""


def _by_workload(replicas: list[Replica]) -> list[list[Replica]]:
    found = defaultdict(list)
    for each in replicas:
        found[each.variant.workload].append(each)
    return list(found.values())
