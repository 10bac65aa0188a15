"""Warnings about what a drill cannot know of the workloads, and what it assumes instead."""

from collections.abc import Iterator

from podspread.policies.reasons import listed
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
    if waiting := [str(each.owner) for each in workloads if each.runs_nowhere]:
        yield f"these are down already, as none of their pods has a node: {listed(waiting, most=3)}"
    backends = simulation.backends
    if unjudged := {each.name for each in backends.webhooks.unjudged}:
        yield (
            "these webhooks fail closed, but no Service's selector shows their pods, as with a url, so they "
            f"are taken to keep working: {listed(unjudged, most=3)}"
        )
    if down := {webhook.name for each in backends.down_already for webhook in each.webhooks}:
        yield f"these webhooks fail closed, and have no Ready pod even now: {listed(down, most=3)}"
