"""A sample of what `make bench ARGS=drains` runs on many more seeds."""

from tests.e2e.preflight import real_drains
from tests.policies.drains.pools import REPLACE

SEEDS = [0, 2, 4, 6, 8, 16]  # Under each --replace, one pool finishes and one hangs.


def test_kubectl_drain_finishes_or_hangs_as_foretold_however_nodes_are_replaced(cluster):
    compared = real_drains.compare(cluster, SEEDS)

    assert [mistake for each in compared for mistake in each.mistakes] == []
    endings = {(each.pool.replace, each.forecast["finishes"], not each.outcome.left) for each in compared}
    assert endings == {(replace, finishes, finishes) for replace in REPLACE for finishes in (True, False)}
    sure = {block["reason"] for each in compared for block in each.blocks if not block["contended"]}
    assert sure == {"DisruptionBudget", "TwoBudgets", "NoRoom"}
