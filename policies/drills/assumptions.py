"""Warnings about what a drill cannot know of the workloads, and what it assumes instead."""

from collections.abc import Iterator

from podspread.policies.drills.losses import listed
from podspread.policies.simulation.settle import Simulation
from podspread.policies.workloads.workload import Workload


def assumptions(workloads: list[Workload], simulation: Simulation) -> Iterator[str]:
    variants = {each.variant for workload in workloads for each in simulation.replicas.of(workload)}
    budgets = (each for variant in variants for each in variant.budgets)
    if unknown := {f"{it.namespace}/{it.name}" for it in budgets if not (it.computed and it.observed)}:
        yield (
            "these PodDisruptionBudgets have no current status, so BelowBudget may be wrong for their pods: "
            + listed(unknown, most=3)
        )
    if deleted := {pod.node for pod in simulation.on_deleted_nodes}:
        yield "some pods are on nodes that do not exist, and count as lost already: " + listed(
            deleted, most=3
        )
