"""Drills each loss, and keeps only what is at risk."""

from collections.abc import Callable, Collection

from podspread.policies.config.schema import LossKind
from podspread.policies.drills.drilling import drilling
from podspread.policies.drills.losses import Loss, losses_for
from podspread.policies.errors import InputError
from podspread.policies.eviction.context import Context
from podspread.policies.findings.budgets import blocking_every_drain
from podspread.policies.findings.digest import Digest
from podspread.policies.findings.values import Findings


def find_risks(
    context: Context, lose: Collection[LossKind], *, pause: Callable[[], None] = lambda: None
) -> Findings:
    """The snapshot is left as it was. Raises InputError if an object that every loss needs is unreadable.

    `pause` is called between short pieces of the work. It may sleep, or raise to end the drill.
    """
    losses = {kind: _losses(kind, context) for kind in LossKind if kind in lose}
    digest = _drill(context, losses, pause)
    return Findings(
        losses={kind: len(each) for kind, each in losses.items()},
        at_risk=digest.at_risk(),
        needs=digest.needs(),
        cluster=digest.cluster(),
        blocks_drain=blocking_every_drain(context, pause),
    )


def _losses(kind: LossKind, context: Context) -> list[Loss]:
    try:
        return losses_for([kind], context)[0]
    except InputError:  # No node has a zone, or none is spot.
        return []


def _drill(context: Context, losses: dict[LossKind, list[Loss]], pause: Callable[[], None]) -> Digest:
    digest = Digest()
    with drilling(context) as drill:
        for kind, of_kind in losses.items():
            for loss in of_kind:
                pause()
                digest.add(kind, drill.lose(loss, lambda share: pause())[0])
    return digest
