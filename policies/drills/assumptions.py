"""Warnings about what a drill cannot know of the workloads, and what it assumes instead."""

from collections.abc import Iterator

from podspread.policies.drills.losses import listed
from podspread.policies.model.nodes.node_set import NodeSet
from podspread.policies.workloads.workload import Workload


def assumptions(workloads: list[Workload], nodes: NodeSet) -> Iterator[str]:
    variants, used = set(), set()
    for replica in (each for workload in workloads for each in workload.replicas):
        variants.add(replica.variant)
        used.add(replica.pod.node)
    budgets = (each for variant in variants for each in variant.budgets)
    if unknown := {f"{it.namespace}/{it.name}" for it in budgets if not (it.computed and it.observed)}:
        yield (
            "these PodDisruptionBudgets have no current status, so BelowBudget may be wrong for their pods: "
            + listed(unknown, most=3)
        )
    if absent := used - {"", *(node.name for node in nodes)}:
        yield "some pods are on unknown nodes, and are taken to survive every loss: " + listed(absent, most=3)
