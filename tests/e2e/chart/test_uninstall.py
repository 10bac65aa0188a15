"""`helm uninstall`, with the real hook."""

from podspread.policies import names
from tests.e2e.chart.workloads import waiting_for_a_partner
from tests.sandbox import objects
from tests.sandbox.waiting import wait_for
from tests.webhook.cli.running import podspread

CLUSTER_KINDS = [
    "ClusterRole",
    "ClusterRoleBinding",
    "MutatingWebhookConfiguration",
    "ValidatingAdmissionPolicy",
    "ValidatingAdmissionPolicyBinding",
]
NAMESPACED_KINDS = [
    "ConfigMap",
    "Job",
    "Lease",
    "Pod",
    "Role",
    "RoleBinding",
    "Secret",
    "Service",
    "ServiceAccount",
]
WITH_COSTS = {"policies": {"default": {"rebalance": {"manageDeletionCost": True}}}}


def leftovers(cluster) -> set[str]:
    found = [it for kind in CLUSTER_KINDS + NAMESPACED_KINDS for it in cluster.api.list(kind)]
    return {f"{it['kind']} {it['metadata']['name']}" for it in found if "podspread" in it["metadata"]["name"]}


def denied_to_the_hook(cluster):
    """The other accounts lose their rights while their pods still run."""
    return [it for it in cluster.audit.forbidden() if it.user.endswith("-cleanup")]


def is_gated(pod):
    return bool(pod["spec"].get("schedulingGates"))


def test_an_uninstall_leaves_no_object_gate_or_deletion_cost(cluster):
    cluster.add_nodes("a1", "b1")
    web = cluster.place(objects.deployment("web", cluster.add_namespace("shop", policy="default")), {"a1": 3})
    release = cluster.install(WITH_COSTS, {"webhook": {"drainSeconds": 0}})
    wait_for(lambda: cluster.by_node(web) == {"a1": 2, "b1": 1})
    wait_for(
        lambda: any(names.DELETION_COST in it["metadata"].get("annotations", {}) for it in cluster.pods(web))
    )
    waiting = cluster.create(waiting_for_a_partner("api"))
    assert is_gated(wait_for(lambda: cluster.pods(waiting))[0])
    assert {"Secret podspread-tls", "ConfigMap podspread-state", "Lease podspread"} <= leftovers(cluster)
    wait_for(lambda: "ConfigMap podspread-history" in leftovers(cluster))

    release.uninstall()

    wait_for(lambda: not leftovers(cluster))
    [again] = wait_for(lambda: cluster.pods(waiting))
    assert not is_gated(again)
    assert again["spec"]["affinity"] == waiting["spec"]["template"]["spec"]["affinity"]
    kept = {key for pod in cluster.pods(web) for key in pod["metadata"].get("annotations", {})}
    assert kept == {names.APPLIED}
    assert denied_to_the_hook(cluster) == []


def test_someone_elses_secret_is_named_and_outlives_both_install_and_uninstall(cluster):
    cluster.add_nodes("a1")
    metadata = {"name": "podspread-tls", "namespace": cluster.add_namespace("podspread")}
    theirs = cluster.create(
        {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": {"a": "Yg=="}}
    )
    said = "Secret podspread/podspread-tls lacks the label"

    values = {"webhook": {"replicas": 1, "drainSeconds": 0}, "reconciler": {"enabled": False}}
    release = cluster.install(values, wait=False)
    wait_for(lambda: said in release.logs("webhook"))
    assert said in podspread("status", "-o", "json", "--kubeconfig", cluster.kubeconfig, exits=1).stdout
    release.uninstall()

    assert cluster.refresh(theirs) == theirs
    assert denied_to_the_hook(cluster) == []


def test_under_observe_nothing_is_written_to_pods_from_install_to_uninstall(cluster):
    cluster.add_nodes("a1", "b1")
    web = cluster.place(objects.deployment("web", cluster.add_namespace("shop", policy="default")), {"a1": 4})
    release = cluster.install(WITH_COSTS, {"mode": "observe", "webhook": {"drainSeconds": 0}})

    wait_for(lambda: release.metric("podspread_workload_blocked", workload="web", reason="NotEnforced"))
    cluster.wait_until_whole(cluster.scale(web, 5))
    assert cluster.audit.forbidden() == []
    release.uninstall()

    assert [pod["metadata"].get("annotations") for pod in cluster.pods(web)] == [None] * 5
    assert [it for it in cluster.audit.writes() if it.resource.startswith("pods")] == []
    assert denied_to_the_hook(cluster) == []
    wait_for(lambda: not leftovers(cluster))
