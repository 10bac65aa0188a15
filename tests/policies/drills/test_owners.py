"""Which lost pods get a replacement at all."""

import pytest

from podspread.policies import names
from tests import builders as make
from tests.policies.drills.cases import UNREACHABLE
from tests.policies.drills.drilling import failure, figures, outcome, three_zones
from tests.policies.scenes import Scene, ready, reference

LIMITED = {"key": UNREACHABLE, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300}
FOREVER = {"key": UNREACHABLE, "operator": "Exists", "effect": "NoExecute"}


def in_both_models(scene, *lose):
    return [figures(outcome(scene, *lose, nodes_removed=removed)) for removed in (False, True)]


def with_volumes(scene, *zones):
    """A volume for each pod of web, in that zone or in none."""
    for pod, zone in zip(scene.pods("web"), zones, strict=True):
        name = f"data-{pod['metadata']['name']}"
        scene.objects += make.disk(name, "shop", nodes=zone and make.in_zones(zone))
        pod["spec"]["volumes"] = make.mounts(name)


def test_a_pod_without_an_owner_is_gone_for_good():
    scene = three_zones()
    scene.pod("web", "c1")
    assert in_both_models(scene) == ["1 0 0 NoOwner"] * 2
    assert outcome(scene)["kind"] == "Pod"


def test_an_operator_is_taken_to_create_the_same_pod_again():
    scene = three_zones()
    cluster = make.named("db.example.com/v1", "Cluster", "web")
    for name, node in (("web-1", "a1"), ("web-2", "c1")):
        scene.pod(name, node)["metadata"]["ownerReferences"] = reference(cluster)
    assert in_both_models(scene) == ["2 1 ~2", "2 1 2"]


def test_a_template_that_names_its_node_is_stuck_with_it():
    scene = three_zones()
    scene.deployment("web", {"c1": 1}, nodeName="c1")
    assert in_both_models(scene) == ["1 0 0 NoMatchingNode"] * 2


def test_daemon_pods_static_pods_and_terminating_pods_are_no_replicas():
    scene = three_zones()
    scene.pod("agent", "c1")["metadata"]["ownerReferences"] = reference(
        make.named("apps/v1", "DaemonSet", "a")
    )
    scene.pod("etcd", "c1", annotations={names.MIRROR: "1"})
    scene.pod("old", "c1")["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z"
    assert failure(scene)["workloads"] == []


@pytest.mark.parametrize(
    ("tolerations", "unreachable"),
    [
        ([LIMITED], "2 1 2"),
        ([FOREVER], "2 1 1 NotEvicted"),
        ([{"operator": "Exists"}], "2 1 1 NotEvicted"),
        (
            [{"key": UNREACHABLE, "operator": "Exists", "effect": "NoSchedule"}],
            "2 1 ~2",
        ),  # It may land there.
    ],
)
def test_a_pod_that_tolerates_an_unreachable_node_for_ever_stays_until_the_node_goes(
    tolerations, unreachable
):
    scene = three_zones()
    scene.deployment("web", {"a1": 1, "c1": 1}, tolerations=tolerations)
    assert in_both_models(scene) == [unreachable, "2 1 2"]


@pytest.mark.parametrize(
    ("size", "down", "evicted"),
    [(4, 3, False), (4, 4, True), (3, 2, True), (6, 3, True), (50, 28, False), (51, 29, True)],
)
def test_evictions_stop_while_most_of_a_small_zone_is_down(size, down, evicted):
    scene = Scene("a1")
    for number in range(size):
        scene.node(f"c{number}", labels={"rack": str(number < down)})
    scene.deployment("web", {"a1": 1, "c0": 1})
    assert in_both_models(scene, "rack=True") == ["2 1 2" if evicted else "2 1 1 NotEvicted", "2 1 2"]


@pytest.mark.parametrize(
    ("zones", "lose", "expected"),
    [
        ((None, None), "zone=c", ["2 1 1 WaitsForNode", "2 1 2"]),
        (("a", "c"), "zone=c", ["2 1 1 VolumePinned"] * 2),
        (("a", "c"), "node=c1", ["2 1 1 WaitsForNode", "2 1 2"]),
    ],
)
def test_a_stateful_set_waits_for_the_node_to_go_and_a_zonal_volume_for_its_zone(zones, lose, expected):
    scene = three_zones()
    scene.stateful_set("web", {"a1": 1, "c1": 1})
    with_volumes(scene, *zones)
    assert in_both_models(scene, lose) == expected


@pytest.mark.parametrize(
    ("policy", "expected"),
    [("OrderedReady", "3 1 1 VolumePinned WaitsForPod"), ("Parallel", "3 1 2 VolumePinned")],
)
def test_an_ordered_stateful_set_does_not_get_past_a_pod_that_cannot_come_back(policy, expected):
    scene = three_zones()
    scene.stateful_set("web", {"a1": 1, "c1": 2})["spec"]["podManagementPolicy"] = policy
    with_volumes(scene, "a", "c", None)
    assert figures(outcome(scene, nodes_removed=True)) == expected


def test_an_ordered_stateful_set_waits_for_a_survivor_that_is_not_ready():
    scene = three_zones()
    scene.stateful_set("web", {"a1": 1, "c1": 1})
    scene.pods("web")[0]["status"]["conditions"] = ready(False)
    assert figures(web := outcome(scene, nodes_removed=True)) == "2 0 0 WaitsForPod"
    assert "web-0 does not become Ready" in web["stuck"][0]["message"]


def test_a_later_pod_is_not_sure_to_recover_while_an_earlier_one_lacks_room():
    scene = Scene("a1", "c1")
    scene.node("c2", cpu="100m")
    scene.stateful_set("web", {"c1": 2})
    with_volumes(scene, "c", None)
    assert outcome(scene, "node=c1", nodes_removed=True)["contended"]


@pytest.mark.parametrize(
    ("mode", "unreachable"), [("ReadWriteOnce", "1 0 0 WaitsForNode"), ("ReadWriteMany", "1 0 1")]
)
def test_a_disk_stays_attached_to_an_unreachable_node(mode, unreachable):
    scene = three_zones()
    scene.objects += make.disk("data", "shop", mode=mode)
    scene.deployment("web", {"c1": 1}, volumes=make.mounts("data"))
    assert in_both_models(scene) == [unreachable, "1 0 1"]


def test_a_replacement_that_waits_for_its_disk_takes_room_all_the_same():
    scene = Scene("c1")
    scene.node("a1", cpu="500m")
    scene.objects += make.disk("data", "shop")
    scene.deployment("db", {"c1": 1}, volumes=make.mounts("data"))
    scene.deployment("web", {"c1": 1})
    assert outcome(scene)["contended"]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"cpu": 2}, ["1 0 0 NoRoom"] * 2),
        ({"schedulerName": "other"}, ["1 0 0 WaitsForNode", "1 0 ~0 CannotPredict"]),
    ],
)
def test_a_replacement_is_said_to_wait_for_its_disk_unless_it_is_known_to_get_no_node(options, expected):
    scene = Scene("c1")
    scene.node("a1", cpu=1)
    scene.objects += make.disk("data", "shop")
    scene.deployment("web", {"c1": 1}, volumes=make.mounts("data"), **options)
    assert in_both_models(scene) == expected
