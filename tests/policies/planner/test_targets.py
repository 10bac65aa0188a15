"""Which nodes count as domains and may take a replacement, and what volumes and cordons do to a move."""

import json

import pytest

from podspread.policies import kinds
from podspread.policies.formats.redaction import redacted
from podspread.policies.model.decoding.decode import from_dict
from tests import builders as make
from tests.policies.scenes import NOW, Scene, ago, config, messages, planned, reasons
from tests.sandbox import objects
from tests.sandbox.objects import HOSTNAME

OS, ARCH = "kubernetes.io/os", "kubernetes.io/arch"
WINDOWS, ARM = {OS: "windows"}, {ARCH: "arm64"}
AKS = {"kubernetes.azure.com/cluster": "shop"}
HOUR = 3600


def routes(workload):
    return [(move["from"], move["to"]) for move in workload["moves"]]


def requiring(key, operator, *values):
    return {"affinity": make.affinity(nodes=make.node_terms(make.expression(key, operator, *values)))}


def preferring(key, value):
    term = {"weight": 1, "preference": {"matchExpressions": [make.expression(key, "In", value)]}}
    return {"affinity": {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [term]}}}


@pytest.mark.parametrize(
    ("labels", "template", "moves"),
    [
        (WINDOWS, {}, False),
        (ARM, {}, False),
        (ARM, requiring(ARCH, "NotIn", "s390x"), False),
        (ARM, {"tolerations": [{"operator": "Exists"}]}, False),
        (WINDOWS | ARM, requiring(ARCH, "In", "amd64", "arm64"), False),
        (WINDOWS, requiring(OS, "In", "linux", "windows") | {"os": {"name": "linux"}}, False),
        (WINDOWS, requiring(OS, "In", "linux", "windows"), True),
        (ARM, requiring(ARCH, "In", "amd64", "arm64"), True),
        (ARM, preferring(ARCH, "arm64"), True),
        (ARM, {"tolerations": [{"key": ARCH, "value": "arm64"}]}, True),
    ],
)
def test_a_pod_goes_to_another_platform_only_if_its_author_names_it(labels, template, moves):
    scene = Scene("a1", "b1")
    scene.node("c1", labels=labels)
    scene.deployment("web", {"a1": 2, "b1": 1}, **template)

    web = scene.plan()["web"]

    assert (routes(web), web["skewed"], web["blocked"]) == ([("a1", "c1")] * moves, moves, [])
    assert ["zone c does not count" in each for each in web["warnings"]] == [True] * (not moves)


def test_a_platform_that_a_replica_runs_on_is_a_target():
    scene = Scene("a1")
    for name in ("b1", "c1"):
        scene.node(name, labels=ARM)
    scene.deployment("web", {"a1": 2, "b1": 1})

    assert routes(scene.plan()["web"]) == [("a1", "c1")]


def test_a_zone_that_spec_os_rules_out_gets_advice_that_works():
    def warnings(**template):
        scene = Scene("a1", "b1")
        scene.node("c1", labels=WINDOWS)
        scene.deployment("web", {"a1": 2, "b1": 1}, os={"name": "linux"}, **template)
        return scene.plan()["web"]["warnings"]

    assert [each.endswith(f"add a nodeSelector on {OS}") for each in warnings()] == [True]
    assert warnings(nodeSelector={OS: "linux"}) == []


@pytest.mark.parametrize(("labels", "moves"), [(ARM, False), (WINDOWS, False), ({}, True)])
def test_a_replica_on_a_node_without_platform_labels_opens_no_other_platform(labels, moves):
    scene = Scene("a1", "b1")
    scene.node("c1", labels=labels)
    for key in (OS, ARCH):
        del scene.find("Node", "b1")["metadata"]["labels"][key]
    scene.deployment("web", {"a1": 2, "b1": 1})

    assert routes(scene.plan()["web"]) == [("a1", "c1")] * moves


def test_a_windows_node_is_no_target_where_only_it_has_the_label():
    scene = Scene("a1")
    del scene.find("Node", "a1")["metadata"]["labels"][OS]
    scene.node("b1", labels=WINDOWS)
    scene.deployment("web", {"a1": 2})

    assert routes(scene.plan()["web"]) == []


def test_of_a_mixed_zone_only_the_right_platform_is_a_target():
    scene = Scene("a1")
    scene.node("b1", labels=WINDOWS, cpu="64")
    scene.node("b2")
    scene.deployment("web", {"a1": 2})

    assert routes(scene.plan()["web"]) == [("a1", "b2")]


def test_a_sibling_with_other_images_proves_nothing():
    scene = Scene("a1")
    scene.node("b1", labels=ARM)
    scene.deployment("amd", {"a1": 3}, labels={"tier": "web"})
    scene.deployment("arm", {"b1": 1}, labels={"tier": "web"})

    amd = scene.plan(config(siblingLabels=["tier"]))["amd"]

    assert routes(amd) == []
    assert "architecture that no replica runs on" in messages(amd)


@pytest.mark.parametrize(
    "marks",
    [
        {"labels": {"type": "virtual-kubelet"}},
        {"labels": {"eks.amazonaws.com/compute-type": "fargate"}},
        {"taints": [objects.taint("virtual-kubelet.io/provider", "example")]},
    ],
)
@pytest.mark.parametrize("on_it", [0, 5])
def test_a_virtual_node_is_no_domain_whether_it_holds_replicas_or_not(marks, on_it):
    scene = Scene("a1", "b1")
    scene.node("c1", **marks)
    scene.deployment("web", {"c1": on_it, "a1": 2, "b1": 2}, tolerations=[{"operator": "Exists"}])

    web = scene.plan()["web"]

    assert (web["skewed"], planned(web), planned(web, HOSTNAME)) == (
        False,
        {"a": 2, "b": 2},
        {"a1": 2, "b1": 2},
    )


def test_a_fargate_pod_does_not_count_in_the_zone_of_its_label():
    scene = Scene("a1", "b1")
    scene.node("b2", labels={"eks.amazonaws.com/compute-type": "fargate"})
    scene.deployment("web", {"a1": 2, "b2": 1})

    assert routes(scene.plan()["web"]) == [("a1", "b1")]


@pytest.mark.parametrize(("labels", "expected"), [(AKS, {}), ({}, {"1": 1, "2": 1, "3": 1})])
def test_numbers_are_zones_everywhere_but_on_aks(labels, expected):
    scene = Scene()
    for zone in "123":
        scene.node(f"n{zone}", zone=zone, labels=labels)
    scene.deployment("web", {"n1": 3})

    web = scene.plan()["web"]

    assert next((it["planned"] for it in web["spread"] if it["topologyKey"] != HOSTNAME), {}) == expected
    assert planned(web, HOSTNAME) == {"n1": 1, "n2": 1, "n3": 1}


def test_on_aks_a_real_zone_is_chosen_over_an_emptier_node_without_one():
    scene = Scene()
    for name, zone, cpu in (("r1", "0", "64"), ("z1", "west-1", "8"), ("z2", "west-2", "8")):
        scene.node(name, zone=zone, labels=AKS, cpu=cpu)
    scene.deployment("web", {"z1": 2})

    assert routes(scene.plan()["web"]) == [("z1", "z2")]
    assert scene.warnings == ["the zone is a bare number on node r1, which on AKS means no zone"]


def cordoned(since, dated_by=("taint",)):
    scene = Scene("a1", "a2", "b1", "c1")
    scene.deployment("web", {"a1": 2, "a2": 1, "b1": 3})
    return scene, scene.cordon("a2", since=since, dated_by=dated_by)


@pytest.mark.parametrize("dated_by", ["taint", "manager"])
def test_a_forgotten_cordon_holds_nothing_up_and_its_pod_goes_first(dated_by):
    assert routes(cordoned(HOUR, [dated_by])[0].plan()["web"]) == [("a2", "c1"), ("b1", "c1")]


def test_a_cordoned_nodes_pod_does_not_go_first_at_the_cost_of_an_eviction():
    scene = Scene("a1", "b1", "b2", "c1")
    scene.deployment("web", {"a1": 4, "b1": 1, "b2": 1})
    scene.cordon("b2", since=2 * HOUR)

    assert routes(scene.plan()["web"]) == [("a1", "c1")] * 2


@pytest.mark.parametrize("dated_by", ["taint", "manager"])
@pytest.mark.parametrize(
    ("sign", "said"),
    [
        ("recent", "is cordoned; no move until"),
        ("autoscaler", "is being removed"),
        ("deleted", "is being removed"),
        ("leaving pod", "pod shop/other is terminating there"),
    ],
)
def test_a_cordon_that_may_be_a_drain_holds_the_workload_up(sign, said, dated_by):
    scene, node = cordoned(HOUR - 1 if sign == "recent" else 2 * HOUR, [dated_by])
    if sign == "autoscaler":
        node["spec"]["taints"].append(objects.taint("karpenter.sh/disrupted"))
    elif sign != "recent":
        leaving = node if sign == "deleted" else scene.pod("other", "a2")
        leaving.update(make.terminating(leaving))

    web = scene.plan()["web"]

    assert (routes(web), reasons(web)) == ([], ["NotSettled"])
    assert said in web["blocked"][0]["message"]


def test_a_cordon_of_unknown_age_holds_the_workload_up_and_says_that_waiting_will_not_help():
    web = cordoned(2 * HOUR, dated_by=[])[0].plan()["web"]

    assert (routes(web), reasons(web)) == ([], ["NotSettled"])
    assert "uncordon" in web["blocked"][0]["advice"]


def test_the_time_on_the_taint_counts_although_the_cordons_manager_has_written_since():
    _, node = cordoned(HOUR, ["taint", "manager"])
    node["metadata"]["managedFields"][1]["time"] = ago(1)

    assert from_dict(node).cordoned_at == NOW - HOUR


@pytest.mark.parametrize("dated_by", ["taint", "manager"])
def test_a_dump_keeps_the_time_of_a_cordon_and_names_no_manager(dated_by):
    dumped = redacted(kinds.NODE, json.dumps(cordoned(HOUR, [dated_by])[1]).encode())

    assert from_dict(json.loads(dumped)).cordoned_at == NOW - HOUR
    assert b"kubectl" not in dumped


def with_disks(*nodes, reach):
    scene = Scene(*nodes)
    scene.stateful_set("db", {"a1": 2})
    for number, pod in enumerate(scene.pods("db")):
        pod["spec"]["volumes"] = make.mounts(f"data-{number}")
        scene.objects += make.disk(f"data-{number}", "shop", nodes=reach)
    return scene


UNPROTECTED = {"rebalance": {"protect": {"persistentVolume": False}}}


@pytest.mark.parametrize("policy", [{}, UNPROTECTED])
@pytest.mark.parametrize(
    "reach", [make.in_zones("a"), make.node_terms(make.expression(HOSTNAME, "In", "a1"))]
)
def test_volumes_that_no_target_reaches_are_the_only_reason_given(reach, policy):
    assert reasons(with_disks("a1", "b1", reach=reach).plan(config(**policy))["db"]) == ["VolumePinned"]


def test_zonal_volumes_pin_the_zone_but_not_the_node():
    scene = with_disks("a1", "a2", "b1", reach=make.in_zones("a"))

    assert reasons(scene.plan()["db"]) == ["Protected", "VolumePinned"]
    db = scene.plan(config(**UNPROTECTED))["db"]
    assert (routes(db), reasons(db)) == ([("a1", "a2")], ["VolumePinned"])


@pytest.mark.parametrize("reach", [None, make.in_zones("a", "b")])
def test_a_volume_that_can_follow_its_pod_is_only_protected(reach):
    assert reasons(with_disks("a1", "b1", reach=reach).plan()["db"]) == ["Protected"]


def test_a_volume_that_was_not_read_is_not_said_to_pin_its_pod():
    scene = with_disks("a1", "b1", reach=make.in_zones("a"))
    scene.objects = [each for each in scene.objects if each["kind"] != "PersistentVolume"]

    assert reasons(scene.plan(config(**UNPROTECTED))["db"]) == ["CannotPredict"]


def test_an_empty_node_with_a_soft_taint_gets_advice_about_the_taint():
    scene = Scene("a1")
    scene.node("b1", taints=[objects.taint("spare", effect="PreferNoSchedule")])
    scene.deployment("web", {"a1": 2})

    (block,) = scene.plan()["web"]["blocked"]

    assert block["advice"].startswith("Add a toleration or remove the taint")
