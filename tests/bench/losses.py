"""How often `drill` foretells what a real control plane does when a zone is lost."""

import sys
from collections.abc import Iterator

from tests.bench.usage import Row
from tests.e2e.drill import real_losses
from tests.sandbox.cluster import own_cluster

ROUNDS, CASES_A_ROUND = 5, 40


def run() -> Iterator[Row]:
    compared = []
    for first in range(0, ROUNDS * CASES_A_ROUND, CASES_A_ROUND):
        with own_cluster() as cluster:
            release, seeds = cluster.install(real_losses.VALUES), range(first, first + CASES_A_ROUND)
            compared += real_losses.compare(cluster, release, seeds, real_pod_gc=True)
    for model in ("unreachable", "deleted"):
        these = [each for each in compared if each.model == model]
        wrong, contended = [it for it in these if it.wrong], [it for it in these if it.contended]
        for each in wrong:
            print(each, file=sys.stderr)
        what = f"{ROUNDS * CASES_A_ROUND // 2} zones lost, nodes {model}: {len(these)} workloads"
        yield Row(what, f"{len(wrong)} wrong", "0 wrong", not wrong)
        right = sum(each.foretold == each.happened for each in contended)
        figure = f"{len(contended)} contended, of which {right} ended as foretold"
        yield Row(what, figure, "at most a quarter", len(contended) <= len(these) / 4)
