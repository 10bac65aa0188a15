"""One top owner's state, merged from the decisions on its workloads. `plan` and the metrics show it."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

import msgspec

from podspread.policies.model import OwnerRef
from podspread.policies.model.objects import JOB
from podspread.policies.planner.decide import Decision, urgency
from podspread.policies.reasons import Block, Reason
from podspread.policies.skew.layout import Layout
from podspread.policies.skew.spread import is_stacked

_D = TypeVar("_D", bound=Decision)


class KeyStatus(msgspec.Struct, frozen=True, gc=False):
    topology_key: str
    skew: int
    allowed: int
    stacked: bool


class WorkloadStatus(msgspec.Struct, frozen=True, kw_only=True, gc=False):
    """The reconciler keeps one for every top owner, so it is small."""

    policy: str
    urgency: tuple[bool, ...]
    owners: tuple[OwnerRef, ...]  # This owner, and any that share a workload with it.
    keys: tuple[KeyStatus, ...]
    blocks: tuple[Block, ...]
    pod: str  # The pod that the next move evicts, or else any replica.
    move: str  # The next move, in words.
    queued: bool  # A move waits for nothing but the rate limits.
    wake_at: float  # When time alone may end a block.

    @property
    def skewed(self) -> bool:
        return any(key.skew > key.allowed for key in self.keys)

    @property
    def reasons(self) -> set[Reason]:
        return {block.reason for block in self.blocks}


def by_owner(decisions: Iterable[_D]) -> dict[OwnerRef, list[_D]]:
    """An owner has several workloads during a rollout. The one that most needs attention comes first."""
    found = defaultdict(list)
    for decision in decisions:
        for owner in decision.group.owners:
            found[owner].append(decision)
    for several in (each for each in found.values() if len(each) > 1):
        several.sort(key=lambda each: (each.layout.skewed, len(each.group.replicas)), reverse=True)
    return found


def status_of(top: OwnerRef, decisions: Sequence[Decision], now: float) -> WorkloadStatus:
    """`decisions` is the owner's entry in `by_owner`."""
    group, blocked = decisions[0].group, [each for each in decisions if each.blocks]
    move = next((each.move for each in decisions if each.move), None)
    times = (block.until for each in blocked if not _is_queued(each) for block in each.blocks)
    return WorkloadStatus(
        policy=group.policy.name,
        urgency=urgency(group.policy, now),
        owners=group.owners,
        keys=key_statuses(top, decisions),
        blocks=blocks_of(decisions),
        pod=(move.pod if move else group.pods[0]).name,
        move=str(move) if move else "",
        queued=any(map(_is_queued, blocked)),
        wake_at=min((time for time in times if time and time > now), default=math.inf),
    )


def key_statuses(top: OwnerRef, decisions: Sequence[Decision]) -> tuple[KeyStatus, ...]:
    spreads = decisions[0].layout.spreads
    return tuple(
        KeyStatus(it.key, it.skew, it.bound, is_stacked_on(it.key, top, decisions)) for it in spreads
    )


def is_stacked_on(key: str, top: OwnerRef, decisions: Sequence[Decision]) -> bool:
    revisions = [spread for each in decisions for spread in each.layout.spreads if spread.key == key]
    return top.kind != JOB and is_stacked(revisions)  # A Job's pods are not replicas of a service.


def blocks_of(decisions: Sequence[Decision]) -> tuple[Block, ...]:
    """The first block for each reason."""
    first: dict[Reason, Block] = {}
    for decision in decisions:
        for block in (*decision.blocks, *_missing_domains(decision.layout)):
            first.setdefault(block.reason, block)
    return tuple(first.values())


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
