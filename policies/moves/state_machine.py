"""One step of a move: from its record, an observation and the time, to the next record and what to do."""

from typing import NamedTuple

from msgspec.structs import replace

from podspread.policies.moves.facts import Action, Ending, Fact
from podspread.policies.moves.observation import Observation
from podspread.policies.moves.record import MoveRecord, Phase
from podspread.policies.moves.rules import End, Note, Table

_TIME_TO_EVICT = 5


class Step(NamedTuple):
    record: MoveRecord
    action: Action | None = None
    ending: Ending | None = None


def step(move: MoveRecord, table: Table, observed: Observation, now: float) -> Step | None:
    """None if there is nothing to do but wait."""
    facts = _with_time(observed, move, now)
    if observed.replacement and move.phase is not Phase.RECORDED:
        move = replace(move, replacement=observed.replacement.name)
    match next((then for needed, then in table[move.phase] if needed in facts), None):
        case Action() as action:
            return Step(move, action=action)
        case Phase() as phase:
            return Step(_entering(phase, move, now))
        case Note.NEWS if move.request:
            return Step(replace(move, request=replace(move.request, said=observed.news)))
        case Note.READY:
            # A replacement that was Ready in time must not run out of it while it proves itself.
            expires = max(move.expires, (observed.available_at or now) + _TIME_TO_EVICT)
            return Step(replace(move, ready_at=now, expires=expires))
        case End(result, template):
            node = observed.replacement.node if observed.replacement else ""
            return Step(move, ending=Ending(result, _message(template, move, observed), observed.marks, node))
    return None


def _with_time(observed: Observation, move: MoveRecord, now: float) -> Fact:
    facts = observed.facts
    if observed.available_at is not None and observed.available_at <= now:
        facts |= Fact.AVAILABLE
    if now >= move.deadline:
        facts |= Fact.EXPIRED
    if facts & (Fact.OLD_POD_GONE | Fact.EXPIRED):
        facts |= Fact.DRAINED
    return facts


def _entering(phase: Phase, move: MoveRecord, now: float) -> MoveRecord:
    if move.phase in (Phase.RECORDED, Phase.WAITING):  # The time allowed for the replacement starts now.
        move = replace(move, started=now, expires=now + move.expires - move.started)
    return replace(move, phase=phase)


def _message(template: str, move: MoveRecord, observed: Observation) -> str:
    new = observed.replacement
    return template.format(
        workload=move.workload,
        pod=move.pod,
        source=move.source,
        replacement=new and new.name,
        node=new and new.node,
        lateness=f"its replacement {new.name} did not become available"
        if new
        else "no replacement was created",
        request=move.request and move.request.place,
        said=f" ({move.request.said})" if move.request and move.request.said else "",
        cannot_create=observed.cannot_create,
        refusal=observed.refusal and observed.refusal.message,
    )
