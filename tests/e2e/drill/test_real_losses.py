"""A sample of what `make bench ARGS=losses` runs on many more seeds."""

from podspread.policies.simulation.stuck import StuckReason
from tests.e2e.drill import real_losses

VALUES = real_losses.VALUES
# Between them they meet every reason to be stuck. In 16, only the dead zone keeps replicas Pending.
SEEDS = [1, 3, 7, 10, 16, 31, 76, 158, 176]
# These cases have no webhook that fails closed, and no control plane on their nodes.
ELSEWHERE = {StuckReason.CANNOT_PREDICT, StuckReason.WEBHOOK_DOWN, StuckReason.CONTROL_PLANE_DOWN}


def test_every_workload_that_is_not_contended_ends_as_foretold_in_each_kind_of_loss(cluster, release):
    compared = real_losses.compare(cluster, release, SEEDS)

    assert [each for each in compared if each.wrong] == []
    for models in (("unreachable", "deleted"), ("reclaimed",)):
        contended = [each.contended for each in compared if each.model in models]
        assert sum(contended) < len(contended) / 4
    confirmed = {reason for each in compared if not each.contended for reason in each.reasons}
    assert confirmed == set(StuckReason) - ELSEWHERE
