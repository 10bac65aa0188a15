"""What a drill tells a user to do is done, and then the zone is really lost."""

import json

from tests.e2e.drill.real_losses import NODE_CONTROLLER, cut_off
from tests.e2e.drill.real_webhooks import RealWebhook
from tests.e2e.drill.test_real_webhooks import AT_ONCE, checking
from tests.policies.drills.gates import rule
from tests.policies.drills.remedies import FIXABLE
from tests.sandbox import objects
from tests.sandbox.waiting import wait_for
from tests.webhook.cli.running import podspread


def losing_c(cluster, *options) -> dict:
    output = podspread(
        "drill", "--kubeconfig", cluster.kubeconfig, "--lose", "zone=c", "-o", "json", *options
    )
    return json.loads(output.stdout)["failures"][0]


def test_the_nodes_to_add_give_every_pod_room_and_one_fewer_does_not(cluster):
    cluster.add_namespace("shop")
    cluster.add_nodes("c1")
    agent = cluster.create(objects.daemon_set("agent", "shop", cpu="1", nodeSelector={objects.ZONE: "b"}))

    def add_node(name):
        with cluster.control_plane.scheduler_paused():  # Its daemon comes first.
            cluster.add_nodes(name, cpu="4")
            cluster.bind(agent, [name])

    add_node("b1")
    web = cluster.place(objects.deployment("web", "shop", cpu="2"), {"b1": 1, "c1": 3})
    [nodes] = losing_c(cluster, "--nodes-removed")["nodesToAdd"]
    assert (nodes["like"], nodes["contended"]) == ("b1", False)

    *fewer, last = (f"b{2 + number}" for number in range(nodes["count"]))
    for name in fewer:
        add_node(name)
    cluster.api.delete("Node", "c1")
    cluster.api.delete_all("Pod", "shop", fields="spec.nodeName=c1")
    wait_for(lambda: cluster.by_node(web) == dict.fromkeys(["b1", *fewer], 1), "all but one to run")
    wait_for(lambda: any(map(objects.is_unschedulable, cluster.pods(web))), "one to find no room")

    add_node(last)
    wait_for(lambda: cluster.by_zone(web) == {"b": 4}, "all to run")


def test_each_kind_of_fix_is_accepted_and_works(cluster):
    cluster.add_nodes("a1", "b1", "c1")
    cluster.add_namespace("shop")
    for name, each in FIXABLE.items():
        spec = {"tolerations": AT_ONCE} | each.spec
        cluster.place(objects.deployment(name, "shop", cpu="10m", **spec), each.placed)
    template = objects.template("job", cpu="10m", tolerations=AT_ONCE, restartPolicy="Never")
    spec = {"podReplacementPolicy": "Failed", "template": template}
    with cluster.control_plane.scheduler_paused():
        metadata = {"name": "job", "namespace": "shop"}
        job = cluster.create({"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": spec})
        cluster.bind(job, ["c1"])
    wait_for(lambda: cluster.by_node(job) == {"c1": 1})
    gate = objects.deployment("gate", cluster.add_namespace("gate"), cpu="10m", tolerations=AT_ONCE)
    cluster.place(gate, {"c1": 1})

    def ready_elsewhere(workload) -> int:
        return sum(count for node, count in cluster.by_node(workload).items() if node != "c1")

    with RealWebhook(cluster, "gate", **checking(rule("pods"), ["gate"])) as webhook:
        failure = losing_c(cluster)
        [locked] = failure["cluster"]
        cluster.api.patch("ValidatingWebhookConfiguration", "gate", locked["fix"], strategic=True)
        fixed = [_with_fix(cluster, each) for each in failure["workloads"] if each["namespace"] == "shop"]
        deployments = [cluster.wait_until_whole(each) for each in fixed if each["kind"] == "Deployment"]
        assert len(deployments) == len(FIXABLE)
        wait_for(lambda: all(_is_rolled_out(cluster, each) for each in deployments), "the rollouts")

        with cluster.control_plane.extra_controllers("nodelifecycle", **NODE_CONTROLLER):
            cut_off(cluster, {"c1"})
            wait_for(lambda: not webhook.is_up, "the endpoints to go")
        assert all(map(ready_elsewhere, deployments))
        with cluster.control_plane.extra_controllers("taint-eviction-controller"):
            wait_for(lambda: all(ready_elsewhere(it) == it["spec"]["replicas"] for it in deployments))
            wait_for(lambda: ready_elsewhere(job) and webhook.is_up, "the Job and the webhook to be back")


def _with_fix(cluster, found: dict) -> dict:
    """A toleration's five minutes are cut to none."""
    patch = json.loads(json.dumps(found["fix"]).replace('"tolerationSeconds": 300', '"tolerationSeconds": 0'))
    return cluster.api.patch(found["kind"], found["name"], patch, "shop", strategic=True)


def _is_rolled_out(cluster, deployment: dict) -> bool:
    current, pods = cluster.refresh(deployment), cluster.pods(deployment, terminating=True)
    status = current["status"]
    counts = {
        len(pods),
        current["spec"]["replicas"],
        status.get("updatedReplicas"),
        status.get("readyReplicas"),
    }
    return status["observedGeneration"] == current["metadata"]["generation"] and len(counts) == 1
