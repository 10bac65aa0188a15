"""The nodes that a replacement is said to fit without a simulation, against the filters."""

from collections import Counter
from random import Random

from msgspec.structs import replace

from podspread.policies.simulation.node_controller import NO_SCHEDULE
from podspread.policies.simulation.replicas import ReplicaIndex
from podspread.policies.simulation.scheduling.batches import QueuedPods
from podspread.policies.simulation.scheduling.own_domain import OwnDomains
from podspread.policies.workloads.scope import Scope
from tests.policies.drills.drilling import NO_POLICIES
from tests.policies.scenes import Scene
from tests.sandbox import objects
from tests.sandbox.objects import HOSTNAME, ZONE


def seeded(random) -> Scene:
    nodes = [f"{zone}{number}" for zone in "abc" for number in range(random.randint(1, 4))]
    scene, constraints = Scene(*nodes), []
    scene.node("x1", zone=None)
    for key in random.choice([[ZONE], [HOSTNAME], [ZONE, HOSTNAME]]):
        varied = {
            "maxSkew": random.choice([1, 1, 2]),
            "minDomains": random.choice([1, 1, 3, 4]),
            "nodeTaintsPolicy": random.choice(["Honor", "Ignore"]),
        }
        constraints.append(objects.spread("web", key) | {"whenUnsatisfiable": "DoNotSchedule"} | varied)
    placed = Counter(random.choices([*nodes, "x1"], k=random.randint(1, 7)))
    scene.deployment("web", placed, topologySpreadConstraints=constraints)
    return scene


def test_the_replacement_fits_on_each_whether_the_lost_node_stays_or_is_removed():
    proven = Counter()
    for seed in range(150):
        snapshot = seeded(Random(seed)).snapshot()
        scope = Scope(snapshot=snapshot, config=NO_POLICIES)
        index, own_domains = ReplicaIndex(scope), OwnDomains(snapshot)
        [workload], queued_pods = index.workloads.values(), QueuedPods(index, scope)
        for replica in index.of(workload):
            queued, lost = queued_pods.of(replica.variant), snapshot.nodes.named([replica.pod.node])
            nodes = (own_domains.nodes_for(queued, replica.pod) or lost) - lost
            proven[bool(nodes)] += 1
            with snapshot.with_changed(replace(node, taints=(NO_SCHEDULE,)) for node in lost):
                snapshot.place(replace(replica.pod, terminating=True))
                assert snapshot.fit(queued.pod, nodes).nodes == nodes, seed
            with snapshot.without(lost):
                assert snapshot.fit(queued.pod, nodes).nodes == nodes, seed
    assert min(proven[True], proven[False]) > 100
