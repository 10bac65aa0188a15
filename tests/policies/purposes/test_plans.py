"""Seeded clusters with every purpose on. `playing.check` and the referee have what must hold."""

from collections import Counter

import pytest

from tests.policies.purposes.clusters import Cluster, Node, Replica, Workload
from tests.policies.purposes.playing import check
from tests.policies.purposes.referee import Referee
from tests.sandbox.objects import HOSTNAME, ZONE


def test_every_move_has_a_purpose_and_harms_no_earlier_one_and_a_second_plan_finds_none():
    purposes = Counter()
    for seed in range(120):
        try:
            purposes += check(seed)
        except AssertionError as error:
            error.add_note(f"seed {seed}")
            raise
    for purpose in ("spread", "floor", "way back", "balance", "new node", "evicted first"):
        assert purposes[purpose] >= 10, purposes


@pytest.mark.parametrize(
    ("moves", "fault"),
    [
        ([("ao", "as")], "lowers the replicas off spot"),
        ([("bs", "as")], "crowds a key"),
        ([("bs", "bo")], "has no purpose"),
        ([("bs", "cs"), ("cs", "bs")], "restores an earlier state"),
    ],
)
def test_the_referee_refuses_a_bad_move(moves, fault):
    cluster, replicas = Cluster(0), [Replica("one", "ao"), Replica("two", "bs")]
    web = Workload("web", "web", False, None, 1, False, True, "none", replicas)
    cluster.nodes = {name: Node(name, name[0], name[1] == "s", 8) for name in ("ao", "as", "bo", "bs", "cs")}
    cluster.workloads, cluster.bounds, cluster.move_back = [web], {ZONE: 2, HOSTNAME: 2}, True
    cluster.is_roomy, referee = True, Referee(cluster)

    def move(source, target):
        referee.move(web, next(it for it in replicas if it.node == source), cluster.nodes[target])

    for each in moves[:-1]:
        move(*each)
    with pytest.raises(AssertionError, match=fault):
        move(*moves[-1])
