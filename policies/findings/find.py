"""Drills each loss, and keeps only what is at risk."""

from collections.abc import Collection
from functools import reduce
from operator import or_

from msgspec.structs import replace

from podspread.policies.config.schema import LossKind
from podspread.policies.drills.drilling import drilling
from podspread.policies.drills.losses import Loss, losses_for
from podspread.policies.errors import InputError
from podspread.policies.eviction.context import Context
from podspread.policies.findings.blind_spots import not_drilled
from podspread.policies.findings.budgets import blocking_every_drain
from podspread.policies.findings.digest import Digest
from podspread.policies.findings.values import Findings
from podspread.policies.mutation.karpenter import is_karpenter_node
from podspread.policies.scheduler.snapshot import Snapshot
from podspread.policies.simulation.pauses import Pause, no_pause


def find_risks(context: Context, lose: Collection[LossKind], *, pause: Pause = no_pause) -> Findings:
    """The snapshot is left as it was. Raises InputError if an object that every loss needs is unreadable."""
    of_losses = _drill(context, [kind for kind in LossKind if kind in lose], pause)
    # Only now, when the drill's memory is free again.
    return replace(
        of_losses,
        blocks_drain=blocking_every_drain(context, pause),
        has_autoscaler=_has_autoscaler(context.snapshot),
    )


def _drill(context: Context, lose: list[LossKind], pause: Pause) -> Findings:
    snapshot, digest = context.snapshot, Digest()
    counts: dict[LossKind, int] = {}
    warnings: list[str] = []
    zones = _losses(LossKind.ZONE, context, []) if LossKind.ZONE in lose else []
    zoned = reduce(or_, (each.nodes for each in zones), snapshot.nodes.none())
    with drilling(context, pause=pause) as drill:
        pause()
        assumed, passed_over = drill.warnings(), not_drilled(drill.workloads, zoned, snapshot)
        for kind in lose:
            counts[kind] = len(losses := _losses(kind, context, warnings))
            for loss in losses:
                pause()
                if kind is not LossKind.NODE:  # Memory peaks in a large loss, and most indexes have served.
                    snapshot.forget_indexes()
                digest.add(kind, drill.lose(loss, lambda share: pause(), only_risks=True)[0])
    return Findings(
        losses=counts,
        at_risk=digest.at_risk(),
        needs=digest.needs(),
        cluster=digest.cluster(),
        not_drilled=passed_over,
        lacks_room=tuple(sorted(digest.lacks_room)),
        warnings=tuple(dict.fromkeys((*warnings, *assumed, *digest.warnings))),
    )


def _losses(kind: LossKind, context: Context, warnings: list[str]) -> list[Loss]:
    try:
        losses, about_them = losses_for([kind], context)
    except InputError:  # No node has a zone, or none is spot.
        return []
    warnings += about_them
    return losses


def _has_autoscaler(snapshot: Snapshot) -> bool:
    """Cluster Autoscaler is known by the name that its Deployment usually has.

    OpenShift runs its operator even where no autoscaler is set up.
    """
    running = (it.name for it in snapshot.pods.controllers() if "cluster-autoscaler-operator" not in it.name)
    return any(map(is_karpenter_node, snapshot.nodes)) or any("cluster-autoscaler" in it for it in running)
