"""Two replicas of the chart, whose certificates rotate all the time, under one fault after another."""

import json
import threading
from base64 import b64encode
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from podspread.policies import names
from podspread.policies.moves.ledger import Ledger
from podspread.webhook.cluster.ownership import OUR_LABELS
from tests.e2e.admission.observing import ONLY_ADMISSION, wait_until_known
from tests.e2e.admission.traffic import bundles, connect_to, is_mutated, no_pod_missed, served
from tests.sandbox import objects
from tests.sandbox.helm import HelmError
from tests.sandbox.waiting import wait_for
from tests.webhook.admission.reviews import MOVE, patched, replica, review
from tests.webhook.admission.standalone import post

VALUES = ONLY_ADMISSION | {
    "certs": {"lifetime": "20s", "caLifetime": "45s"},
    "webhook": {"timeoutSeconds": 30, "drainSeconds": 2},
}
SECRET = ("Secret", "podspread-tls", "podspread")
REVIEW = json.dumps(review(replica()))


@pytest.fixture(scope="module", autouse=True)
def answer_after_idling(control_plane, shared_release):
    """A future, so that the other tests fill the 89 seconds."""
    connection = connect_to(control_plane.api, shared_release.get(VALUES).pods("webhook")[0])
    post(connection, REVIEW)
    module_ended = threading.Event()
    with closing(connection), ThreadPoolExecutor(1) as thread:
        yield thread.submit(lambda: module_ended.wait(89) or post(connection, REVIEW)[1])
        module_ended.set()


@pytest.fixture(autouse=True)
def shop(cluster, release):
    cluster.add_nodes("a1", "b1")
    cluster.add_namespace("shop", policy="default")
    wait_until_known(cluster, release)
    wait_for(lambda: is_mutated(cluster))


def test_replicas_that_start_together_agree_on_one_authority(release):
    assert len(release.pods("webhook")) == 2
    assert len(release.records(event="secret written", cause="it is empty")) == 1


def test_rotation_fails_no_handshake_and_misses_no_pod(cluster, release):
    seen = {pod: set() for pod in release.pods("webhook")}

    def both_have_had_three_authorities():
        for pod, certificates in seen.items():
            certificates.add(served(cluster.api, pod))
        return all(len({issuer for issuer, _ in certificates}) >= 3 for certificates in seen.values())

    with no_pod_missed(cluster):
        wait_for(both_have_had_three_authorities)

    assert all(len(certificates) >= 4 and not pod.restarts for pod, certificates in seen.items())
    assert not release.records(event="handshake failed")
    assert not cluster.audit.forbidden()


@pytest.mark.parametrize("harm", ["deleted", "garbled"])
def test_a_lost_secret_is_replaced_without_a_missed_pod(cluster, release, harm):
    before = {served(cluster.api, pod)[0] for pod in release.pods("webhook")}
    garbage = b64encode(b"garbage").decode()
    with no_pod_missed(cluster):
        if harm == "deleted":
            cluster.api.delete(*SECRET)
        else:
            cluster.api.patch(*SECRET[:2], {"data": {"ca.key": garbage}}, SECRET[2])
        wait_for(lambda: all(served(cluster.api, pod)[0] not in before for pod in release.pods("webhook")))
    assert cluster.api.get(*SECRET)["data"]["ca.key"] != garbage


def test_a_wiped_ca_bundle_heals(cluster, release):
    entries = cluster.api.get("MutatingWebhookConfiguration", "podspread")["webhooks"]
    wipe = [{"op": "remove", "path": f"/webhooks/{at}/clientConfig/caBundle"} for at in range(len(entries))]
    cluster.api.patch("MutatingWebhookConfiguration", "podspread", wipe)
    wait_for(lambda: "" not in bundles(cluster.api) and is_mutated(cluster))
    assert all(served(cluster.api, pod) for pod in release.pods("webhook"))


def test_a_replica_owns_to_a_move_only_once_its_watch_has_brought_it(cluster, release):
    quick, stalled = release.pods("webhook")
    metadata = {"name": "podspread-state", "namespace": release.namespace}
    data = {"state.json": Ledger().with_move(MOVE).dumps()}
    with stalled.proxy.stalling(lambda call: "configmaps" in call.path):
        cluster.create({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data})
        wait_for(lambda: quick.get(f"/moves/{MOVE.id}").status == 200)
        assert stalled.get(f"/moves/{MOVE.id}").status == 404
    wait_for(lambda: stalled.get(f"/moves/{MOVE.id}").status == 200)
    assert "nodeAffinity" in cluster.api.create(replica(), dry_run=True)["spec"]["affinity"]

    cluster.api.patch("ConfigMap", metadata["name"], {"data": {"state.json": "{"}}, release.namespace)
    wait_for(lambda: quick.get(f"/moves/{MOVE.id}").status == 404)
    assert is_mutated(cluster)


def test_a_pod_is_gated_only_while_a_reconciler_holds_the_lease(cluster, release):
    terms = [{"topologyKey": objects.ZONE, "labelSelector": {"matchLabels": {"app": app}}} for app in "ab"]
    affinity = {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}}
    pod = replica(annotations={names.AFFINITY_TERMS: "independent"}, affinity=affinity)

    def is_gated():
        return "schedulingGates" in cluster.api.create(pod, dry_run=True)["spec"]

    assert not is_gated()
    renewed = objects.now().replace("Z", ".000000Z")
    spec = {"holderIdentity": "a reconciler", "leaseDurationSeconds": 600, "renewTime": renewed}
    metadata = {"name": "podspread", "namespace": release.namespace, "labels": OUR_LABELS}
    cluster.create(
        {"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata, "spec": spec}
    )
    wait_for(is_gated)
    cluster.api.delete("Lease", "podspread", release.namespace)
    wait_for(lambda: not is_gated())


def test_a_connection_that_was_idle_for_89_seconds_still_works(answer_after_idling):
    assert patched(replica(), json.loads(answer_after_idling.result())) != replica()


def test_an_upgrade_misses_no_pod_and_a_bad_policy_replaces_no_good_one(cluster, release):
    old = release.pods("webhook")
    added = {"policies": {"racks": {"spread": {"host": {"topologyKey": objects.HOSTNAME}}}}}
    window = {"schedule": "0 2 * * *", "duration": "1h", "timeZone": "Mars/Olympus_Mons"}
    with no_pod_missed(cluster):
        release.upgrade(VALUES, added)
        wait_for(lambda: all(pod.ended for pod in old))
        good = release.pods("webhook")

        with pytest.raises(HelmError, match="strenght"):
            release.upgrade(VALUES, {"policies": {"default": {"spread": {"zone": {"strenght": "required"}}}}})
        release.upgrade(
            VALUES, added, {"policies": {"racks": {"rebalance": {"windows": [window]}}}}, wait=False
        )
        wait_for(lambda: any(2 in pod.exit_codes for pod in release.pods("webhook")))

    assert [pod.exit_codes for pod in old] == [[0], [0]]
    assert "Mars/Olympus_Mons" in release.logs("webhook")
    assert [pod for pod in release.pods("webhook") if pod.ready] == good
    assert is_mutated(cluster, cluster.add_namespace("racked", policy="racks"))
