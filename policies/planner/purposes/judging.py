"""What came of a recorded move, by its purpose."""

from podspread.policies.eviction.context import Context
from podspread.policies.model import Node, Pod
from podspread.policies.model.nodes.draining import has_notice, is_draining
from podspread.policies.moves.facts import Ending, Fact, Result
from podspread.policies.moves.observation import Observation, replacement
from podspread.policies.moves.record import MoveRecord
from podspread.policies.planner.purposes.balance import BALANCE
from podspread.policies.planner.purposes.evacuation import EVACUATION
from podspread.policies.planner.purposes.floor import FLOOR
from podspread.policies.planner.purposes.move_back import MOVE_BACK
from podspread.policies.planner.purposes.purpose import Purpose, Shift
from podspread.policies.planner.purposes.spread import SPREAD
from podspread.policies.planner.purposes.why import why_move
from podspread.policies.skew.groups import group_of
from podspread.policies.skew.layout import layout_of

_PURPOSES: dict[str, Purpose] = {each.name: each for each in (EVACUATION, SPREAD, FLOOR, MOVE_BACK, BALANCE)}


def purpose_of(move: MoveRecord) -> Purpose:
    """A purpose that only a later release knows is judged by the spread."""
    return EVACUATION if move.evacuation else _PURPOSES.get(move.purpose, SPREAD)


def judged(move: MoveRecord, seen: Observation, context: Context) -> Observation:
    """Adds BETTER or NO_BETTER once the replacement is Ready. Neither if the policy or a node is gone."""
    if not (new := seen.replacement) or new.ready_since is None:
        return seen
    source, target = context.snapshot.node(move.source), context.snapshot.node(new.node)
    if target and (move.evacuation or _must_leave(move, source)):
        return seen._replace(facts=seen.facts | Fact.BETTER)  # The old pod has to leave anyway.
    if not (shift := _landed(move, new, context)):
        return seen
    effect = Fact.BETTER if purpose_of(move).is_served(shift, move, context) else Fact.NO_BETTER
    marks = {it.name: it.mark(move.workload, shift.group, shift.after, context) for it in _PURPOSES.values()}
    return seen._replace(facts=seen.facts | effect, marks={name: it for name, it in marks.items() if it})


def why_at_end(move: MoveRecord, ending: Ending, context: Context) -> str:
    """With what the move led to, if it replaced the pod. Otherwise with what it aimed for."""
    if move.zones:  # The shares have since changed by other workloads' moves too.
        return move.why
    replaced = ending.result in (Result.SUCCEEDED, Result.MISSED)
    new = replacement(move, context.snapshot) if replaced else None
    if not (new and (shift := _landed(move, new, context))):
        return move.why
    return why_move(purpose_of(move), shift, context, new_node=bool(move.request))


def _must_leave(move: MoveRecord, source: Node | None) -> bool:
    """A surge must not give up a Ready replacement for an old pod whose node is lost, or about to be."""
    if source and is_draining(source):
        return True
    return move.surge and not (source and source.ready and not has_notice(source))


def _landed(move: MoveRecord, new: Pod, context: Context) -> Shift | None:
    snapshot = context.snapshot
    group, source, target = group_of(new, context), snapshot.node(move.source), snapshot.node(new.node)
    if not (group and source and target):
        return None
    after = layout_of(group, snapshot)
    return Shift(move.workload, group, source, target, after.moved(target, source), after, landed=True)
