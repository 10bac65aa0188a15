import pytest

from tests.sandbox import objects
from tests.sandbox.provisioning import CAPACITY_LABELS, GKE, can_do_without, fits, wants_a_node


def pending(reason="Unschedulable", nominated="", **options):
    condition = objects.condition("PodScheduled", False) | {"reason": reason}
    return objects.pod("web", **options) | {
        "status": {"conditions": [condition], "nominatedNodeName": nominated}
    }


def term(key, value):
    return {"matchExpressions": [{"key": key, "operator": "In", "values": [value]}]}


def requiring(term):
    return {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}}


def preferring(term):
    preference = {"weight": 100, "preference": term}
    return {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [preference]}}


@pytest.mark.parametrize(
    ("pod", "wanted"),
    [
        (pending(), True),
        (pending(priority=-10), True),
        (pending(priority=-11), False),
        (pending("SchedulingGated"), False),
        (pending(nominated="a1"), False),
        (objects.pod("new") | {"status": {}}, False),
    ],
)
def test_only_a_pod_that_the_scheduler_gave_up_on_gets_a_node(pod, wanted):
    assert wants_a_node(pod) == wanted


@pytest.mark.parametrize(
    ("options", "groups"),
    [
        ({}, "ab"),
        ({"affinity": preferring(term(objects.ZONE, "b"))}, "ab"),
        ({"affinity": requiring(term(objects.ZONE, "b"))}, "b"),
        ({"affinity": requiring(term(objects.HOSTNAME, "b"))}, ""),
        ({"nodeSelector": {objects.ZONE: "a"}}, "a"),
        ({"tolerations": [{"key": "gpu", "operator": "Exists"}]}, "abc"),
        ({"cpu": "2500m"}, "a"),
    ],
)
def test_a_group_is_chosen_by_what_the_pod_requires(options, groups):
    all_groups = [
        objects.node("a"),
        objects.node("b", cpu=2),
        objects.node("c", taints=[objects.taint("gpu")]),
    ]

    assert "".join(it["metadata"]["name"] for it in all_groups if fits(pending(**options), it)) == groups


def running(name, node, **options):
    pod = objects.pod(name, nodeName=node, **options)
    pod["metadata"]["ownerReferences"] = [{"kind": "ReplicaSet"}]
    return pod


OFF_SPOT = {"matchExpressions": [{"key": GKE, "operator": "NotIn", "values": ["true"]}]}
OWN_NODE = [objects.spread("other", objects.HOSTNAME, when="DoNotSchedule")]


@pytest.mark.parametrize(
    ("pod", "spot_is_offered", "removed"),
    [
        (running("web", "a1"), False, True),
        (running("web", "a1", affinity=preferring(OFF_SPOT)), False, True),
        (running("web", "a1", affinity=requiring(OFF_SPOT)), True, False),
        (running("web", "a1", topologySpreadConstraints=OWN_NODE), False, False),
        (running("web", "a1", cpu=2), False, False),
        (running("web", "a1", cpu=2), True, True),
        (objects.pod("no-owner", nodeName="a1"), True, False),
    ],
)
def test_only_what_a_pod_requires_keeps_its_on_demand_node(pod, spot_is_offered, removed):
    spot, unlabelled = CAPACITY_LABELS["gke"]
    nodes = [objects.node("a1", labels=unlabelled), objects.node("b1", labels=spot)]
    groups = [objects.node("b", labels=spot)] * spot_is_offered

    assert can_do_without(nodes[0], nodes, [pod, running("other", "b1", cpu=15)], groups) == removed
