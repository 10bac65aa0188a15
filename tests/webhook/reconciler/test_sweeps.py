"""Which workloads the reconciler looks at again when nodes change, and that a sweep holds nothing up."""

import random
import threading

import pytest

from podspread.policies import names
from podspread.policies.model.decoding.decode import from_dict
from podspread.webhook.reconciler import leader, queue
from podspread.webhook.reconciler.sweep import Sweep
from tests.policies.scenes import TIGHT, Scene, config, ready
from tests.sandbox import objects
from tests.webhook.reconciler.world import World, stacked

OBSERVE = {"mode": "observe"}


@pytest.fixture
def looked_at(monkeypatch):
    """The names of the top owners in each turn that looked at any."""
    turns, survey = [], leader.survey

    def recording(tops, *rest):
        turns.extend([{top.name for top in tops}] if tops else [])
        return survey(tops, *rest)

    monkeypatch.setattr(leader, "survey", recording)
    return turns


def statuses(world):
    found = world.process.controller.leader.queue.statuses
    return {top.name: (set(it.keys), it.reasons) for top, it in found.items()}


def random_node(chance, name):
    def sometimes(value, otherwise, odds=0.15):
        return value if chance.random() < odds else otherwise

    labels = {"pool": chance.choice("xxy"), names.ARCH: sometimes("arm64", "amd64", 0.05)}
    taint = objects.taint(chance.choice(["spot", "spot", "virtual-kubelet.io/provider"]))
    zone = sometimes(chance.choice(["d", None]), name[0])
    node = Scene().node(name, zone=zone, labels=labels, taints=sometimes([taint], [], 0.25))
    node["spec"]["unschedulable"] = sometimes(True, False)
    node["status"]["conditions"] = ready(sometimes(False, True))
    return node


def in_pools(*pools):
    terms = [{"matchExpressions": [{"key": "pool", "operator": "In", "values": [pool]}]} for pool in pools]
    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}
    return {"affinity": {"nodeAffinity": required}}


@pytest.mark.parametrize("seed", range(10))
def test_after_any_change_to_nodes_every_status_is_that_of_a_new_leader(seed):
    chance, scene = random.Random(seed), Scene()
    nodes = [f"{zone}{number}" for zone in "abc" for number in range(chance.randint(1, 3))]
    for name in nodes:
        scene.add(random_node(chance, name))
    for number in range(10):
        rules = [
            {},
            {"nodeSelector": {"pool": "x"}},
            in_pools("y"),
            in_pools("x", "y"),
            {"tolerations": [{"key": "spot", "operator": "Exists"}]},
        ]
        hosts = chance.sample(nodes, chance.randint(1, 3))
        placed = {host: chance.choice([1, 1, 2]) for host in hosts}
        scene.deployment(f"web{number}", placed, **chance.choice(rules))
    zone = TIGHT["zone"] | {"minDomains": chance.choice([1, 3]), "maxSkew": chance.choice([1, 2])}
    world = World(
        scene, config(OBSERVE | {"reconciler": {"outageHold": "0s"}}, spread=TIGHT | {"zone": zone})
    )
    world.run(1)

    for _ in range(12):
        for name in chance.sample([*nodes, "d0", "a9"], chance.choice([1, 1, 2])):
            if old := world.cluster.get("Node", name):
                world.cluster.remove(old)
            if chance.random() < 0.85:
                world.cluster.create(random_node(chance, name))
        world.run(1)
        followed = statuses(world)
        world.restart()
        world.run(1)
        assert followed == statuses(world)


def spread_over_many_hosts():
    scene = Scene(*(f"{zone}{number}" for zone in "ab" for number in range(4)))
    scene.node("g0", taints=[objects.taint("gpu")])
    scene.deployment("web", {"a0": 1, "b0": 1})
    scene.deployment("api", {"a1": 1, "b1": 1})
    world = World(scene)
    world.run(1)
    return world


def taint(name, key):
    def change(cluster):
        node = cluster.get("Node", name)
        cluster.patch(node, {"spec": {"taints": [*node["spec"]["taints"], objects.taint(key)]}})

    return change


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (taint("a0", "ToBeDeletedByClusterAutoscaler"), set()),
        (taint("g0", "ToBeDeletedByClusterAutoscaler"), set()),
        (lambda cluster: cluster.create(Scene().node("a9")), set()),
        (lambda cluster: cluster.create(Scene().node("h0", taints=[objects.taint("gpu")])), set()),
        (lambda cluster: cluster.cordon("a0"), {"web"}),
        (lambda cluster: cluster.create(Scene().node("c0")), {"web", "api"}),
        (lambda cluster: [cluster.create(Scene().node(f"c{n}")) for n in range(30)], {"web", "api"}),
    ],
    ids=[
        "a taint",
        "another pool's taint",
        "one more host",
        "another pool's zone",
        "a cordon",
        "a new zone",
        "a large new zone",
    ],
)
def test_a_change_to_a_node_is_followed_by_a_look_at_only_the_workloads_that_it_can_affect(
    looked_at, change, expected
):
    world = spread_over_many_hosts()
    looked_at.clear()

    change(world.cluster)
    world.run(5)

    assert set().union(*looked_at) == expected


def test_a_sweep_goes_in_slices_and_gives_the_first_move_to_a_policy_with_a_match(looked_at, monkeypatch):
    monkeypatch.setattr(queue, "_SLICE", 2)
    scene = Scene("a1", "b1")
    for name in ("api", "cart", "web", "zebra"):
        scene.deployment(name, {"a1": 2})
    vital = {
        "match": [{"namespace": "shop", "podSelector": {"matchLabels": {"app": "zebra"}}}],
        "spread": TIGHT,
    }
    limits = {"reconciler": {"maxConcurrentMoves": 1}}
    world = World(scene, config(limits | {"policies": {"default": {"spread": TIGHT}, "vital": vital}}))

    world.run(30, until=lambda: world.evictions() and len(statuses(world)) == 4)

    assert looked_at[0] == {"zebra", "api"}
    assert world.cluster.evicted[0]["metadata"]["labels"]["app"] == "zebra"


def test_a_watch_does_not_wait_for_the_lock_and_its_changes_are_applied_in_order_afterwards():
    cache = World(stacked()).process.controller.cache
    pod, gone = (from_dict(Scene().pod(name, "b1")) for name in ("new", "gone"))
    watch = threading.Thread(target=lambda: (cache.put(gone), cache.put(pod), cache.drop(gone)))

    with cache.locked():
        watch.start()
        watch.join(timeout=30)
        with cache.locked():
            assert (watch.is_alive(), list(cache.snapshot.pods.on("b1"))) == (False, [])

    with cache.locked():
        assert list(cache.snapshot.pods.on("b1")) == [pod]


def test_sweeps_that_are_always_wanted_take_their_burst_and_then_their_share():
    sweep, now, starts = Sweep(share=0.1, least_pause=0, burst=2), 0.0, []
    for _ in range(5):
        sweep.wanted = True
        now = max(now, sweep.due_at)
        assert sweep.begin(now)
        sweep.end(now, took=1)
        starts.append(now)

    assert starts == [0, 0, 0, 10, 20]
