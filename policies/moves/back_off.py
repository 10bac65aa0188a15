"""How a move's steps change the ledger, and the back-offs that follow a move that did not help."""

from msgspec.structs import replace

from podspread.policies.backoff import Backoff
from podspread.policies.config.schema import Config
from podspread.policies.model import OwnerRef, Pod
from podspread.policies.moves.facts import Ending, Mark, Need, Result
from podspread.policies.moves.ledger import Ledger
from podspread.policies.moves.past_moves import DAY, HOUR, LastMove, Peak, Rest
from podspread.policies.moves.record import FOR_SPREAD, MoveRecord, Phase
from podspread.policies.moves.state_machine import Step

_BACK_OFF = Backoff(first=60, longest=HOUR)
_UP_TO_A_DAY = Backoff(first=60, longest=DAY)
_UP_TO_A_WEEK = Backoff(first=HOUR, longest=7 * DAY)
_FAILING_NAMESPACES = 3


def with_step(ledger: Ledger, before: MoveRecord, step: Step, config: Config, now: float) -> Ledger:
    """Changes nothing if the ledger no longer has the move in the phase that the step started from."""
    if not (stored := ledger.moves.get(before.id)) or stored.phase is not before.phase:
        return ledger
    if step.ending:
        ledger = ledger.with_finished(step.record, step.ending, now)
        return _with_ending(ledger.without_move(before), before, step.ending, config, now)
    if before.phase is Phase.RECORDED and step.record.phase is not Phase.RECORDED:
        if not before.evacuation:
            ledger = ledger.with_eviction(before.workload.namespace, now)
        if before.request:
            ledger = ledger.with_room_request(before.workload.namespace, now)
    return ledger.with_move(step.record)


def with_stranded_evicted(ledger: Ledger, top: OwnerRef, pods: list[Pod], now: float) -> Ledger:
    """Counts the evictions of Pending pods. No move follows them up, so their owner always backs off."""
    for _ in pods:
        ledger = ledger.with_eviction(top.namespace, now)
    message = f"pod {pods[0].name} was replaced, because its partners had moved"
    return ledger.with_last_move(_backed_off(_recent(ledger, top, now), message, now))


def marked(ledger: Ledger, top: OwnerRef, purpose: str, *, since: int | OwnerRef, now: float) -> Mark:
    """The purpose's mark, if the last move is recent, and of this generation or this controller."""
    before = _recent(ledger, top, now)
    same = before.controller == since.name if isinstance(since, OwnerRef) else before.generation == since
    return before.mark_of(purpose) if same else ()


def undone(ledger: Ledger, top: OwnerRef, need: Need, now: float, *, in_vain: bool) -> LastMove:
    """What to store when the workload's last move has been undone. Repairs back off the second time.

    `in_vain` says that the next move would cost a replica, and is likely to be undone as well.
    """
    before, why = _recent(ledger, top, now), "something keeps undoing its moves"
    if need is Need.OPTIONAL:
        times = (before.rest or Rest()).undone + 1
        rest = Rest(
            why="something has undone its last move", until=now + _UP_TO_A_WEEK.after(times), undone=times
        )
        return replace(before, marks={}, rest=rest)
    until = now + (_UP_TO_A_DAY if in_vain else _BACK_OFF).after(before.undone) if before.undone else 0
    return replace(before.lasting(now), failure=why, until=until, undone=before.undone + 1)


def _with_ending(ledger: Ledger, move: MoveRecord, ending: Ending, config: Config, now: float) -> Ledger:
    before = _recent(ledger, move.workload, now)
    if move.zones and ending.result in (Result.SUCCEEDED, Result.ROLLED_BACK):
        ledger = ledger.with_balanced(move, now, failed=ending.result is Result.ROLLED_BACK)
    match ending.result:
        case Result.SUCCEEDED:
            if move.request:
                ledger = ledger.with_bought_node(move, ending.node, now)
            last = _succeeded(before, move, ending, now)
            halts = ledger.halts if now < ledger.halted_until else 0
            return replace(ledger.with_last_move(last), halts=halts)
        case Result.MISSED | Result.ROLLED_BACK | Result.SUPERSEDED if move.optional:
            rest = before.rest or Rest()
            until = now + _UP_TO_A_DAY.after(failures := rest.failures + 1)
            rest = replace(rest, why=ending.message, until=until, failures=failures)
            return ledger.with_last_move(replace(before, rest=rest))
        case Result.MISSED | Result.ROLLED_BACK | Result.SUPERSEDED:
            return ledger.with_last_move(_backed_off(before, ending.message, now))
        case Result.FAILED:
            last = replace(_backed_off(before, ending.message, now), replicas_before=move.replicas)
            return _halted_if_widespread(ledger.with_last_move(last), config, now)
    return ledger


def _succeeded(before: LastMove, move: MoveRecord, ending: Ending, now: float) -> LastMove:
    """An evacuation leaves no marks of its own. It may be how an autoscaler undoes the move before it."""
    kept = before.lasting(now)
    marks = {name: mark for name, mark in ending.marks.items() if name != FOR_SPREAD}
    if not marks and before.controller == move.controller.name:
        marks = dict(before.marks)
    higher = move.raises_floor and not (kept.peak and kept.peak.replicas > move.replicas)
    return replace(
        kept,
        generation=move.generation,
        crowding=ending.marks.get(FOR_SPREAD, ()),
        controller=move.controller.name if marks else "",
        marks=marks,
        undone=before.undone,
        rest=replace(kept.rest, failures=0) if kept.rest and move.optional else kept.rest,
        peak=Peak(move.replicas, now + DAY) if higher else kept.peak,
    )


def _recent(ledger: Ledger, top: OwnerRef, now: float) -> LastMove:
    last = ledger.last_move_of(top) or LastMove(workload=top, ended=now)
    return last if last.recent(now) else last.lasting(now)


def _backed_off(before: LastMove, failure: str, now: float) -> LastMove:
    failures = before.failures + 1
    until = now + _BACK_OFF.after(failures)
    return replace(before.lasting(now), failure=failure, failures=failures, until=until, undone=before.undone)


def _halted_if_widespread(ledger: Ledger, config: Config, now: float) -> Ledger:
    lost = (each for each in ledger.last_moves.values() if each.replicas_before and each.ended > now - HOUR)
    if len({each.workload.namespace for each in lost}) < _FAILING_NAMESPACES or now < ledger.halted_until:
        return ledger
    halt = _BACK_OFF._replace(first=max(_BACK_OFF.first, config.reconciler.move_timeout))
    return replace(ledger, halts=ledger.halts + 1, halted_until=now + halt.after(ledger.halts + 1))
