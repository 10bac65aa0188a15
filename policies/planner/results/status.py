"""One workload's state, merged from the decisions on its sibling groups. `plan` and the metrics show it."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

import msgspec

from podspread.policies import names
from podspread.policies.config.schema import Policy
from podspread.policies.eviction.context import Context
from podspread.policies.model import OwnerRef
from podspread.policies.moves.facts import Need
from podspread.policies.planner.decide import Decision, urgency
from podspread.policies.reasons import Block, Reason
from podspread.policies.scheduler.snapshot import Snapshot
from podspread.policies.skew.layout import Layout
from podspread.policies.workloads.declarations import accepted_risk
from podspread.policies.workloads.scope import Scope
from podspread.policies.workloads.split import minimum_of, split_of
from podspread.policies.workloads.workload import owner_of, workload_of

_D = TypeVar("_D", bound=Decision)
_ALWAYS_TOLD = {Reason.NOT_ENFORCED, Reason.WEBHOOK_UNREACHABLE, Reason.BACKING_OFF}


class KeyStatus(msgspec.Struct, frozen=True, gc=False):
    topology_key: str
    skew: int
    allowed: int
    stacked: bool


class WorkloadStatus(msgspec.Struct, frozen=True, kw_only=True, gc=False):
    """The reconciler keeps one for every top owner, so it is small."""

    policy: str
    urgency: tuple[float, ...]
    owners: tuple[OwnerRef, ...]  # This owner, and any that share a sibling group with it.
    keys: tuple[KeyStatus, ...]
    skewed: bool  # One of its sibling groups is.
    below_floor: int  # How many more of its replicas should be off spot.
    risk_accepted: bool
    blocks: tuple[Block, ...]
    pod: str  # The pod that the next move evicts, or else any replica.
    move: str  # The next move, in words.
    need: Need  # The next move's, or that of the one that is blocked.
    quiet: tuple[Reason, ...]  # These keep only an optional move from being made, which is the normal state.
    queued: bool  # A move waits for nothing but the rate limits.
    wake_at: float  # When time alone may end a block.

    @property
    def reasons(self) -> set[Reason]:
        """Those that are worth an Event and a metric."""
        return {block.reason for block in self.blocks}.difference(self.quiet)


def by_owner(decisions: Iterable[_D]) -> dict[OwnerRef, list[_D]]:
    """A workload has several groups during a rollout. The one that most needs attention comes first."""
    found = defaultdict(list)
    for decision in decisions:
        for owner in decision.group.owners:
            found[owner].append(decision)
    for several in (each for each in found.values() if len(each) > 1):
        several.sort(key=lambda each: (each.layout.skewed, len(each.group.replicas)), reverse=True)
    return found


def workload_status(top: OwnerRef, decisions: Sequence[Decision], context: Context) -> WorkloadStatus:
    """`decisions` is the owner's entry in `by_owner`."""
    now, group, blocked = context.now, decisions[0].group, [each for each in decisions if each.blocks]
    move = next((each.move for each in decisions if each.move), None)
    timed = (
        block for each in decisions for block in (*each.unmet, *(() if _is_queued(each) else each.blocks))
    )
    times = (block.until for block in timed)
    return WorkloadStatus(
        policy=group.policy.name,
        urgency=urgency(group.policy, group.pods, context),
        owners=group.owners,
        keys=key_statuses(top, decisions, context),
        skewed=decisions[0].layout.skewed,
        # One that is short has a move or a block, and the others' pods need not be read.
        below_floor=_below_floor(top, group.policy, context) if move or blocked else 0,
        risk_accepted=bool(reason_for_risk(top, decisions, context.snapshot)),
        blocks=blocks_of(decisions),
        pod=(move.pod if move else group.pods[0]).name,
        move=str(move) if move else "",
        need=move.purpose.need if move else _need_of(blocked),
        quiet=_quiet(decisions) if blocked else (),
        queued=any(map(_is_queued, blocked)),
        wake_at=min((time for time in times if time and time > now), default=math.inf),
    )


def key_statuses(top: OwnerRef, decisions: Sequence[Decision], scope: Scope) -> tuple[KeyStatus, ...]:
    """Each revision is spread by itself, but where all are stacked, all make up the skew."""
    stacked = stacked_keys(top, decisions, scope)
    return tuple(
        KeyStatus(it.key, stacked.get(it.key, it.skew), it.bound, it.key in stacked)
        for it in decisions[0].layout.spreads
    )


def stacked_keys(top: OwnerRef, decisions: Sequence[Decision], scope: Scope) -> dict[str, int]:
    """The keys on which the workload is stacked, each with the number of replicas in that one domain."""
    # Reading the whole workload is needless if even one of its groups spans two domains.
    if not (keys := [it.key for it in decisions[0].layout.spreads if len(it.counts) <= 1]):
        return {}
    workload, snapshot = workload_of(top, scope), scope.snapshot
    shared = (each.group for each in decisions if len(each.group.owners) > 1)
    beside = [pod for group in shared for pod in group.replicas if owner_of(pod, snapshot) != top]
    placed = sum(bool(snapshot.node(pod.node)) for pod in (*workload.replicas, *beside))

    def domains(key: str) -> Iterator[str]:
        spreads = (it for each in decisions for it in each.layout.spreads if it.key == key)
        return (domain for it in spreads for domain in it.open_domains)

    return {key: placed for key in keys if workload.is_stacked(key, domains(key), snapshot, beside)}


def reason_for_risk(top: OwnerRef, decisions: Sequence[Decision], snapshot: Snapshot) -> str | None:
    """Why the workload's owners accept its risk, if they do. A group may hold other owners' pods too."""
    marked = (pod for each in decisions for pod in each.group.pods if names.ACCEPT_RISK in pod.annotations)
    own = (pod for pod in marked if not pod.terminating and owner_of(pod, snapshot) == top)
    return accepted_risk(top, own, snapshot)


def blocks_of(decisions: Sequence[Decision]) -> tuple[Block, ...]:
    """The first block for each reason."""
    first: dict[Reason, Block] = {}
    for decision in decisions:
        for block in (*decision.unmet, *decision.blocks, *_missing_domains(decision.layout)):
            first.setdefault(block.reason, block)
    return tuple(first.values())


def _below_floor(top: OwnerRef, policy: Policy, scope: Scope) -> int:
    minimum = minimum_of(top, policy, scope.snapshot)
    return split_of(top, minimum, scope).short if minimum else 0


def _need_of(blocked: Sequence[Decision]) -> Need:
    return Need.OPTIONAL if blocked and all(each.optional for each in blocked) else Need.REPAIR


def _quiet(decisions: Sequence[Decision]) -> tuple[Reason, ...]:
    optional = {block.reason for each in decisions if each.optional for block in each.blocks}
    others = {
        it.reason for each in decisions for it in (*each.unmet, *(() if each.optional else each.blocks))
    }
    return tuple(optional - others - _ALWAYS_TOLD)


def _is_queued(decision: Decision) -> bool:
    for_room = decision.move and decision.move.request  # Its own hourly limit ends by the clock alone.
    return all(
        block.reason is Reason.MOVE_BUDGET and not (for_room and block.until) for block in decision.blocks
    )


def _missing_domains(layout: Layout) -> Iterator[Block]:
    """Reported, but no reason not to move."""
    for spread in layout.spreads:
        if spread.min_domains > 1 and (found := len(spread.open_domains)) < spread.min_domains:
            message = f"{spread.key} has {found} of the {spread.min_domains} domains that the policy asks for"
            advice = "Add nodes in another domain, or lower the policy's minDomains."
            yield Block(Reason.TOO_FEW_DOMAINS, message, advice)
