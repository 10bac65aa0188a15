"""What to do about a loss's impact on a workload, naming the selector, budget or rule at fault."""

import sys

from podspread.policies import names
from podspread.policies.config.schema import Policy
from podspread.policies.drills.losses import Loss
from podspread.policies.drills.report import Effect, Impact
from podspread.policies.drills.spot_advice import on_keeping_off_spot
from podspread.policies.model import Pod
from podspread.policies.model.annotations.applied import authored
from podspread.policies.model.nodes.domains import zone_of
from podspread.policies.scheduler.snapshot import Snapshot
from podspread.policies.simulation.remedies.patches import why_not_more_replicas
from podspread.policies.simulation.stuck import StuckReason, node_rules_of
from podspread.policies.workloads.scope import Scope


def advice_on(effect: Effect, loss: Loss, scope: Scope) -> str:
    """For a workload that is more than degraded, or is stuck."""
    return sys.intern(_advice(effect, loss, scope))  # Thousands of losses get the same words.


def _advice(effect: Effect, loss: Loss, scope: Scope) -> str:
    if effect.stuck and (effect.impact is Impact.DEGRADED or effect.workload.is_daemon):
        return effect.stuck[0].advice
    if effect.is_lone and loss.is_spot and effect.workload.ready:
        return _on_placement(effect, loss, scope, needed=1)
    if effect.is_lone:
        return _for_a_lone_replica(effect, loss, scope.snapshot)
    if effect.impact is Impact.BELOW_BUDGET:
        return _for_a_budget(effect, loss, scope)
    if effect.is_down and (ready := sum(each.ready for each in effect.peers.workloads)) < 2:
        facts = f"Only 1 of its {effect.peers.replicas} replicas" if ready else "No replica"
        return f"{facts} is Ready even now. Find out why from the events of its pods and their owner."
    if not (quorum := effect.peers.quorum):
        return _on_placement(effect, loss, scope, needed=1)
    if (spare := quorum.members - quorum.needed) < 1 and not loss.is_spot:
        return f"Its quorum needs all {quorum.members} members, so it can lose none. Run three or more."
    limit = (
        f"Its quorum needs {quorum.needed} of {quorum.members}, so no one loss may take more than {spare}."
    )
    return f"{limit} {_on_placement(effect, loss, scope, needed=quorum.needed)}"


def _for_a_lone_replica(effect: Effect, loss: Loss, snapshot: Snapshot) -> str:
    if effect.workload.replicas[0].controller is None:
        return "It is one pod with no controller. Run it as a Deployment of two replicas."
    if reason := why_not_more_replicas(effect.workload, snapshot):
        return (
            f"It has one replica, and a second may do harm, as {reason}. Replicate it in the way that the "
            f"program allows, or annotate it with {names.ACCEPT_RISK}."
        )
    key = names.ZONE if len(snapshot.nodes.domains(names.ZONE)) > 1 else _key_of(loss)
    return (
        f"It has one replica. If the program can run twice, raise replicas, or its autoscaler's minReplicas, "
        f"to 2, and spread them over {key}."
    )


def _for_a_budget(effect: Effect, loss: Loss, scope: Scope) -> str:
    if not effect.budget:
        return "A workload that it is judged with falls below its PodDisruptionBudget. See that one's advice."
    allowed, pods = _under_budget(effect, scope.snapshot)
    taken = sum(pod.node in loss.nodes for pod in pods)
    facts = f"PodDisruptionBudget {effect.budget} allows {allowed} of its pods to go, and this takes {taken}."
    if not loss.is_spot and (taken <= 1 or not spread_may_help(effect, loss.key, scope.snapshot)):
        return f"{facts} No spread would meet it: loosen it, or add replicas if it sets minAvailable."
    return f"{facts} {_on_placement(effect, loss, scope, needed=max(1, len(pods) - allowed))}"


def spread_may_help(effect: Effect, key: str, snapshot: Snapshot) -> bool:
    """Not if even an equal share of its pods in each domain is more than its budget allows."""
    if effect.impact is not Impact.BELOW_BUDGET:
        return effect.stops
    (allowed, pods), domains = _under_budget(effect, snapshot), len(snapshot.nodes.domains(key))
    return not domains or len(pods) <= allowed * domains


def _under_budget(effect: Effect, snapshot: Snapshot) -> tuple[int, list[Pod]]:
    """How many disruptions its budget allows, and its Ready pods that the budget selects."""
    for budget in snapshot.budgets(effect.workload.owner.namespace):
        if budget.name == effect.budget and budget.selector is not None:
            ready = (pod for pod in effect.workload.replicas if pod.ready_since is not None)
            return budget.allowed, [pod for pod in ready if budget.selector.matches(pod.labels)]
    return 0, []


def _on_placement(effect: Effect, loss: Loss, scope: Scope, *, needed: int) -> str:
    """So many of its replicas are `needed` after the loss."""
    if loss.is_spot:
        return on_keeping_off_spot(effect, needed, scope.snapshot.nodes - loss.nodes, scope)
    return _on_spreading(effect, loss, scope)


def _on_spreading(effect: Effect, loss: Loss, scope: Scope) -> str:
    """Names what keeps its replicas together, or fails to keep them apart."""
    pod, key, left = effect.workload.replicas[0], _key_of(loss), scope.snapshot.nodes - loss.nodes
    if not left:
        return "This loss takes every node. Add nodes elsewhere."
    if not left.usable_by(spec := authored(pod)):  # A pin is not handed on to a lost pod's successor.
        rules = node_rules_of(spec) or "no toleration for the others' taints"
        return f"It can run only on the lost nodes, as it has {rules}. Add such nodes elsewhere."
    if pinned := next((it for it in effect.stuck if it.reason is StuckReason.VOLUME_PINNED), None):
        return f"Its volumes tie its replicas to the lost nodes. {pinned.advice}"
    if key == names.ZONE and not any(map(zone_of, left)):
        return "No other zone has nodes. Add some, and spread its pods over the zones."
    return _on_rules(pod, key) or _on_policy(scope.policy_of(pod), key)


def _on_rules(pod: Pod, key: str) -> str | None:
    spec = pod.spec
    if term := next((it for it in spec.affinity if it.topology_key == key and it.required), None):
        return f"Its pod affinity over {key} ties it to {term.selector}. Spread those pods, or drop it."
    own = [it for it in spec.constraints if it.topology_key == key and it.selects(pod.labels)]
    if rule := next((each for each in own if each.required), None):
        return (
            f"Its required spread over {key}, with maxSkew {rule.max_skew}, allows this or held only when "
            "the pods were scheduled. Use more domains or a lower maxSkew, and let podspread rebalance it."
        )
    repels = [it for it in spec.anti_affinity if it.topology_key == key and it.selects(pod.labels)]
    if any(each.required for each in repels):
        return f"Its anti-affinity over {key} holds, but this loss is too wide for it. Add replicas."
    if own or repels:
        rule_name = "ScheduleAnyway constraint" if own else "preferred anti-affinity"
        return f"Its {rule_name} over {key} is only a preference. Require it, or let podspread rebalance."
    return None


def _on_policy(policy: Policy | None, key: str) -> str:
    """For pods that have no rule over the key."""
    if policy and any(each.topology_key == key for each in policy.spread):
        return (
            f"Its policy {policy.name} covers {key}, but its pods have no such rule. `podspread plan` shows "
            "the moves that would spread them, or what prevents them."
        )
    otherwise = f"add that key to its policy {policy.name}" if policy else "give it a podspread policy"
    return f"No rule spreads it over {key}. Add a topology spread constraint, or {otherwise}."


def _key_of(loss: Loss) -> str:
    return loss.key.partition(",")[0]
