"""Drills each loss, and keeps only what is at risk."""

from collections.abc import Callable, Collection
from functools import reduce
from operator import or_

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


def find_risks(
    context: Context, lose: Collection[LossKind], *, pause: Callable[[], None] = lambda: None
) -> Findings:
    """The snapshot is left as it was. Raises InputError if an object that every loss needs is unreadable.

    `pause` is called between short pieces of the work. It may sleep, or raise to end the drill.
    """
    snapshot, digest, warnings = context.snapshot, Digest(), list[str]()
    losses = {kind: _losses(kind, context, warnings) for kind in LossKind if kind in lose}
    zoned = reduce(or_, (each.nodes for each in losses.get(LossKind.ZONE, ())), snapshot.nodes.none())
    with drilling(context) as drill:
        warnings += drill.warnings()
        passed_over = not_drilled(drill.workloads, zoned, snapshot)
        for kind, of_kind in losses.items():
            for loss in of_kind:
                pause()
                failure, _ = drill.lose(loss, lambda share: pause())
                digest.add(kind, failure)
                warnings += failure.warnings
    return Findings(
        losses={kind: len(each) for kind, each in losses.items()},
        at_risk=digest.at_risk(),
        needs=digest.needs(),
        cluster=digest.cluster(),
        blocks_drain=blocking_every_drain(context, pause),
        not_drilled=passed_over,
        lacks_room=tuple(sorted(digest.lacks_room)),
        has_autoscaler=_has_autoscaler(snapshot),
        warnings=tuple(dict.fromkeys(warnings)),
    )


def _losses(kind: LossKind, context: Context, warnings: list[str]) -> list[Loss]:
    try:
        losses, about_them = losses_for([kind], context)
    except InputError:  # No node has a zone, or none is spot.
        return []
    warnings += about_them
    return losses


def _has_autoscaler(snapshot: Snapshot) -> bool:
    """Cluster Autoscaler is known by the name that its Deployment usually has."""
    running = (each.name for each in snapshot.pods.controllers())
    return any(map(is_karpenter_node, snapshot.nodes)) or any("cluster-autoscaler" in it for it in running)
