"""The one move that helps a sibling group most, or why there is none."""

from collections.abc import Hashable, Iterator

from podspread.policies.eviction.context import Context
from podspread.policies.model import NodeSet, Pod
from podspread.policies.model.annotations.applied import authored
from podspread.policies.model.nodes.domains import in_domains
from podspread.policies.planner.attempt import Attempt
from podspread.policies.planner.methods.method import Move
from podspread.policies.planner.purposes.purpose import Leaving
from podspread.policies.planner.purposes.spread import SPREAD
from podspread.policies.planner.reservations import Reservations
from podspread.policies.planner.search.gains import Gains
from podspread.policies.planner.search.occupancy import Occupancy
from podspread.policies.planner.search.targets import volume_pinned
from podspread.policies.reasons import Block, Reason
from podspread.policies.scheduler.filters.volumes import VolumeTopology
from podspread.policies.skew.layout import open_nodes


def best_move(occupancy: Occupancy, context: Context, reservations: Reservations) -> Move | list[Block]:
    """For a group whose pods are all scheduled."""
    gains = occupancy.gains()
    best: Move | None = None
    obstacles: dict[Reason, Block] = {}
    full: dict[Hashable, NodeSet] = {}  # These nodes lack the resources, whichever equivalent pod leaves.
    hopeless: list[NodeSet] = []
    for lower_bound, source in gains.most_crowded_first(
        hopeless, reservations.zones.sources(occupancy.nodes)
    ):
        if not any(lower_bound) or (best and lower_bound >= best.change):
            break
        if best and best.source.cordoned and not source.cordoned:
            break  # That pod has to leave its node some day anyway.
        for key, pod in _distinct_pods(reservations.chosen_first(occupancy.on(source.name))).items():
            attempt = Attempt(SPREAD, Leaving(pod, gains.leaving(source), occupancy, context), reservations)
            outcome = attempt.outcome(full.get(key))
            if attempt.full:
                full[key] = attempt.full
            match outcome:
                case Block() as block:
                    obstacles.setdefault(block.reason, block)
                    hopeless += filter(None, [attempt.held_by_the_same_safety()])
                case Move() as move if not best or move.change < best.change:
                    best = move
            if best and best.change == lower_bound:
                return best
    if best:
        return best
    for block in _dead_ends(occupancy, gains, context):
        obstacles.setdefault(block.reason, block)
    return list(obstacles.values())


def _distinct_pods(pods: list[Pod]) -> dict[Hashable, Pod]:
    """Of equivalent pods on one node only the first is tried."""
    distinct: dict[Hashable, Pod] = {}
    for pod in pods:
        distinct.setdefault(pod.equivalence_key(), pod)
    return distinct


def _dead_ends(occupancy: Occupancy, gains: Gains, context: Context) -> Iterator[Block]:
    """The skew that no move could lower, even in an empty cluster."""
    snapshot, layout = context.snapshot, occupancy.layout
    reaching = snapshot.filter(VolumeTopology).reaching_claims
    for position, spread in enumerate(layout.spreads):
        if not spread.skewed:
            continue
        fullest = max(sorted(spread.counts), key=lambda domain: spread.counts[domain])
        crowded = in_domains(occupancy.nodes, spread.key).labelled(spread.key, [fullest])
        if not (source := next(iter(crowded), None)):
            continue  # `plan` has put them on nodes that are yet to come.
        pod = occupancy.on(source.name)[-1]
        pods = (each for node in crowded for each in occupancy.on(node.name))
        departure, nodes = gains.leaving(source), open_nodes(authored(pod), snapshot)
        if not departure.helping_key(position, nodes):
            message = f"no emptier domain than {spread.place(fullest)} has a node that its pods may run on"
            yield Block(Reason.NO_ROOM, message, SPREAD.advise("Add such a node"))
        elif not any(departure.helping_key(position, reaching(each, nodes)) for each in pods):
            yield volume_pinned(pod, f"any emptier domain than {spread.place(fullest)}", SPREAD.advise)
        elif not departure.helping_key(position, departure.helping(nodes)):
            earlier = " or ".join(each.key for each in layout.spreads[:position])
            message = f"moving a replica off {spread.place(fullest)} would worsen the spread over {earlier}"
            advice = "Add nodes to the domains that have few, or raise extraSkew on this key."
            yield Block(Reason.WOULD_WORSEN, message, advice)
