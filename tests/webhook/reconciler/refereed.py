"""The reconciler on a seeded cluster with every purpose on, each of its moves judged by the referee.

To try more seeds than the tests do: `python -m tests.webhook.reconciler.refereed 0 500 2>/dev/null`.
"""

from collections import Counter

from tests.policies.purposes.clusters import Cluster, Node
from tests.policies.purposes.playing import check_seeds_in_arguments, planned_moves, play
from tests.policies.purposes.referee import Referee
from tests.policies.scenes import ready
from tests.sandbox import objects
from tests.sandbox.provisioning import fits, name_of
from tests.webhook.reconciler.fake_api import is_out, is_ready
from tests.webhook.reconciler.world import HOUR, World, is_eviction

_MOST_REQUESTS = 5000


class Refereed:
    def __init__(self, seed: int):
        self.seeded = Cluster(seed, stateful=False)
        self.referee, self.world = Referee(self.seeded), World(self.seeded.scene(), self.seeded.config())
        self.rollbacks = 0
        self._faults: list[str] = []
        self._answered: set[str] = set()

    def run(self, seconds: float) -> None:
        def done():
            self._autoscale()
            assert len(cluster.requests) < _MOST_REQUESTS, "the reconciler keeps trying"
            return cluster.now >= end

        cluster = self.world.cluster
        end = cluster.now + seconds
        with cluster.fault(is_eviction, self._judge):
            self.world.run(2 * seconds, until=done)
        assert not self._faults, self._faults[0]

    def _judge(self, request) -> None:
        """The reconciler would catch an assertion, so it is kept for later."""
        cluster = self.world.cluster
        old = cluster.get("Pod", request.path.split("/")[-2], "shop")
        workload = next(it for it in self.seeded.workloads if it.name == old["metadata"]["labels"]["app"])
        known = {replica.name: replica for replica in workload.replicas}
        if name_of(old) not in known:  # Another move's replacement has taken its room.
            self.rollbacks += 1
            return
        try:
            assert is_out(old), f"{name_of(old)} is evicted first"
            [new] = [
                pod for pod in cluster.pods(workload.name) if is_ready(pod) and name_of(pod) not in known
            ]
            replica = known[name_of(old)]
            self.referee.move(workload, replica, self.seeded.nodes[new["spec"]["nodeName"]])
            replica.name = name_of(new)
        except AssertionError as error:
            self._faults.append(str(error))

    def _autoscale(self) -> None:
        """A node has room for one pod. If it may be, it is spot, and not in the zone that some prefer."""
        seeded, cluster = self.seeded, self.world.cluster
        for pod in cluster.all("Pod", "shop"):
            if not objects.is_unschedulable(pod) or name_of(pod) in self._answered:
                continue
            self._answered.add(name_of(pod))
            zones = sorted({node.zone for node in seeded.nodes.values()}, reverse=True)
            for spot, zone in ((spot, zone) for spot in (True, False) for zone in zones):
                name = f"{zone}{'s' if spot else 'o'}-new{len(seeded.nodes)}"
                node = Node(name, zone, spot, cpus=1, tainted=spot and seeded.taints_spot)
                if fits(pod, made := objects.node(name, **seeded.options_of(node))):
                    made["status"]["conditions"] = ready()
                    self.referee.add_node(node)
                    cluster.create(made)
                    break


def outcome(referee: Referee) -> dict:
    """Each workload's excess on each key, and how far it is from its floor."""
    found = {}
    for each in referee.cluster.workloads:
        standing = referee.standing(each)
        above = standing.on_demand - each.floor
        found[each.name] = standing.excess, above if referee.cluster.move_back else min(0, above)
    return found


def check(seed: int) -> Counter:
    """Returns how many moves each purpose had, and whether it ended as `plan` foretold."""
    refereed = Refereed(seed)
    referee, cluster = refereed.referee, refereed.world.cluster
    refereed.run(2 * HOUR)
    moves = referee.purposes.total()
    assert not (left := list(referee.moves_left())), f"it leaves out {left[0]}"
    again = [
        (it.old.name, it.source.name, it.room or it.target.name) for it in planned_moves(referee.cluster)
    ]
    assert not again, f"a plan would go on with {again}"
    refereed.run(48 * HOUR)
    assert referee.purposes.total() == moves, "the moves go on"
    for each in refereed.seeded.workloads:
        assert cluster.fewest_ready["shop", each.name] == len(each.replicas), (
            f"{each.name} was a replica short"
        )

    foretold = Referee(Cluster(seed, stateful=False))
    play(foretold)
    same = outcome(foretold) == outcome(referee)
    assert same or not referee.cluster.is_roomy, "it ends otherwise than the plan, with room for everything"
    return referee.purposes + Counter({"as foretold": same, "rolled back": refereed.rollbacks})


if __name__ == "__main__":
    check_seeds_in_arguments(check)
