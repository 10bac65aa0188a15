"""A tenant writes podspread's annotations, labels and gates itself. Only its own pods are affected."""

import json

from tests.e2e.faults.scenes import Skewed, eviction_in, pause, read_state, stalling
from tests.sandbox import objects
from tests.sandbox.waiting import wait_for

STEERING = {"name": "podspread.dev/steering"}
ODD_TEXT = 'x"} 1\npodspread_paused 1\n{"event":"forged"}\x1b[2J\u2028\\'


def is_gated(pod):
    return STEERING in pod["spec"].get("schedulingGates", [])


def test_claiming_anothers_move_gets_neither_its_steering_nor_its_room(cluster, release, skewed):
    web, tenant = skewed("shop"), cluster.add_namespace("tenant", policy="default")
    owners = web.pods()[0]["metadata"]["ownerReferences"]

    with stalling(release, eviction_in("shop")) as eviction:
        web.opt_in()
        eviction.wait_until_hit()
        move = web.move()
        steered = {"move": move["id"], "terms": [0, -1, 99], "nominee": move["target"]}
        applied = {"podspread.dev/applied": json.dumps({"version": 1, "policy": "dns", "steered": steered})}
        gates = [STEERING, {"name": "example.com/own"}]
        claimant = cluster.create(objects.pod("claimant", tenant, annotations=applied, schedulingGates=gates))
        lookalike = objects.pod("lookalike", tenant, labels=web.pods()[0]["metadata"]["labels"])
        lookalike["metadata"]["ownerReferences"] = owners

        assert "nodeAffinity" not in cluster.api.create(lookalike, dry_run=True)["spec"].get("affinity", {})
        wait_for(lambda: not is_gated(cluster.refresh(claimant)))

    lifted = cluster.refresh(claimant)
    assert (lifted["spec"]["schedulingGates"], lifted["status"].get("nominatedNodeName")) == (gates[1:], None)
    web.check_repaired()


def test_posing_as_podspread_or_as_dns_changes_nothing_for_others(cluster, release, skewed):
    web, tenant = skewed("shop"), cluster.add_namespace("tenant")
    ours = release.pods("webhook")[0]
    pause(cluster, tenant)
    impostor = objects.pod("impostor", tenant, labels=ours.object["metadata"]["labels"], nodeName="b1")
    impostor["spec"]["containers"][0]["ports"] = ours.container["ports"]
    giant = objects.pod("giant", tenant, nodeName="b1")  # Valid, but more than podspread can read.
    giant["spec"]["containers"][0]["resources"]["requests"]["ephemeral-storage"] = "1e200"
    cluster.create(impostor), cluster.create(giant)
    dns = skewed("other", labels={"k8s-app": "kube-dns", "podspread.dev/probe": "true"})

    web.opt_in().check_repaired()

    assert (dns.evictions(), dns.reasons()) == ([], set())


def test_a_flood_of_forged_gates_keeps_no_other_namespaces_pod_waiting(cluster, release):
    tenant, shop = cluster.add_namespace("tenant"), cluster.add_namespace("shop")

    with stalling(release, lambda call: "/namespaces/tenant/pods/" in call.path):  # Each takes its timeout.
        for number in range(40):
            cluster.create(objects.pod(f"flood-{number}", tenant, schedulingGates=[STEERING]))
        waiting = cluster.create(objects.pod("web", shop, schedulingGates=[STEERING]))
        wait_for(lambda: not is_gated(cluster.refresh(waiting)))

    wait_for(lambda: not any(map(is_gated, cluster.api.list("Pod", tenant))))


def operated(name, owner_name):
    """A ReplicaSet of an operator's. Kubernetes takes any text for the name of an owner."""
    owner = {
        "apiVersion": "example.com/v1",
        "kind": "App",
        "name": owner_name,
        "uid": "1",
        "controller": True,
    }
    body = objects.deployment(name, "tenant") | {"kind": "ReplicaSet"}
    body["metadata"]["ownerReferences"] = [owner]
    return body


def test_an_owners_enormous_name_does_not_fill_the_shared_ledger(cluster, release):
    cluster.add_nodes("a1", "b1")
    web = Skewed(cluster, release, "tenant", body=operated("web", "x" * 600_000)).opt_in()

    histories = wait_for(lambda: read_state(cluster, release).get("histories"))

    assert len(json.dumps(histories)) < 2000
    assert cluster.by_zone(web.workload) == {"a": 1, "b": 1}


def test_text_from_a_tenant_stays_text_in_logs_events_and_metrics(cluster, release, skewed):
    skewed("tenant", name="odd", body=operated("odd", ODD_TEXT))
    web = skewed("tenant", annotations={"podspread.dev/applied": ODD_TEXT})
    cluster.annotate(web.workload, {"podspread.dev/extra-skew": ODD_TEXT})

    web.opt_in()
    for reason in ("MoveSucceeded", "CannotPredict"):
        wait_for(lambda reason=reason: cluster.events("tenant", reason=reason))

    ours = [it for it in cluster.events("tenant") if it.get("reportingComponent") == "podspread"]
    assert all(event["message"].isprintable() for event in ours)
    assert release.samples("podspread_workload_skew", workload=ODD_TEXT)
    assert release.metric("podspread_paused") == 0
    assert release.records("reconciler", event="pod evicted", workload=ODD_TEXT)
    assert release.records(event="forged") == []
    assert all(line.isascii() and line.isprintable() for line in release.logs("reconciler").split("\n"))
