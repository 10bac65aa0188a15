"""What holds up every move for the balance, and which workloads it leaves alone for a day."""

from collections.abc import Iterable, Iterator

from podspread.policies import names
from podspread.policies.config.schema import Mode
from podspread.policies.eviction.context import Context
from podspread.policies.model import OwnerRef
from podspread.policies.moves.past_moves import DAY, Balanced
from podspread.policies.moves.record import Phase
from podspread.policies.planner.outlook.zones import shares_after_open_moves
from podspread.policies.planner.results.status import WorkloadStatus
from podspread.policies.reasons import Block, Reason, clock_time, listed, not_settled
from podspread.policies.workloads.surges import pods_under

_MOST_IN_VAIN = 3
_ENDING_BY_THEMSELVES = {Reason.NOT_SETTLED, Reason.MOVE_BUDGET, Reason.OUTSIDE_WINDOW}
_NEXT_MOVE_WITHIN = 600  # So long after its move, a workload that has yet to settle may need another.
_ASK_AGAIN = 10


def is_wanted(context: Context) -> bool:
    """Whether the balance is enabled, and some move would improve it. It reads nothing but the tally."""
    settings = context.config.reconciler.zone_balance
    return settings.enabled and bool(shares_after_open_moves(context).routes(settings.tolerance))


def why_not_balance(context: Context) -> Block | None:
    if context.zones and (zones := context.zones.zones_out):
        message = f"more than a fifth of zone {listed(zones, 3)} is not Ready, cordoned or being removed"
        return Block(Reason.CLUSTER_DEGRADED, message, "Wait, or bring those nodes back or delete them.")
    in_vain = 0
    for number, (move, is_in_vain) in enumerate(_latest_first(context), 1):
        in_vain += is_in_vain
        if in_vain >= _MOST_IN_VAIN and 2 * in_vain >= number:
            until = move.ended + DAY
            message = f"{in_vain} of the last {number} moves for the balance failed or were undone"
            advice = "Find what puts the pods elsewhere, such as an autoscaler's consolidation."
            return Block(Reason.BACKING_OFF, f"{message}; no more until {clock_time(until)}", advice, until)
    return None


def left_alone(context: Context) -> dict[OwnerRef, Block]:
    """The workloads whose move for the balance, within the last day, failed or has been undone."""

    def block(until: float) -> Block:
        message = f"its last move for the balance failed or was undone; no more until {clock_time(until)}"
        return Block(Reason.BACKING_OFF, message, "Wait.", until)

    return {move.workload: block(move.ended + DAY) for move, in_vain in _latest_first(context) if in_vain}


def repairs_first(statuses: Iterable[WorkloadStatus], context: Context) -> Block | None:
    """A repair may need the room, and may even out the zones by itself. `plan` makes them all first."""
    is_open = (not it.zones and it.phase is not Phase.WAITING for it in context.ledger.moves.values())
    if any(is_open) or any(_will_move(each, context) for each in statuses):
        return not_settled("other moves come first", context.now + _ASK_AGAIN)
    return None


def _will_move(status: WorkloadStatus, context: Context) -> bool:
    reasons = {block.reason for block in status.blocks} - {Reason.TOO_FEW_DOMAINS}
    if context.config.policies[status.policy].mode is not Mode.ENFORCE or reasons - _ENDING_BY_THEMSELVES:
        return False
    last_moves = filter(None, map(context.ledger.last_move_of, status.owners if reasons else ()))
    return bool(status.move) or any(context.now < last.ended + _NEXT_MOVE_WITHIN for last in last_moves)


def _latest_first(context: Context) -> Iterator[tuple[Balanced, bool]]:
    """The moves of the last day, each with whether it was in vain."""
    later: set[tuple[OwnerRef, str]] = set()  # We ourselves have since taken a replica out of these zones.
    for move in reversed(context.ledger.balanced):
        if context.now < move.ended + DAY:
            is_ours = (move.workload, move.zones.target) in later
            yield move, move.failed or (not is_ours and _is_undone(move, context))
            later.add((move.workload, move.zones.source))


def _is_undone(move: Balanced, context: Context) -> bool:
    """Scaling down undoes nothing. A rollout does, if its pods go back."""
    snapshot = context.snapshot
    if not (owner := snapshot.owner(move.workload)) or owner.replicas < move.replicas:
        return False
    live = (pod for pod in pods_under(move.workload, snapshot) if not pod.terminating)
    there = sum(snapshot.domain_of(pod, names.ZONE) == move.zones.target for pod in live)
    return there < move.zones.replicas_there
