import random
from collections import Counter

import pytest

from podspread.policies.simulation.remedies import allowance
from tests.builders import named
from tests.policies.drills.drilling import drill, failure
from tests.policies.drills.remedies import REQUIRED, requiring, spread
from tests.policies.scenes import Scene
from tests.sandbox import objects
from tests.sandbox.objects import HOSTNAME

TYPE = "node.kubernetes.io/instance-type"


def full(*names: str, **options) -> Scene:
    """Nodes of 4 cpu with no room, and a large one in zone c."""
    scene = Scene()
    scene.node("c1", cpu="64", labels=options.get("labels"))
    for name in names:
        add_full(scene, name, **options)
    return scene


def add_full(scene: Scene, name: str, cpu="4", **options) -> None:
    scene.node(name, cpu=cpu, **options)
    scene.pod(f"filler-{name}", name, cpu=cpu)


def counts(scene: Scene) -> dict[str, int]:
    return {each["like"]: each["count"] for each in failure(scene)["nodesToAdd"]}


@pytest.mark.parametrize(
    "label",
    [
        "karpenter.sh/nodepool",
        "eks.amazonaws.com/nodegroup",
        "cloud.google.com/gke-nodepool",
        "kubernetes.azure.com/agentpool",
    ],
)
def test_it_names_the_pool_type_and_zone(label):
    scene = full("b2", labels={label: "data", TYPE: "m6i.xlarge"})
    scene.deployment("web", {"c1": 4}, cpu="2")

    assert failure(scene)["nodesToAdd"] == [
        {"like": "b2", "count": 2, "message": "2 m6i.xlarge in pool data, zone b", "contended": False}
    ]


def test_without_a_pool_it_names_the_node():
    scene = full("b1")
    scene.deployment("web", {"c1": 1})

    assert failure(scene)["nodesToAdd"][0]["message"] == "1 node like b1 in zone b"


def test_a_new_node_has_its_daemons():
    scene = full("b1")
    scene.controller(objects.daemon_set("agent", "shop", cpu="1"), {"b1": 1})
    scene.deployment("web", {"c1": 4}, cpu="2")

    assert counts(scene) == {"b1": 4}


def test_each_workload_gets_nodes_that_it_selects_and_tolerates():
    scene = full("a1")
    add_full(scene, "b1", cpu="32", labels={"pool": "gpu"}, taints=[objects.taint("gpu")])
    scene.deployment("web", {"c1": 3}, cpu="2")
    tolerations = [{"key": "gpu", "operator": "Exists"}]
    scene.deployment("model", {"c1": 2}, cpu="8", nodeSelector={"pool": "gpu"}, tolerations=tolerations)

    assert counts(scene) == {"a1": 2, "b1": 1}


def test_one_large_node_is_fewer_than_several_small_ones():
    scene = full("a1")
    add_full(scene, "b1", cpu="16")
    scene.deployment("web", {"c1": 6}, cpu="2")

    assert counts(scene) == {"b1": 1}


def test_anti_affinity_takes_a_node_for_each_replica():
    scene = full("b1")
    term = {"topologyKey": HOSTNAME, "labelSelector": {"matchLabels": {"app": "web"}}}
    scene.deployment("web", {"c1": 3}, affinity={"podAntiAffinity": {REQUIRED: [term]}})

    assert counts(scene) == {"b1": 3}


def test_a_required_spread_takes_nodes_in_each_zone():
    scene = full("a1", "b1")
    scene.deployment("web", {"c1": 4}, cpu="2", **spread("web", nodeTaintsPolicy="Honor"))

    assert counts(scene) == {"a1": 1, "b1": 1}


def test_a_zonal_volume_takes_a_node_in_its_zone():
    scene = Scene()
    add_full(scene, "a1", cpu="16")
    add_full(scene, "b1")
    scene.node("b2")
    zone = {"key": objects.ZONE, "operator": "In", "values": ["b"]}
    affinity = {"required": {"nodeSelectorTerms": [{"matchExpressions": [zone]}]}}
    scene.add(named("v1", "PersistentVolume", "disk", spec={"nodeAffinity": affinity}))
    claim = scene.add(named("v1", "PersistentVolumeClaim", "data", "shop", spec={"volumeName": "disk"}))
    claim["metadata"]["annotations"] = {"pv.kubernetes.io/bind-completed": "yes"}
    scene.deployment(
        "web", {"b2": 1}, volumes=[{"name": "it", "persistentVolumeClaim": {"claimName": "data"}}]
    )

    assert [each["like"] for each in failure(scene, "node=b2")["nodesToAdd"]] == ["b1"]


def test_pods_that_are_pending_already_take_the_new_room_first():
    scene = full("b1")
    scene.deployment("waiting", {"": 1}, cpu="4", nodeSelector={objects.ZONE: "b"})
    scene.deployment("web", {"c1": 1}, cpu="4")

    assert counts(scene) == {"b1": 2}


@pytest.mark.parametrize(
    "spec", [{"cpu": "5"}, {"nodeSelector": {HOSTNAME: "b1"}}, requiring((HOSTNAME, "b1"))]
)
def test_where_no_such_node_would_help_none_is_offered(spec):
    scene = full("b1")
    scene.deployment("web", {"c1": 1}, **spec)

    found = failure(scene)

    assert (found["workloads"][0]["stuck"][0]["reason"], found["nodesToAdd"]) == ("NoRoom", [])


def test_nodes_that_are_enough_only_if_the_scheduler_packs_well_are_marked():
    scene = full("b1")
    scene.deployment("large", {"c1": 1}, cpu="4")
    scene.deployment("small", {"c1": 2}, cpu="2")

    [nodes] = failure(scene)["nodesToAdd"]

    assert nodes["contended"]


def test_nodes_that_were_not_simulated_are_marked(monkeypatch):
    monkeypatch.setattr(allowance, "_PODS", 1)
    scene = full("b1")
    scene.deployment("web", {"c1": 4}, cpu="2")

    [nodes] = drill(scene, "zone")["failures"][1]["nodesToAdd"]

    assert (nodes["count"], nodes["contended"]) == (2, True)


@pytest.mark.parametrize("seed", range(30))
def test_a_cluster_with_those_nodes_lacks_no_room_and_one_with_any_fewer_does(seed):
    def scene_with(added: Counter) -> Scene:
        rng, scene = random.Random(seed), full()
        sizes = {name: rng.choice(["4", "8"]) for name in ("a1", "b1")}
        for name, cpu in sizes.items():
            add_full(scene, name, cpu=cpu)
        for number in range(rng.randint(1, 3)):
            name = f"web{number}"
            rules = rng.choice(
                [{}, spread(name, nodeTaintsPolicy="Honor"), {"nodeSelector": {objects.ZONE: "a"}}]
            )
            scene.deployment(name, {"c1": rng.randint(1, 5)}, cpu=rng.choice("1234"), **rules)
        for number, like in enumerate(sorted(added.elements())):
            scene.node(f"{like}-{number}", cpu=sizes[like])
        return scene

    added = Counter(counts(scene_with(Counter())))

    assert added
    assert not failure(scene_with(added))["lacking"]
    assert all(failure(scene_with(added - Counter([like])))["lacking"] for like in added)
