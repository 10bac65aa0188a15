"""What the real API server lets the chart's own tokens write, and what it refuses."""

import re
from base64 import b64encode

import pytest

from podspread.policies.config.values import merged
from podspread.webhook.cluster.kinds import REPORT_KINDS
from tests.charts.rendering import Rendered
from tests.e2e.chart.report_kinds import serve
from tests.sandbox import objects
from tests.sandbox.client import JSON_PATCH, MERGE_PATCH, ApiError
from tests.sandbox.cluster import Cluster
from tests.sandbox.waiting import wait_for

IDLE = {"webhook": {"replicas": 0}, "reconciler": {"replicas": 0}}
STEERING, AFFINITY, THEIRS = (
    {"name": it} for it in ("podspread.dev/steering", "podspread.dev/affinity", "a.test/b")
)
IN_ZONE_A = {"matchExpressions": [{"key": objects.ZONE, "operator": "In", "values": ["a"]}]}
REQUIRED = {
    "nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [IN_ZONE_A]}}
}
EVICTING = {"policies": {name: {"rebalance": {"method": "evict"}} for name in ("default", "dns")}}
HASH, LEAVING = "pod-template-hash", "podspread.dev/leaving"
BYSTANDER = {"apiVersion": "a.test/v1", "kind": "Tracker", "name": "web", "uid": "2"}
PREFERRED = {
    "nodeAffinity": {
        "preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 1, "preference": IN_ZONE_A}]
    }
}


class Account:
    """Every write is a dry run, which passes the same checks and leaves the next test the same objects."""

    def __init__(self, cluster, release, component):
        token = cluster.control_plane.token(release.namespace, f"{release.name}-{component}")
        self.api, self._admin = cluster.control_plane.client(token), cluster.api

    def patch(self, kind, name, patch, namespace="", subresource=""):
        form = JSON_PATCH if isinstance(patch, list) else MERGE_PATCH
        path = self._admin.path(kind, name, namespace, subresource)
        return self.api.call("PATCH", path, patch, content_type=form, dryRun="All")

    def patch_pod(self, name, patch):
        return self.patch("Pod", name, patch, "shop", "status" if "status" in patch else "")

    def patch_entries(self, patch):
        return self.patch("MutatingWebhookConfiguration", "podspread", patch)

    def apply_secret(self, name, namespace="podspread", annotations=None, **fields):
        metadata = {"name": name, "annotations": annotations}
        secret = {"apiVersion": "v1", "kind": "Secret", "metadata": metadata} | fields
        path, form = self._admin.path("Secret", name, namespace), "application/apply-patch+yaml"
        return self.api.call("PATCH", path, secret, content_type=form, dryRun="All", fieldManager="test")


def refusal(write, *words, **options) -> str:
    """The API server's reason, or nothing if it allowed the write."""
    try:
        write(*words, **options)
    except ApiError as error:
        return error.message
    return ""


def annotations(values):
    return {"metadata": {"annotations": values}}


def replace(path, value):
    return [{"op": "add", "path": path, "value": value}]


def token_of_the_reconciler(webhook):
    account = {"kubernetes.io/service-account.name": "podspread-reconciler"}
    return webhook.apply_secret(
        "podspread-tls", annotations=account, type="kubernetes.io/service-account-token"
    )


def belonging(hash_, kind, name, *, others=(BYSTANDER,), labels=None, **owner):
    """A patch that gives a pod this hash and this controller."""
    controller = {"apiVersion": "apps/v1", "kind": kind, "name": name, "uid": "1", "controller": True} | owner
    metadata = {"labels": {HASH: hash_} | (labels or {}), "ownerReferences": [*others, controller]}
    return {"metadata": metadata | {"annotations": {LEAVING: "{}" if kind == "Deployment" else None}}}


def inside(hash_="abc", name="web-abc", **options):
    return belonging(hash_, "ReplicaSet", name, **options)


def outside(hash_="abc-leaving", name="web", **options):
    return belonging(hash_, "Deployment", name, **options)


def orphaned(hash_):
    return {"metadata": {"labels": {HASH: hash_}, "ownerReferences": [BYSTANDER]}}


def add_owned_pods(cluster):
    """The garbage collector leaves them alone, as it cannot look the bystander up."""
    owned = {"inside": inside(), "outside": outside(), "stateful": belonging("abc", "StatefulSet", "web-abc")}
    owned |= {"orphan": orphaned("abc-leaving"), "orphan-inside": orphaned("abc")}
    for name, patch in owned.items():
        pod = objects.pod(name, "shop", labels=patch["metadata"]["labels"], schedulingGates=[THEIRS])
        pod["metadata"]["ownerReferences"] = patch["metadata"]["ownerReferences"]
        cluster.create(pod)
    cluster.api.patch("Pod", "outside", annotations({LEAVING: "{}"}), "shop")


@pytest.fixture(scope="module")
def installed(control_plane, kubelet, shared_release):
    shared_release.remove()
    with Cluster(control_plane, kubelet) as cluster:
        cluster.add_nodes("a1")
        cluster.add_namespace("shop")
        running = cluster.create(objects.pod("running", "shop", nodeName="a1", annotations={"theirs": "1"}))
        cluster.create(objects.pod("gated", "shop", schedulingGates=[THEIRS, STEERING, AFFINITY]))
        cluster.create(objects.pod("steered", "shop", schedulingGates=[STEERING]))
        add_owned_pods(cluster)
        wait_for(lambda: objects.is_ready(cluster.refresh(running)))
        yield cluster, cluster.install(IDLE, EVICTING, wait=False)


@pytest.fixture(scope="module")
def reconciler(installed):
    account = Account(*installed, "reconciler")
    wait_for(lambda: "podspread may" in refusal(account.patch_pod, "running", annotations({"new": "1"})))
    return account


@pytest.fixture(scope="module")
def webhook(installed):
    account = Account(*installed, "webhook")
    wait_for(lambda: "podspread may" in refusal(account.patch_entries, annotations({"new": "1"})))
    wait_for(lambda: "podspread may" in refusal(token_of_the_reconciler, account))
    return account


NEEDED = {
    "daemon marks": (
        "running",
        annotations({f"cluster-autoscaler.kubernetes.io/{it}daemonset-pod": "true" for it in ("", "is-")}),
    ),
    "a touch": ("running", annotations({"podspread.dev/touched": "v1:1"})),
    "a deletion cost": (
        "running",
        annotations(
            {"podspread.dev/deletion-cost": "v1:3", "controller.kubernetes.io/pod-deletion-cost": "3"}
        ),
    ),
    "a nominee": ("steered", {"status": {"nominatedNodeName": "a1"}}),
    "lifting the last gate": ("steered", {"spec": {"schedulingGates": None}}),
    "narrowing a released pod": ("gated", {"spec": {"schedulingGates": [THEIRS], "affinity": REQUIRED}}),
}
HARMFUL = {
    "the image": ("running", replace("/spec/containers/0/image", "example.invalid/other:1")),
    "a deadline": ("running", {"spec": {"activeDeadlineSeconds": 1}}),
    "a toleration": ("running", replace("/spec/tolerations/-", {"operator": "Exists"})),
    "a label": ("running", {"metadata": {"labels": {"app": "other"}}}),
    "a label, through status": ("running", {"metadata": {"labels": {"app": "other"}}, "status": {}}),
    "a finalizer": ("running", {"metadata": {"finalizers": ["a.test/b"]}}),
    "an owner": (
        "running",
        replace(
            "/metadata/ownerReferences", [{"apiVersion": "v1", "kind": "Pod", "name": "gone", "uid": "1"}]
        ),
    ),
    "taking a pod out of its ReplicaSet": ("inside", outside()),
    "another's annotation": ("running", annotations({"theirs": "2"})),
    "removing an annotation": ("running", annotations({"theirs": None})),
    "the address": ("running", {"status": {"podIP": "192.0.2.1", "podIPs": [{"ip": "192.0.2.1"}]}}),
    "the phase": ("running", {"status": {"phase": "Failed"}}),
    "another's gate": ("gated", {"spec": {"schedulingGates": None}}),
    "a node selector": ("gated", {"spec": {"nodeSelector": {"pool": "other"}}}),
    "affinity behind the gate": ("gated", {"spec": {"affinity": REQUIRED}}),
    "affinity of a steered pod": ("steered", {"spec": {"schedulingGates": None, "affinity": REQUIRED}}),
    "preferred affinity": ("gated", {"spec": {"schedulingGates": [THEIRS], "affinity": PREFERRED}}),
}


@pytest.mark.parametrize("write", NEEDED)
def test_the_reconciler_may_write_what_it_needs(reconciler, write):
    assert refusal(reconciler.patch_pod, *NEEDED[write]) == ""


@pytest.mark.parametrize("write", HARMFUL)
def test_the_reconciler_may_write_nothing_else_to_a_pod(reconciler, write):
    assert "podspread may" in refusal(reconciler.patch_pod, *HARMFUL[write])


def test_the_policies_do_not_bind_other_users(installed, reconciler):
    cluster, _ = installed

    assert cluster.api.patch("Pod", "running", {"metadata": {"labels": {"mine": "1"}}}, "shop")


@pytest.mark.parametrize("kind", REPORT_KINDS, ids=lambda kind: kind.name)
def test_the_reconciler_may_write_its_own_report_and_no_other(installed, reconciler, kind):
    cluster, _ = installed
    ours = {"app.kubernetes.io/managed-by": "podspread", "podspread.dev/installation": "podspread"}
    role = cluster.api.get("ClusterRole", "podspread-report-reader")
    owner = {key: role[key] for key in ("apiVersion", "kind")} | {
        it: role["metadata"][it] for it in ("name", "uid")
    }

    def report(metadata=None, **fields):
        usual = {"name": "podspread", "namespace": "shop", "labels": ours, "ownerReferences": [owner]}
        metadata = usual | (metadata or {})
        return {"apiVersion": kind.api_version, "kind": kind.name, "metadata": metadata} | fields

    def send(method, body):
        path = cluster.api.path(kind.name, body["metadata"]["name"] if method != "POST" else "", "shop")
        form = "application/apply-patch+yaml" if method == "PATCH" else "application/json"
        body = None if method == "DELETE" else body
        return refusal(
            reconciler.api.call, method, path, body, content_type=form, dryRun="All", fieldManager="a"
        )

    serve(cluster, kind)
    wait_for(lambda: "podspread may" in send("PATCH", report({"labels": {}})))
    assert send("PATCH", report(summary={"fail": 1}, results=[{"source": "podspread"}])) == ""
    assert "cannot create" in send("POST", report({"name": "scanner"}))
    assert "cannot patch" in send("PATCH", report({"name": "scanner"}))
    for harmful in (
        report(results=[{"source": "scanner"}]),
        report(source="scanner"),
        report({"finalizers": ["a.test/b"]}),
        report({"ownerReferences": []}),
        report({"ownerReferences": [owner | {"name": "view"}]}),
    ):
        assert "podspread may" in send("PATCH", harmful)

    cluster.create(report({"labels": {}}))
    assert ["podspread may" in send(method, report()) for method in ("PATCH", "DELETE")] == [True, True]


def test_the_webhook_may_write_its_ca_bundle_and_make_its_secret(webhook):
    bundle = replace("/webhooks/0/clientConfig/caBundle", b64encode(b"a CA").decode())

    assert refusal(webhook.patch_entries, bundle) == ""
    assert refusal(webhook.apply_secret, "podspread-tls") == ""


REDIRECTIONS = {
    "a URL": replace("/webhooks/0/clientConfig", {"url": "https://example.invalid"}),
    "another service": replace("/webhooks/0/clientConfig/service/namespace", "shop"),
    "other objects": replace("/webhooks/0/rules/0/resources", ["secrets"]),
    "every pod": replace("/webhooks/0/objectSelector", {}),
    "failing closed": replace("/webhooks/0/failurePolicy", "Fail"),
    "fewer entries": [{"op": "remove", "path": "/webhooks/0"}],
    "no entries": {"webhooks": None},
    "another injector": annotations({"cert-manager.io/inject-ca-from": "shop/other"}),
}


@pytest.mark.parametrize("write", REDIRECTIONS)
def test_the_webhook_may_change_nothing_else_in_its_entries(webhook, write):
    assert "podspread may" in refusal(webhook.patch_entries, REDIRECTIONS[write])


def test_the_webhook_cannot_have_its_secret_filled_with_another_accounts_token(webhook):
    assert "only an Opaque or TLS Secret" in refusal(token_of_the_reconciler, webhook)


def test_neither_account_reaches_beyond_its_own_objects(webhook, reconciler):
    refusals = [
        refusal(webhook.apply_secret, "other"),
        refusal(webhook.apply_secret, "podspread-tls", "shop"),
        refusal(webhook.api.list, "Secret", "podspread"),
        refusal(webhook.api.list, "Pod"),
        refusal(reconciler.api.get, "Secret", "podspread-tls", "podspread"),
        refusal(reconciler.api.create, objects.pod("new", "shop"), dry_run=True),
        refusal(reconciler.patch_entries, {}),
    ]

    assert ["is forbidden" in it for it in refusals] == [True] * len(refusals)


def type_faults(cluster):
    def checked():
        policies = cluster.api.list("ValidatingAdmissionPolicy")
        return (
            all(it["status"].get("observedGeneration") == it["metadata"]["generation"] for it in policies)
            and policies
        )

    return [faults for it in wait_for(checked) if (faults := it["status"].get("typeChecking"))]


def test_the_api_server_finds_no_fault_in_the_policies_types(installed):
    assert type_faults(installed[0]) == []


SURGE = {
    "taking out": ("inside", outside()),
    "putting back": ("outside", inside()),
    "putting an orphan back": ("orphan", inside()),
}
BEYOND_SURGE = {
    "the hash alone": ("inside", {"metadata": {"labels": {HASH: "abc-leaving"}}}),
    "removing the hash": ("inside", {"metadata": {"labels": {HASH: None}}}),
    "the owner alone": ("inside", outside("abc")),
    "another hash": ("inside", outside("xyz-leaving")),
    "another Deployment": ("inside", outside(name="api")),
    "a Deployment of another group": ("inside", outside(apiVersion="a.test/v1")),
    "another kind": ("inside", belonging("abc-leaving", "StatefulSet", "web")),
    "no controller": ("inside", outside(controller=False)),
    "no owner": ("inside", {"metadata": {"labels": {HASH: "abc-leaving"}, "ownerReferences": None}}),
    "blocking the owner's deletion": ("inside", outside(blockOwnerDeletion=True)),
    "a second label": ("inside", outside(labels={"app": "other"})),
    "one owner fewer": ("inside", outside(others=[])),
    "one owner more": ("inside", outside(others=[BYSTANDER, BYSTANDER | {"uid": "3"}])),
    "the uid alone": ("inside", inside(uid="3")),
    "a StatefulSet's pod": ("stateful", outside()),
    "a pod without an owner": ("running", outside(others=[])),
    "back into another ReplicaSet": ("outside", inside(name="api-abc")),
    "back into another revision": ("outside", inside("xyz", "web-xyz")),
    "an orphan into another revision": ("orphan", inside(name="web-xyz")),
    "an orphan into another kind": ("orphan", belonging("abc", "StatefulSet", "web-abc")),
    "an orphan that was never out": ("orphan-inside", inside()),
    "back without its hash": ("outside", inside("abc-leaving")),
} | {name: write for name, write in HARMFUL.items() if write not in SURGE.values()}


def test_under_evict_the_reconciler_may_still_put_a_pod_back(reconciler):
    assert refusal(reconciler.patch_pod, *SURGE["putting back"]) == ""


class TestUnderObserve:
    """This class and the next come last, as they upgrade the release."""

    @pytest.fixture(scope="class")
    @staticmethod
    def observing(installed, reconciler):
        installed[1].upgrade(IDLE, {"mode": "observe"}, wait=False)
        wait_for(lambda: refusal(reconciler.patch_pod, *NEEDED["a touch"]))
        return reconciler

    @pytest.mark.parametrize("write", ["putting back", "putting an orphan back"])
    def test_the_reconciler_may_put_a_pod_back(self, observing, write):
        assert refusal(observing.patch_pod, *SURGE[write]) == ""

    def test_the_reconciler_may_write_nothing_else(self, observing):
        marked = merged(inside(), NEEDED["a deletion cost"][1])
        writes = NEEDED | HARMFUL | BEYOND_SURGE | {"a cost on the way back": ("outside", marked)}

        refusals = {name: refusal(observing.patch_pod, *write) for name, write in writes.items()}

        assert [
            name for name, why in refusals.items() if not re.search("podspread may|cannot patch", why)
        ] == []

    def test_the_api_server_finds_no_fault_in_the_policies_types(self, installed, observing):
        assert type_faults(installed[0]) == []


class TestWithTheDefaults:
    @pytest.fixture(scope="class")
    @staticmethod
    def surging(installed, reconciler):
        installed[1].upgrade(IDLE, wait=False)
        wait_for(lambda: not refusal(reconciler.patch_pod, *SURGE["taking out"]))
        return reconciler

    @pytest.mark.parametrize("write", NEEDED | SURGE)
    def test_the_reconciler_may_also_take_a_pod_out_and_put_it_back(self, surging, write):
        assert refusal(surging.patch_pod, *(NEEDED | SURGE)[write]) == ""

    @pytest.mark.parametrize("write", BEYOND_SURGE)
    def test_the_reconciler_may_write_nothing_else(self, surging, write):
        assert "podspread may" in refusal(surging.patch_pod, *BEYOND_SURGE[write])

    def test_the_reconciler_may_not_delete_a_pod(self, installed, surging):
        path = installed[0].api.path("Pod", "running", "shop")

        assert "cannot delete" in refusal(surging.api.call, "DELETE", path, dryRun="All")

    def test_as_the_threat_model_says_it_may_name_an_owner_that_does_not_exist(self, surging):
        assert refusal(surging.patch_pod, "inside", outside(uid="false")) == ""

    def test_the_cleanup_may_put_a_pod_back_but_take_none_out(self, installed, surging):
        cluster, release = installed
        for hook in Rendered(release.helm.run("get", "hooks", release.name)).objects:
            if hook["kind"] != "Job":
                cluster.create(hook)
        cleanup = Account(cluster, release, "cleanup")

        wait_for(lambda: "only to put it back" in refusal(cleanup.patch_pod, *SURGE["taking out"]))
        assert refusal(cleanup.patch_pod, *SURGE["putting back"]) == ""

    def test_the_api_server_finds_no_fault_in_the_policies_types(self, installed, surging):
        assert type_faults(installed[0]) == []
