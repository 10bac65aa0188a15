"""Makes a plan's moves on a seeded cluster, under the referee's eye.

To try more seeds than the tests do: `python -m tests.policies.purposes.playing 0 5000`.
"""

import sys
from collections import Counter

from podspread.policies.planner import make_plan
from podspread.policies.planner.results.report import moves_of
from tests.policies.purposes.clusters import Cluster, Node
from tests.policies.purposes.referee import Referee
from tests.policies.scenes import NOW
from tests.policies.spot_scenes import CAPACITY
from tests.sandbox.objects import ZONE


def planned_moves(cluster: Cluster, **options) -> list:
    plan = make_plan(cluster.scene().snapshot(), cluster.config(**options), now=NOW)
    assert "failed with" not in str(plan.to_dict())
    return moves_of(plan)


def play(referee: Referee, **options) -> list:
    """A node that the plan asks for has room for that one pod."""
    cluster = referee.cluster
    for move in (moves := planned_moves(cluster, **options)):
        workload = next(each for each in cluster.workloads if each.name == move.owner.name)
        replica = next(it for it in workload.replicas if it.name == move.old.name.rpartition("-of-")[2])
        if move.room:
            zone, spot = move.target.labels[ZONE], move.target.labels.get(CAPACITY) == "spot"
            target = Node(f"{zone}{'s' if spot else 'o'}-new{len(cluster.nodes)}", zone, spot, cpus=1)
        else:
            assert move.target.name in cluster.nodes, f"{move.old.name} goes to {move.target.name}"
            target = cluster.nodes[move.target.name]
        referee.move(workload, replica, target)
    assert all(cluster.free(node) >= 0 for node in cluster.nodes), "a node overflows"
    return moves


def check(seed: int) -> Counter:
    """Returns how many moves each purpose had."""
    referee = Referee(Cluster(seed))
    # A new node can open a zone to other workloads, which the plan does not count on.
    assert any(not any(move.room for move in play(referee)) for _ in range(5)), "it keeps asking for nodes"
    assert not (left := list(referee.moves_left())), f"the plan leaves out {left[0]}"
    again = [
        (it.old.name, it.source.name, it.room or it.target.name) for it in planned_moves(referee.cluster)
    ]
    assert not again, f"a second plan moves {again}"

    unbalanced = Referee(Cluster(seed))
    play(unbalanced, balance=False)
    assert not unbalanced.purposes["balance"], "a move has no purpose"
    # A move that comes first may use the room that one for the balance has freed, and so undo its gain.
    # And a new node changes the zones' shares of the room.
    alike = all(referee.purposes[it] == unbalanced.purposes[it] for it in ("spread", "floor", "way back"))
    if alike and referee.purposes["balance"] and not referee.purposes["new node"]:
        assert referee.imbalance() < unbalanced.imbalance(), "the moves for the balance do not help it"
    return referee.purposes


def check_seeds_in_arguments(check):
    purposes = Counter()
    for seed in range(int(sys.argv[1]), int(sys.argv[2])):
        try:
            purposes += check(seed)
        except AssertionError as error:
            print(f"seed {seed}: {str(error).splitlines()[0]}")
    print(dict(purposes))


if __name__ == "__main__":
    check_seeds_in_arguments(check)
