"""What volumes and devices mean for a plan, on the real control plane."""

import json

import pytest

from tests import builders as make
from tests.sandbox import objects
from tests.sandbox.waiting import wait_for
from tests.webhook.cli.running import by_name, messages, moves, planned, podspread, reasons

_REBALANCE = {"method": "evict", "protect": {"devices": False, "persistentVolume": False}}
UNPROTECTED = {"policies": {"default": {"rebalance": _REBALANCE}}}


@pytest.fixture
def values(tmp_path):
    (tmp_path / "values.json").write_text(json.dumps(UNPROTECTED))
    return "--values", tmp_path / "values.json"


def test_the_reconciler_gives_the_one_free_gpu_to_one_workload_as_the_plan_and_a_dump_foretold(
    cluster, values, tmp_path
):
    cluster.add_nodes("a1", "b1")
    ml = cluster.add_namespace("ml", policy="default")
    cluster.create(make.device_class())
    cluster.create(make.claim_template("gpu", make.request(make.model_is("a100")), namespace=ml))
    cluster.create(make.device_slice("a1", *map(make.gpu, "wxyz")))
    claims = make.from_templates("gpu")
    apps = [
        cluster.create(objects.deployment(name, ml, replicas=2, resourceClaims=claims)) for name in ("x", "y")
    ]
    for app in apps:
        cluster.wait_until_whole(app)
    cluster.create(make.device_slice("b1", make.gpu("large"), make.gpu("small", "t4")))
    live, dump = ("--kubeconfig", cluster.kubeconfig), tmp_path / "dump.json"
    dump.write_text(podspread("dump", *live).stdout)

    assert moves(planned(*live, *values)) == moves(planned("--cluster", dump, *values)) == [("a1", "b1")]

    cluster.install(UNPROTECTED)

    wait_for(lambda: sorted(map(cluster.by_node, apps), key=len) == [{"a1": 2}, {"a1": 1, "b1": 1}])
    wait_for(lambda: any("too few free devices" in each["message"] for each in cluster.events(ml)))
    assert len(cluster.evictions()) == 1


def test_a_kubectl_file_moves_a_stateful_set_within_the_zone_of_its_volumes_only(cluster, values, tmp_path):
    cluster.add_nodes("a1", "a2", "b1")
    shop = cluster.add_namespace("shop", policy="default")
    db = objects.stateful_set("db", shop)
    claim_spec = make.volume_claim("data", bound=False)["spec"]
    db["spec"]["volumeClaimTemplates"] = [{"metadata": {"name": "data"}, "spec": claim_spec}]
    cluster.place(db, {"a1": 2})
    items = [each for kind in ("Node", "Namespace", "Pod", "StatefulSet") for each in cluster.api.list(kind)]
    for claim in ("data-db-0", "data-db-1"):  # Kubernetes' own binder takes up to 15 s.
        items += make.disk(claim, shop, nodes=make.in_zones("a"))
    (tmp_path / "kubectl.json").write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": items}))

    plan = planned("--cluster", tmp_path / "kubectl.json", *values)

    assert moves(plan) == [("a1", "a2")]
    assert "VolumePinned" in reasons(by_name(plan)["db"])
    assert any("cannot be reached from" in each for each in messages(plan))
