"""Starts the replacement first. The old pod leaves its ReplicaSet, and serves until it is replaced."""

from collections.abc import Iterable, Sequence
from contextlib import suppress

from msgspec.structs import replace

from podspread.policies import names
from podspread.policies.config.schema import Mode, Policy
from podspread.policies.errors import CannotPredict
from podspread.policies.eviction.context import Context
from podspread.policies.eviction.holds import pauses
from podspread.policies.eviction.safeties import safeties_of
from podspread.policies.model import Budget, OwnerRef, Pod
from podspread.policies.model.annotations.leaving import as_detached, as_put_back, leaving_of
from podspread.policies.model.nodes.draining import is_draining
from podspread.policies.moves.facts import Action, Fact, Result
from podspread.policies.moves.observation import Observation, old_pod
from podspread.policies.moves.record import MoveRecord, Phase
from podspread.policies.moves.rules import (
    AFTER_A_CRASH,
    INTERRUPTED,
    REPLACED,
    SUPERSEDED,
    WAIT,
    End,
    Note,
    Rule,
    Table,
)
from podspread.policies.planner.methods.method import Method, Move
from podspread.policies.planner.methods.surge_obstacles import Obstacle, selecting_by_hash, why_not_surge
from podspread.policies.reasons import Block, Reason, not_settled
from podspread.policies.scheduler.snapshot import Snapshot
from podspread.policies.skew.groups import SiblingGroup
from podspread.policies.skew.split import splits_of
from podspread.policies.workloads.owners import available_since, top_owner
from podspread.policies.workloads.protections import only_budget, protection
from podspread.policies.workloads.services import services_of

# A pod that is going to crash mostly does so at once, so the replacement must stay Ready for this long.
_PROOF_SECONDS = 15
# A load balancer sends a pod traffic only once it has registered and checked it, which no object shows.
_LOAD_BALANCER_SECONDS = 180


def roll_back(why: str) -> End:
    return End(Result.ROLLED_BACK, why + ", so pod {pod} stays on {source}")


WHILE_DETACHED: Sequence[Rule] = (
    (Fact.EVICTED, End(Result.SUCCEEDED, REPLACED)),
    # A drain may evict the old pod before we do. One that fails looks gone, and nothing else would remove it.
    (Fact.REMOVED | Fact.BETTER, End(Result.SUCCEEDED, REPLACED)),
    (Fact.REMOVED, End(Result.SUPERSEDED, "pod {pod} went away before it was replaced")),
    (Fact.OLD_POD_GOING, Action.REMOVE_IF_FAILED),
    SUPERSEDED,
    (Fact.HELD, roll_back("{refusal}")),
)
CANNOT_CREATE: Rule = (Fact.CANNOT_CREATE, roll_back("its ReplicaSet cannot create a pod ({cannot_create})"))
UNTIL_CREATED: Sequence[Rule] = (
    (Fact.CREATED, Phase.REPLACED),
    CANNOT_CREATE,
    (Fact.EXPIRED, roll_back("{lateness} in time")),
)

# No rule here puts the old pod back. That is done for every surged pod whose move is not in the ledger,
# so it follows every ending, and the loss of the ledger too.
_STEPS: Table = {
    Phase.RECORDED: (
        (Fact.REFUSED, End(Result.ABANDONED, "{refusal}")),
        (Fact.JUST_RECORDED, Action.WAIT_FOR_WEBHOOKS),
        (Fact.WEBHOOKS_KNOW, Action.DRY_RUN_SURGE),
        (Fact.DRY_RUN_PASSED, Action.DETACH),
        (Fact.DETACHED, Phase.DETACHED),
        (Fact.EVICTED, INTERRUPTED),
        # If a former leader's patch does arrive, the pod is put back. Waiting would keep new pods pinned.
        (Fact.NOT_FENCED, INTERRUPTED),
        *AFTER_A_CRASH,
    ),
    Phase.DETACHED: (*WHILE_DETACHED, *UNTIL_CREATED),
    Phase.REPLACED: (
        *WHILE_DETACHED,
        # It must not wait, or have an autoscaler add a node that nobody has asked for.
        (Fact.PINNED_OUT, roll_back("no on-demand node had room for its replacement any more")),
        (Fact.REFUSED | Fact.EXPIRED, roll_back("{refusal}")),
        (Fact.REFUSED, WAIT),  # A PodDisruptionBudget takes a moment to count the replacement.
        (Fact.AVAILABLE | Fact.BETTER, Action.EVICT_SURGED),
        (Fact.AVAILABLE, roll_back("its replacement {replacement} on {node} would not help")),
        (Fact.READY | Fact.WAS_READY | Fact.EXPIRED, roll_back("not all replicas were available in time")),
        (Fact.READY | Fact.WAS_READY, WAIT),
        (Fact.READY, Note.READY),
        (Fact.WAS_READY, roll_back("its replacement was Ready for a moment only")),
        (Fact.EXPIRED, roll_back("{lateness} in time")),
    ),
}


class Surge(Method):
    name, steps, dry_run = "surge", _STEPS, Action.DRY_RUN_SURGE
    began, announcement = (
        "pod detached",
        "Pod {pod} keeps serving on {source} until it is replaced on {target}",
    )

    def obstacle(self, pod: Pod, context: Context) -> Obstacle | None:
        return why_not_surge(pod, context)

    def budget_refusal(self, pod: Pod, snapshot: Snapshot) -> Block | None:
        if not isinstance(budget := only_budget(pod, snapshot), Budget):
            return budget
        if not budget.missing:
            return None
        message = f"PodDisruptionBudget {budget.name} would allow no disruption even with one more pod"
        advice = "Make all the pods that it selects Ready, or lower its minAvailable."
        return Block(Reason.DISRUPTION_BUDGET, message, advice)

    def depart(self, old: Pod, trial: Snapshot) -> None:
        assert old.controller
        trial.place(as_detached(old, top_owner(old.controller, trial)))

    def assumptions(self, moved: Iterable[OwnerRef], snapshot: Snapshot) -> Iterable[str]:
        unknown = sorted(it for it in moved if (owner := snapshot.owner(it)) and owner.allows_surge is None)
        if unknown:
            which = f"{unknown[0]} and {len(unknown) - 1:,} more" if unknown[1:] else unknown[0]
            yield f"no strategy was read for {which}, so the default is assumed, which allows a surge"

    def recorded(self, move: Move, record: MoveRecord, context: Context) -> MoveRecord:
        return replace(record, surge=True, pin=move.pin)

    def observe(self, move: MoveRecord, seen: Observation, context: Context) -> Observation:
        if hold := self._why_not_finish(move, seen, context):
            seen = seen._replace(facts=seen.facts | Fact.HELD, refusal=hold)
        if not (new := seen.replacement) or new.ready_since is None:
            return seen
        node = context.snapshot.node(new.node)
        if node and (is_draining(node) or not node.ready):  # The replacement will not last.
            seen = seen._replace(facts=seen.facts & ~Fact.BETTER | Fact.NO_BETTER, marks={})
        if (available_at := _all_available_at(move, context.snapshot)) and Fact.BETTER in seen.facts:
            # The pod's own time comes from its node's clock, which may be slow.
            ready_at = max(new.ready_since, move.ready_at or context.now)
            available_at = max(available_at, ready_at + _proof_seconds(new, context))
        return seen._replace(available_at=available_at)

    def why_unwanted(self, move: MoveRecord, policy: Policy | None) -> str | None:
        wanted = policy and policy.mode is Mode.ENFORCE and policy.rebalance.surges
        return None if wanted else "no policy asks for a surge any more"

    def _why_not_finish(self, move: MoveRecord, seen: Observation, context: Context) -> Block | None:
        """What has come up, since the surge began, that forbids evicting its old pod."""
        if not ((old := old_pod(move, context.snapshot)) and (leaving := leaving_of(old))):
            return None
        policy = context.policy_of(pod := as_put_back(old, leaving))
        if unwanted := self.why_unwanted(move, policy):
            return not_settled(unwanted)
        assert policy
        # Whoever selects by the hash is a pod short until the old one is back or the replacement is Ready.
        if Fact.READY not in seen.facts and (selector := selecting_by_hash(pod, move.workload, context)):
            return not_settled(f"{selector} has begun to select by {names.TEMPLATE_HASH}")
        group = SiblingGroup(policy, move.controller, (move.workload,), [pod])
        return (
            next(pauses(group, context, evacuation=move.evacuation), None)
            or protection(pod, policy, context.snapshot, context.now)
            or _landed_unsafely(pod, seen.replacement, group, context)
        )


def _landed_unsafely(old: Pod, new: Pod | None, group: SiblingGroup, context: Context) -> Block | None:
    """Steering is only a preference, so the replacement may be where no move would have sent it."""
    if new and (node := context.snapshot.node(new.node)):
        for safety in safeties_of(old, context, may_go_to_spot=_is_above_floor(new, group, context)):
            if not safety.holds_on(node):
                return not_settled(f"its replacement landed on {node.name}, which would {safety.loss}")
    return None


def _is_above_floor(new: Pod, group: SiblingGroup, context: Context) -> bool:
    """Whether the floor still holds with the replacement on spot. Until it is Ready, the old pod counts."""
    if not group.policy.spot.move_back:
        return False
    [split] = splits_of(group, context).values()
    return bool(split.spare) if new.ready_since is None else not split.short


def _proof_seconds(new: Pod, context: Context) -> float:
    with suppress(CannotPredict):  # That holds the move anyway.
        services = services_of(new, context.snapshot)
        if new.gate_opened_unchecked or any(each.type == "LoadBalancer" for each in services):
            return _LOAD_BALANCER_SECONDS
    policy = context.policy_of(new)
    return min(policy.rebalance.settle, _PROOF_SECONDS) if policy else 0


def _all_available_at(move: MoveRecord, snapshot: Snapshot) -> float | None:
    """A surge waits for all the ReplicaSet's pods, not only for the replacement."""
    pods = [pod for pod in snapshot.pods.controlled_by(move.controller) if not pod.terminating]
    times = [since for pod in pods if (since := available_since(pod, snapshot)) is not None]
    owner, deployment = snapshot.owner(move.controller), snapshot.owner(move.workload)
    if deployment and not deployment.observed:  # The change may turn out to be a rollout.
        return None
    return max(times) if len(times) >= max(len(pods), owner.replicas if owner else 0) else None


SURGE = Surge()
