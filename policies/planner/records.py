"""The record that a move starts with."""

import hashlib
from statistics import median_high

from podspread.policies import names
from podspread.policies.eviction.context import Context
from podspread.policies.model.nodes.spot import is_spot
from podspread.policies.model.steering import Places
from podspread.policies.moves.facts import Need
from podspread.policies.moves.observation import generation_of
from podspread.policies.moves.record import MoveRecord, Newest, Phase
from podspread.policies.planner.methods.method import Move
from podspread.policies.planner.purposes.purpose import Shift
from podspread.policies.planner.purposes.why import why_move
from podspread.policies.skew.groups import SiblingGroup
from podspread.policies.skew.layout import Layout
from podspread.policies.skew.split import splits_of
from podspread.policies.workloads.owners import top_owner
from podspread.policies.workloads.split import Split

_MOST_PLACES = 50
_LEAST_SAMPLE = 100  # However it is configured, the scheduler scores this many of the nodes that fit.
_LONGEST_START = 3600  # A pod that turned Ready later than this after its creation has been Ready before.


def record_of(move: Move, group: SiblingGroup, layout: Layout, context: Context) -> MoveRecord:
    snapshot, now, rebalance = context.snapshot, context.now, group.policy.rebalance
    controller = move.pod.controller
    assert controller  # A pod without one is protected.
    own = snapshot.pods.controlled_by(controller)
    forced = move.purpose.need is Need.FORCED
    settled = move.places.where(lambda node: forced or node.ready_changed <= now - rebalance.settle)
    places = sorted(settled, key=lambda node: node.name != move.target.name)[:_MOST_PLACES]
    elsewhere = snapshot.nodes.usable_by(move.replacement.spec) - settled.named(node.name for node in places)
    owner, top = snapshot.owner(controller), top_owner(controller, snapshot)
    timeout = rebalance.move_timeout + (owner.min_ready if owner else 0) + _start_up_time(group)
    after = layout.moved(move.source, move.target)
    shift = Shift(top, group, move.source, move.target, layout, after, landed=False)
    record = MoveRecord(
        id=hashlib.sha256(f"{move.pod.namespace}/{move.pod.uid}/{now}".encode()).hexdigest()[:12],
        workload=top,
        controller=controller,
        generation=generation_of(top, controller, snapshot),
        replicas=len(own),
        pod=move.pod.name,
        uid=move.pod.uid,
        newest=Newest.among(own),
        source=move.source.name,
        target=move.target.name,
        places=Places(
            tuple(node.labels[names.HOSTNAME] for node in places if names.HOSTNAME in node.labels),
            tuple(node.name for node in places if names.HOSTNAME not in node.labels),
        ),
        nominate=len(elsewhere) >= _LEAST_SAMPLE,
        phase=Phase.RECORDED,
        started=now,
        expires=now + timeout,
        purpose=move.purpose.name,
        evacuation=forced,
        optional=move.purpose.need is Need.OPTIONAL,
        raises_floor=_raises_floor(move, splits_of(group, context).get(top), context),
        why=why_move(move.purpose, shift, context, new_node=bool(move.request)),
    )
    return move.method.recorded(move, record, context)


def _raises_floor(move: Move, split: Split | None, context: Context) -> bool:
    from_spot, to_spot = (is_spot(node, context.config.spot_nodes) for node in (move.source, move.target))
    return bool(split and split.short and from_spot and not to_spot)


def _start_up_time(group: SiblingGroup) -> float:
    """How long the siblings took to turn Ready. The replacement may take as long, on top of `moveTimeout`."""
    taken = (pod.ready_since - pod.created for pod in group.pods if pod.ready_since is not None)
    return median_high([each for each in taken if 0 <= each <= _LONGEST_START] or [0])
