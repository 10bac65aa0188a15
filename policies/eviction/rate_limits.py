"""The limits on how many moves run at once and in an hour, and each namespace's share of them.

An evacuation takes a slot, but none of the hour's moves: its pod has to leave anyway. An optional move starts
only while half of each limit is free, so that it leaves the other half to repairs.
"""

from collections import Counter
from collections.abc import Iterator

from podspread.policies.config.schema import Mode
from podspread.policies.eviction.context import Context
from podspread.policies.moves.facts import Need
from podspread.policies.moves.ledger import Ledger
from podspread.policies.moves.record import MoveRecord, Phase
from podspread.policies.reasons import Block, Reason
from podspread.policies.skew.groups import SiblingGroup

_LESS_HALF = ", less the half that is kept for repairs"


def rate_limit_waits(group: SiblingGroup, context: Context, need: Need) -> Iterator[Block]:
    return namespace_waits(group.namespace, context, matched=bool(group.policy.match), need=need)


def namespace_waits(
    namespace: str, context: Context, *, matched: bool = False, need: Need = Need.REPAIR
) -> Iterator[Block]:
    """`matched` says that the workload's policy has a `match`."""
    ledger, settings = context.ledger, context.config.reconciler
    optional = need is Need.OPTIONAL
    if message := _why_no_slot(namespace, context, matched=matched) or (
        optional and _why_no_spare_slot(context)
    ):
        yield Block(Reason.MOVE_BUDGET, message, "Wait, or raise reconciler.maxConcurrentMoves.")
    if need is Need.FORCED:
        return
    limit, less = settings.max_moves_per_hour, ""
    if optional:
        limit, less = _half(limit), _LESS_HALF
    if who := _at_limit(ledger.spent_by_namespace(context.now), namespace, limit):
        message = f"{who} has used up its share of maxMovesPerHour{less}"
        next_minute = (context.now // 60 + 1) * 60
        yield Block(Reason.MOVE_BUDGET, message, "Wait, or raise reconciler.maxMovesPerHour.", next_minute)


def room_request_waits(namespace: str, context: Context) -> Iterator[Block]:
    limit = context.config.reconciler.max_room_requests_per_hour
    if who := _at_limit(context.ledger.room_requests_by_namespace(context.now), namespace, limit):
        message, advice = (
            f"{who} has used up its share of maxRoomRequestsPerHour",
            "Wait, or raise reconciler.maxRoomRequestsPerHour.",
        )
        yield Block(Reason.MOVE_BUDGET, message, advice, (context.now // 60 + 1) * 60)


def free_slots(context: Context, *, evacuation: bool = False) -> int:
    """How many more moves the cluster's limits allow now."""
    ledger, settings = context.ledger, context.config.reconciler
    at_once = settings.max_concurrent_moves - len(_taking_slots(ledger))
    this_hour = settings.max_moves_per_hour - ledger.spent_by_namespace(context.now).total()
    return max(0, at_once if evacuation else min(at_once, this_hour))


def namespace_share(limit: int) -> int:
    """The most that one namespace may use. A fifth of the limit, and at least one, is left for others."""
    return max(1, limit - max(1, limit // 5))


def _why_no_slot(namespace: str, context: Context, *, matched: bool) -> str:
    """A move holds its slot until the old pod is gone, which may take a day. DNS must not wait for that."""
    config, moves = context.config, _taking_slots(context.ledger)
    limit, less = config.reconciler.max_concurrent_moves, ""
    if 0 < len(moves) < limit and any(
        it.match and it.mode is Mode.ENFORCE for it in config.policies.values()
    ):
        moves = [move for move in moves if _is_matched(move, context) == matched]
        if not matched:
            limit, less = limit - 1, ", less one that is kept for policies with a match"
    who = _at_limit(Counter(move.workload.namespace for move in moves), namespace, limit)
    return who and f"{who} has as many moves under way as maxConcurrentMoves allows{less}"


def _why_no_spare_slot(context: Context) -> str:
    if len(_taking_slots(context.ledger)) < _half(context.config.reconciler.max_concurrent_moves):
        return ""
    return f"the cluster has as many moves under way as maxConcurrentMoves allows{_LESS_HALF}"


def _half(limit: int) -> int:
    """A limit of one cannot be shared."""
    return limit // 2 or limit


def _is_matched(move: MoveRecord, context: Context) -> bool:
    pod = next(iter(context.snapshot.pods.controlled_by(move.controller)), None)
    return bool(pod and (policy := context.policy_of(pod)) and policy.match)


def _taking_slots(ledger: Ledger) -> list[MoveRecord]:
    """A move that waits for a node disrupts nothing, and may wait long."""
    return [move for move in ledger.moves.values() if move.phase is not Phase.WAITING]


def _at_limit(used: Counter[str], namespace: str, limit: int) -> str:
    """Names the cluster or the namespace, if either has reached its limit."""
    if used.total() >= limit:
        return "the cluster"
    return f"namespace {namespace}" if used[namespace] >= namespace_share(limit) else ""
