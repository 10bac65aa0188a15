"""`podspread cleanup`, by hand."""

import subprocess

import pytest

from podspread.policies import names
from podspread.webhook.cluster.api import connect
from podspread.webhook.cluster.kinds import CONFIG_MAP, LEASE, SECRET
from tests.sandbox import objects
from tests.sandbox.release import PODSPREAD
from tests.sandbox.waiting import wait_for

COST, OUR_NOTE = names.DELETION_COST, names.OWN_DELETION_COST
STEERING, AFFINITY, THEIRS = ({"name": it} for it in (names.STEERING_GATE, names.AFFINITY_GATE, "a.test/b"))
DONE = "Nothing is left to take back.\n"


def cleanup(kubeconfig, *words):
    command = [PODSPREAD, "cleanup", "--kubeconfig", kubeconfig, *words]
    return subprocess.run(command, capture_output=True, text=True, timeout=120)


def gates(pod):
    return pod["spec"].get("schedulingGates", [])


def gated_replica(cluster, name, gate):
    """A ReplicaSet whose pod has a gate that its template lacks, as after admission."""
    owner = cluster.create(objects.deployment(name, "shop", schedulingGates=[gate]) | {"kind": "ReplicaSet"})
    [pod] = wait_for(lambda: cluster.pods(owner))
    return cluster.patch(owner, {"spec": {"template": {"spec": {"schedulingGates": None}}}}), pod


def own_object(cluster, kind, name):
    """Made as the running programs make it."""
    connect(kubeconfig=str(cluster.kubeconfig), context=None).ensure(kind, name, namespace="podspread")
    return cluster.api.get(kind.name, name, "podspread")


def their_object(cluster, kind, name):
    metadata = {"name": name, "namespace": "podspread"}
    return cluster.create({"apiVersion": kind.api_version, "kind": kind.name, "metadata": metadata})


def webhook_configuration(namespace):
    entry = {
        "name": "probe.podspread.dev",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "clientConfig": {"service": {"name": "podspread", "namespace": namespace}},
    }
    return {
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": "MutatingWebhookConfiguration",
        "metadata": {"name": "podspread"},
        "webhooks": [entry],
    }


@pytest.fixture(autouse=True)
def namespaces(cluster):
    cluster.add_nodes("a1")
    cluster.add_namespace("shop")
    cluster.add_namespace("podspread")


def test_a_pod_behind_the_affinity_gate_is_made_anew_and_one_without_an_owner_is_named(cluster):
    owner, gated = gated_replica(cluster, "web", AFFINITY)
    cluster.create(objects.budget("web", "shop", maxUnavailable=0))
    bare = cluster.create(objects.pod("bare", "shop", schedulingGates=[AFFINITY]))

    done = cleanup(cluster.kubeconfig)

    assert done.returncode == 0, done.stderr
    assert "Pod shop/bare: released with its pod affinity only preferred" in done.stdout
    wait_for(lambda: objects.is_ready(cluster.refresh(bare)))
    cluster.wait_until_whole(owner)
    assert [it.name for it in cluster.evictions()] == [gated["metadata"]["name"]]


def test_a_steering_gate_is_lifted_in_place_and_other_gates_stay(cluster):
    _, steered = gated_replica(cluster, "web", STEERING)
    shared = cluster.create(objects.pod("shared", "shop", schedulingGates=[STEERING, THEIRS]))

    assert cleanup(cluster.kubeconfig).returncode == 0

    wait_for(lambda: objects.is_ready(cluster.refresh(steered)))
    assert gates(cluster.refresh(shared)) == [THEIRS]
    assert cluster.evictions() == []


def test_only_our_own_deletion_costs_are_taken_back_and_a_second_run_finds_nothing(cluster):
    before = {
        "ours": {COST: "5", OUR_NOTE: "v1:5", names.TOUCHED: "v1:1"},
        "overwritten": {COST: "9", OUR_NOTE: "v1:5"},
        "theirs": {COST: "5"},
        "daemon": dict.fromkeys(names.DAEMON_MARKS, "true"),
    }
    for name, annotations in before.items():
        cluster.create(objects.pod(name, "shop", annotations=annotations))

    first, second = cleanup(cluster.kubeconfig), cleanup(cluster.kubeconfig)

    after = {it["metadata"]["name"]: it["metadata"].get("annotations") for it in cluster.api.list("Pod")}
    assert after == before | {"ours": None, "overwritten": {COST: "9"}}
    assert (first.returncode, second.returncode, second.stdout) == (0, 0, DONE)


@pytest.mark.parametrize(("made", "stays"), [(own_object, False), (their_object, True)])
def test_the_objects_made_at_run_time_go_but_not_the_users_own_of_the_same_names(cluster, made, stays):
    entries = cluster.create(webhook_configuration("podspread"))
    named = [(CONFIG_MAP, "podspread-state"), (LEASE, "podspread"), (SECRET, "podspread-tls")]
    others = [made(cluster, kind, name) for kind, name in named]

    assert cleanup(cluster.kubeconfig).returncode == 0

    assert cluster.refresh(entries) is None
    assert [cluster.refresh(it) for it in others] == (others if stays else [None] * 3)


def test_a_running_release_is_left_alone_unless_only_pods_are_meant(cluster):
    entries = cluster.create(webhook_configuration("podspread"))
    labels = {"podspread.dev/installation": "podspread", "app.kubernetes.io/component": "webhook"}
    cluster.create(objects.pod("webhook", "podspread", labels=labels))
    steered = cluster.create(objects.pod("steered", "shop", schedulingGates=[STEERING]))

    refused = cleanup(cluster.kubeconfig)

    assert refused.returncode == 2
    assert "Pod podspread/webhook is still running" in refused.stderr
    assert gates(cluster.refresh(steered)) == [STEERING]
    assert cleanup(cluster.kubeconfig, "--pods-only").returncode == 0
    assert gates(cluster.refresh(steered)) == []
    assert cluster.refresh(entries)


def test_a_release_in_another_namespace_keeps_its_entries(cluster):
    entries = cluster.create(webhook_configuration("platform"))

    refused = cleanup(cluster.kubeconfig)

    assert refused.returncode == 2
    assert "pass --namespace platform" in refused.stderr
    assert cluster.refresh(entries)


def test_another_programs_entries_are_kept(cluster):
    theirs = webhook_configuration("podspread")
    theirs["webhooks"][0]["name"] = "mesh.example.test"
    entries = cluster.create(theirs)

    refused = cleanup(cluster.kubeconfig)

    assert refused.returncode == 2
    assert "is not podspread's" in refused.stderr
    assert cluster.refresh(entries)


def test_a_release_of_another_name_is_found_unless_there_are_several(cluster):
    base, edge = own_object(cluster, LEASE, "base"), own_object(cluster, LEASE, "edge")
    theirs = their_object(cluster, LEASE, "theirs")
    state = own_object(cluster, CONFIG_MAP, "edge-state")

    assert "(podspread/base, podspread/edge); give --namespace" in cleanup(cluster.kubeconfig).stderr
    assert cleanup(cluster.kubeconfig, "--name=base").returncode == 0
    assert cleanup(cluster.kubeconfig).returncode == 0

    assert [cluster.refresh(it) for it in (base, edge, state, theirs)] == [None, None, None, theirs]


def test_a_refusal_is_named_and_the_other_pods_are_still_released(cluster):
    rules = [
        {"apiGroups": [""], "resources": ["pods"], "verbs": ["list"]},
        {"apiGroups": [""], "resources": ["pods"], "verbs": ["patch"], "resourceNames": ["second"]},
    ]
    pods = [cluster.create(objects.pod(it, "shop", schedulingGates=[STEERING])) for it in ("first", "second")]

    done = cleanup(cluster.add_account("narrow", rules), "--pods-only")

    assert done.returncode == 1
    assert "Pod shop/first: the API server answered 403" in done.stderr
    assert [gates(cluster.refresh(it)) for it in pods] == [[STEERING], []]
