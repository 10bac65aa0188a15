"""What the planner carries from move to move, against working it out again."""

from collections import Counter, deque
from random import Random

import pytest
from msgspec.structs import replace

from podspread.policies.model.decoding.decode import from_dict
from podspread.policies.model.nodes.platforms import one_of_each_platform, platform_of
from podspread.policies.planner.search.occupancy import Occupancy
from podspread.policies.scheduler.filters import Resources
from podspread.policies.simulation.replacement import replacement_for
from podspread.policies.simulation.scheduling.waiting_pods import WaitingPods
from podspread.policies.skew.groups import groups_of
from podspread.policies.skew.layout import layout_of
from podspread.policies.workloads.scope import Scope
from tests import builders as make
from tests.policies.scenes import Scene, ago, config, ready
from tests.sandbox import objects

NODES = [f"{zone}{number}" for zone in "abc" for number in range(3)]


def effects(occupancy, nodes):
    gains = occupancy.gains()
    return [
        (
            bound,
            source.name,
            [gains.leaving(source).best(nodes.named([it.name]))[0] for it in occupancy.layout.nodes],
        )
        for bound, source in gains.most_crowded_first()
    ]


@pytest.mark.parametrize("seed", range(5))
def test_an_occupancy_that_follows_moves_answers_as_a_new_one(seed):
    random, scene = Random(seed), Scene(*NODES, "d0")
    scene.node("zoneless", zone=None)
    for name in ("a0", "d0"):  # Their domains count only while they hold a replica.
        scene.cordon(name, since=60)
    scene.deployment("web", Counter(random.choices([*NODES[:4], "d0", "zoneless"], k=9)))
    snapshot = scene.snapshot()
    [workload] = groups_of(snapshot.pods.controllers(), Scope(snapshot=snapshot, config=config()))
    occupancy = Occupancy(workload, layout_of(workload, snapshot), snapshot)

    for _ in range(20):
        old, target = random.choice(occupancy.group.pods), random.choice(list(snapshot.nodes))
        occupancy.move(old, replace(old, node=target.name), snapshot.node(old.node), target)

        fresh = Occupancy(occupancy.group, layout_of(occupancy.group, snapshot), snapshot)
        assert (occupancy.layout, occupancy.nodes) == (fresh.layout, fresh.nodes)
        assert list(map(occupancy.on, NODES)) == list(map(fresh.on, NODES))
        assert effects(occupancy, snapshot.nodes) == effects(fresh, snapshot.nodes)


def test_a_replacement_copied_from_a_siblings_is_the_one_that_would_be_worked_out():
    scene = Scene(*NODES)
    scene.deployment("web", {"a0": 2, "a1": 1})
    scene.stateful_set("db", {"a0": 3})
    for age, pod in enumerate([*scene.pods("web"), *scene.pods("db")], 1):
        pod["metadata"]["creationTimestamp"], pod["status"]["conditions"] = ago(age), ready(since=age)
    scope = Scope(snapshot=(snapshot := scene.snapshot()), config=config())

    for workload in groups_of(snapshot.pods.controllers(), scope):
        occupancy = Occupancy(workload, layout_of(workload, snapshot), snapshot)
        copies = [occupancy.replacement_for(pod, scope) for pod in workload.pods]

        assert copies == [replacement_for(pod, workload.policy, scope) for pod in workload.pods]
        assert copies[0].spec is copies[-1].spec


@pytest.mark.parametrize("seed", range(10))
def test_freed_room_goes_to_the_waiting_pods_that_a_scan_in_order_would_choose(seed):
    random, scene = Random(seed), Scene()
    for name in NODES:
        scene.node(name, cpu=6, memory="6Gi", pods=4)
        scene.pod(
            f"filler-{name}", name, containers=[make.container(cpu="6", memory=random.choice(["1Gi", "6Gi"]))]
        )
    snapshot, groups = scene.snapshot(), []
    resources = snapshot.filter(Resources)
    for number in range(40):
        size = make.container(cpu=random.choice("1237"), memory=random.choice(["1Gi", "4Gi"]))
        zone = random.choice([{}, {objects.ZONE: "a"}, {objects.ZONE: "absent"}])
        pod = from_dict(objects.pod("waiting", containers=[size], nodeSelector=zone))
        groups.append([replace(pod, name=f"p{number}-{at}") for at in range(random.choice([1, 1, 3]))])
    waiting, queues = WaitingPods(resources), list(map(deque, groups))
    for pods in map(deque, groups):
        waiting.add(pods, snapshot.nodes.usable_by(pods[0].spec))

    def placed(candidates, node):
        here = snapshot.nodes.named([node.name])
        with snapshot.fork():
            snapshot.remove(snapshot.pods.get("shop", f"filler-{node.name}"))
            for pods in candidates(node):
                while pods and snapshot.fit(pods[0], here).nodes:
                    snapshot.place(pods.popleft(), node.name)
            return [pod.name for pod in snapshot.pods.on(node.name)]

    found = [placed(waiting.fitting, node) for node in snapshot.nodes]

    assert found == [placed(lambda node: queues, node) for node in snapshot.nodes]
    assert sum(map(len, found)) >= 5


def test_one_node_stands_for_each_platform():
    random, scene = Random(0), Scene()
    for number in range(60):
        labels = scene.node(f"a{number}")["metadata"]["labels"]
        for key in ("kubernetes.io/os", "kubernetes.io/arch"):
            labels[key] = random.choice(["one", "other", ""])
            if not labels[key]:
                del labels[key]
    nodes = scene.snapshot().nodes

    assert Counter(map(platform_of, one_of_each_platform(nodes))) == dict.fromkeys(map(platform_of, nodes), 1)


def test_the_nodes_with_pods_of_lower_priority_follow_a_fork_and_its_end():
    scene, priorities = Scene(*NODES), [-(2**31), -1, 0, 1, 2**31 - 1]
    for name, priority in zip(NODES, priorities, strict=False):
        scene.pod(f"on-{name}", name, priority=priority)
    snapshot = scene.snapshot()

    def check():
        for limit in priorities:
            scan = snapshot.nodes.named(pod.node for pod in snapshot.pods if pod.spec.priority < limit)
            assert snapshot.filter(Resources).with_pods_below(limit, snapshot.nodes) == scan

    check()
    with snapshot.fork():
        snapshot.place(snapshot.pods.get("shop", "on-a1"), "b0")
        check()
    check()
