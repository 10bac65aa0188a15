"""The sandbox's own promises, on which the other tests' evidence rests."""

import pytest

from tests.sandbox import objects
from tests.sandbox.client import ApiError
from tests.sandbox.kubelet import GONE_AFTER
from tests.sandbox.waiting import wait_for


def evict(cluster, pod, **options):
    name, namespace = pod["metadata"]["name"], pod["metadata"]["namespace"]
    body = {
        "apiVersion": "policy/v1",
        "kind": "Eviction",
        "metadata": {"name": name},
        "deleteOptions": options,
    }
    cluster.api.call("POST", cluster.api.path("Pod", name, namespace, "eviction"), body)


@pytest.mark.parametrize("build", [objects.deployment, objects.stateful_set])
def test_replicas_sit_where_they_are_placed_until_one_is_evicted(cluster, build):
    cluster.add_nodes("a1", "a2", "b1")
    web = cluster.place(build("web", cluster.add_namespace("shop")), {"a1": 3, "a2": 1})
    assert cluster.by_node(web) == {"a1": 3, "a2": 1}
    availability = cluster.record_availability(web)

    first, second, *_ = cluster.pods(web)
    evict(cluster, first, dryRun=["All"])
    assert availability.minimum == 4
    evict(cluster, second)

    wait_for(lambda: cluster.by_zone(web) == {"a": 3, "b": 1})
    assert [eviction.name for eviction in cluster.evictions()] == [second["metadata"]["name"]]
    assert availability.minimum == 3


def test_the_record_of_endpoints_shows_a_pod_that_was_replaced_without_a_stand_in(cluster):
    cluster.add_nodes("a1")
    web = cluster.place(objects.deployment("web", cluster.add_namespace("shop")), {"a1": 2})
    endpoints = cluster.record_endpoints(web)
    assert endpoints.minimum == 2
    cluster.kubelet.delay("shop", ready_after=1)

    evict(cluster, cluster.pods(web)[0])
    cluster.wait_until_whole(web)

    assert (endpoints.minimum, len(endpoints.ready)) == (1, 2)


def test_an_unready_node_is_tainted_and_its_pods_are_unready(cluster):
    cluster.add_nodes("a1", "b1")
    web = cluster.place(objects.deployment("web"), {"a1": 1, "b1": 1})

    cluster.set_ready("a1", False)
    assert cluster.api.get("Node", "a1")["spec"]["taints"][0]["key"] == "node.kubernetes.io/not-ready"
    wait_for(lambda: cluster.by_node(web) == {"b1": 1})

    cluster.set_ready("a1", True)
    wait_for(lambda: cluster.by_node(web) == {"a1": 1, "b1": 1})


def test_pods_take_as_long_as_a_test_says(cluster):
    cluster.add_nodes("a1")
    web = cluster.place(objects.deployment("web", annotations={GONE_AFTER: "never"}), {"a1": 1})
    [old] = cluster.pods(web)
    cluster.kubelet.delay("default", ready_after="never")

    evict(cluster, old)

    [new] = wait_for(lambda: [pod for pod in cluster.pods(web) if pod["status"]["phase"] == "Running"])
    assert not objects.is_ready(new)
    assert cluster.refresh(old)
    cluster.annotate(old, {GONE_AFTER: "0.1"})
    wait_for(lambda: not cluster.refresh(old))


def test_a_sweep_leaves_nothing(cluster):
    cluster.add_nodes("a1")
    cluster.place(objects.deployment("web", cluster.add_namespace("shop")), {"a1": 2})
    cluster.create(objects.budget("dns", "kube-system", maxUnavailable=0))
    cluster.opt_in("default")

    cluster.sweep()

    for kind in ("Node", "Pod", "ReplicaSet", "PodDisruptionBudget"):
        assert cluster.api.list(kind) == []
    assert cluster.api.get("Namespace", "shop") is None
    assert cluster.api.list("Namespace", labels=objects.POLICY) == []


def test_an_account_is_held_to_its_roles_and_audited(cluster):
    client = cluster.control_plane.client(cluster.control_plane.token("default", "default"))

    with pytest.raises(ApiError, match="forbidden"):
        client.list("Pod")

    [refused] = wait_for(cluster.audit.forbidden)
    assert (refused.user, refused.resource) == ("system:serviceaccount:default:default", "pods")
