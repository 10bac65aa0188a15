"""Webhooks that fail closed, and Jobs that wait, in one real loss of a zone. Each has its own namespaces."""

import json
from contextlib import ExitStack

from tests.e2e.drill.real_losses import NODE_CONTROLLER, cut_off
from tests.e2e.drill.real_webhooks import RealWebhook
from tests.policies.drills.cases import UNREACHABLE
from tests.policies.drills.gates import NAME_LABEL, rule
from tests.sandbox import objects
from tests.sandbox.waiting import wait_for
from tests.webhook.cli.running import podspread

AT_ONCE = [{"key": UNREACHABLE, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 0}]
EVICTION_ATTEMPTS = 5
# Each webhook's rule, and the namespaces that it checks. Its own is the one of its name.
WEBHOOKS = {
    "locked": (rule("pods"), ["locked", "locked-shop"]),
    "exempt": (rule("pods"), ["exempt-shop"]),
    "binding": (rule("pods/binding"), ["binding", "binding-shop"]),
    "deleting": (rule("pods", operations=["DELETE"]), ["deleting-shop"]),
}
# The Ready pods in the end. A webhook has one pod, in the lost zone. Its shop has one in each zone.
ENDS = {"locked": 0, "locked-shop": 1, "exempt": 1, "exempt-shop": 2, "binding": 0, "binding-shop": 1}
ENDS |= {"deleting": 1, "deleting-shop": 1, "eager-job": 1, "patient-job": 0}


def deployment(cluster, name, placed):
    cluster.add_namespace(name)
    return cluster.place(objects.deployment(name, name, cpu="10m", tolerations=AT_ONCE), placed)


def job(cluster, name, **spec):
    spec["template"] = objects.template(name, cpu="10m", tolerations=AT_ONCE, restartPolicy="Never")
    metadata = {"name": name, "namespace": cluster.add_namespace(name)}
    with cluster.control_plane.scheduler_paused():
        made = cluster.create({"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": spec})
        cluster.bind(made, ["a1"])
    wait_for(lambda: cluster.by_node(made) == {"a1": 1})
    return made


def checking(its_rule, namespaces):
    chosen = {"key": NAME_LABEL, "operator": "In", "values": namespaces}
    return {"rules": [its_rule], "namespaceSelector": {"matchExpressions": [chosen]}}


def wait_for_refusals(cluster, *namespaces):
    def refused():
        events = (each for each in cluster.events() if "failed calling webhook" in each.get("message", ""))
        return {each["metadata"]["namespace"] for each in events}

    wait_for(lambda: refused() >= set(namespaces), f"refusals in {namespaces}")


def test_webhooks_and_jobs_end_as_foretold(cluster):
    cluster.add_nodes("a1", "b1")
    workloads = [
        job(cluster, "eager-job"),
        patient := job(cluster, "patient-job", podReplacementPolicy="Failed"),
    ]
    workloads += [deployment(cluster, name, {"a1": 1}) for name in WEBHOOKS]
    workloads += [deployment(cluster, f"{name}-shop", {"a1": 1, "b1": 1}) for name in WEBHOOKS]

    def ready():
        return {each["metadata"]["name"]: cluster.by_node(each).get("b1", 0) for each in workloads}

    with ExitStack() as stack:
        webhooks = {
            name: stack.enter_context(RealWebhook(cluster, name, **checking(*scope)))
            for name, scope in WEBHOOKS.items()
        }
        output = podspread("drill", "--kubeconfig", cluster.kubeconfig, "--lose", "zone=a", "-o", "json")
        [failure] = json.loads(output.stdout)["failures"]
        assert {each["name"]: each["recovered"] for each in failure["workloads"]} == ENDS
        for_good = {it["name"].partition(".")[0] for it in failure["cluster"] if "never" in it["message"]}

        with cluster.control_plane.extra_controllers("nodelifecycle", **NODE_CONTROLLER):
            cut_off(cluster, {"a1"})
            wait_for(lambda: not any(each.is_up for each in webhooks.values()), "the endpoints to go")
        with cluster.control_plane.scheduler_paused():  # No webhook comes back before it has been missed.
            stack.enter_context(cluster.control_plane.extra_controllers("taint-eviction-controller"))
            wait_for_refusals(cluster, "locked", "locked-shop", "exempt-shop")
            wait_for(lambda: webhooks["deleting"].missed_calls >= EVICTION_ATTEMPTS)
        wait_for_refusals(cluster, "binding", "binding-shop")
        wait_for(lambda: cluster.refresh(patient)["status"].get("terminating"), "the Job to see the eviction")

        wait_for(lambda: ready() == ENDS, "the workloads to end as foretold")
        wait_for(lambda: {name for name, each in webhooks.items() if not each.is_up} == for_good)
        assert len(cluster.pods(patient, terminating=True)) == 1
