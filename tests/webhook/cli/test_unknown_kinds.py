"""A kind that the cluster will not list, or that a file lacks, is unknown. It is not empty."""

import json

import pytest
import yaml

from podspread import policies
from podspread.policies import Snapshot, kinds
from podspread.policies.config.load import load_values
from podspread.policies.formats.manifests import objects_in
from podspread.policies.model.decoding.decode import from_dict
from podspread.webhook.cli.input.dump_format import FIELDS, VERSION
from podspread.webhook.cli.input.gaps import gaps_in
from podspread.webhook.cluster.errors import ApiError, ClusterError
from podspread.webhook.cluster.list_all import read_cluster
from tests.builders import mounts, named
from tests.policies.formats.test_redaction import cluster_with_volumes
from tests.policies.scenes import NOW, Scene, config
from tests.webhook.cli.running import ROOT, by_name, planned, podspread, reasons

EVERY_KIND = kinds.distinct((*Snapshot().kinds, *kinds.FOR_DUMP))
FOR_ANY_MOVE = {"namespaces", "deployments", "replicasets", "poddisruptionbudgets"}
FOR_ANY_MOVE |= {kind.plural for kind in kinds.FOR_MOVES}
FOR_SURGE = {kind.plural for kind in kinds.FOR_SURGE}
FOR_VOLUMES = {"persistentvolumeclaims", "persistentvolumes", "volumeattachments"}


def stacked():
    scene = Scene("a1", "b1")
    scene.deployment("web", {"a1": 2})
    return scene.objects


class Cluster:
    """Lists these objects, but fails on one kind."""

    def __init__(self, objects, plural, error, *, after=0, served=True):
        self._objects, self._plural, self._error, self._after = objects, plural, error, after
        self.serves, self.served_version = (lambda kind: served), (lambda kind: kind)

    def list(self, kind, **_):
        found = [json.dumps(each).encode() for each in self._objects if each["kind"] == kind.name]
        yield from found[: self._after] if kind.plural == self._plural else found
        if kind.plural == self._plural:
            raise self._error


def outcome(objects, plural, method):
    snapshot = read_cluster(Cluster(objects, plural, ApiError("GET", 403)), kinds.FOR_DUMP)
    rebalance = {"method": method, "protect": {"persistentVolume": False}}
    for each in objects:  # The pods' own label chooses their policy, where namespaces are unknown.
        if each["kind"] == "Pod" and plural == "namespaces":
            labels = each["metadata"]["labels"] | {"podspread.dev/policy": "default"}
            snapshot.put(from_dict(each | {"metadata": each["metadata"] | {"labels": labels}}))
    [web] = policies.plan(snapshot, config(rebalance=rebalance), now=NOW).to_dict()["workloads"]
    return len(web["moves"]), reasons(web)


@pytest.mark.parametrize(
    ("objects", "method", "needed"),
    [
        (stacked(), "evict", FOR_ANY_MOVE),
        (stacked(), "surge", FOR_ANY_MOVE | FOR_SURGE),
        # The target has the volume already, so its limit does not matter.
        (cluster_with_volumes("hunter2#1"), "evict", FOR_ANY_MOVE | FOR_VOLUMES),
        (cluster_with_volumes("hunter2#1"), "auto", FOR_ANY_MOVE | FOR_VOLUMES | FOR_SURGE),
    ],
    ids=["evict", "surge", "evict with a volume", "auto with a volume"],
)
def test_a_forbidden_kind_stops_the_moves_that_depend_on_it_and_no_other(objects, method, needed):
    optional = [kind.plural for kind in EVERY_KIND if kind not in (kinds.NODE, kinds.POD)]

    assert {plural: outcome(objects, plural, method) for plural in optional} == {
        plural: (0, {"CannotPredict"}) if plural in needed else (1, set()) for plural in optional
    }


def test_without_csi_drivers_a_pod_moves_only_to_a_node_that_has_its_driver():
    objects = [each for each in cluster_with_volumes("other") if each["kind"] != "CSINode"]

    assert outcome(objects, "", "evict") == (1, set())
    assert outcome(objects, "csidrivers", "evict") == (0, {"CannotPredict"})


@pytest.mark.parametrize(
    ("error", "options", "cause"),
    [
        (ApiError("GET", 403), {}, "the account lacks the right"),
        (ApiError("GET", 403), {"served": False}, ""),
        (ApiError("GET", 503), {}, "the API server answered 503"),
        (ClusterError("10.0.0.1 hung up"), {"after": 1}, "the request failed"),
    ],
)
def test_any_failure_leaves_a_kind_unknown_unless_the_cluster_has_no_such_kind(error, options, cause):
    service = {"apiVersion": "v1", "kind": "Service", "metadata": {"name": "web", "namespace": "shop"}}

    snapshot = read_cluster(Cluster([*stacked(), service], "services", error, **options), [kinds.SERVICE])

    assert (snapshot.knows(kinds.SERVICE), snapshot.why_unlisted(kinds.SERVICE)) == (not cause, cause)
    assert len(list(gaps_in(snapshot, [kinds.SERVICE], is_file=False))) == bool(cause)


@pytest.mark.parametrize(("plural", "status"), [("nodes", 403), ("pods", 500), ("services", 401)])
def test_nothing_is_answered_without_nodes_pods_or_credentials(plural, status):
    with pytest.raises(ClusterError):
        read_cluster(Cluster(stacked(), plural, ApiError("GET", status)), [kinds.SERVICE])


def test_a_file_that_lacks_kinds_gives_moves_and_one_note_about_those_that_matter():
    plan = planned("--cluster", "-", stdin=json.dumps(stacked()))

    [note] = plan["warnings"]
    assert by_name(plan)["web"]["moves"]
    assert all(word in note for word in ("unknown", "poddisruptionbudgets", "services", "networkpolicies"))
    assert not any(word in note for word in ("statefulsets", "volume", "device", "namespaces"))


def dump_of(objects, **note):
    complete = [kind.qualified for kind in EVERY_KIND if kind.qualified not in note.get("unlisted", ())]
    note |= {"version": VERSION, "time": "", "complete": [*complete, *FIELDS]}
    return json.dumps({"kind": "List", "items": objects, "podspread": note})


def test_a_dump_remembers_what_was_refused_and_another_file_can_supply_it(tmp_path):
    scene = Scene("a1", "b1")
    scene.deployment("web", {"a1": 3, "b1": 1})
    dump = dump_of(scene.objects, unlisted={"PodDisruptionBudget.policy": "the account lacks the right"})
    (budgets := tmp_path / "budgets.json").write_text(json.dumps(scene.budget("web", "web", allowed=3)))

    assert reasons(by_name(planned("--cluster", "-", stdin=dump))["web"]) == {"CannotPredict"}
    for check in (["plan", "--check"], ["drill", "--fail-on=budget"]):
        assert "poddisruptionbudgets" in podspread(*check, "--cluster", "-", stdin=dump, exits=2).stderr
    podspread("drill", "--fail-on=down", "--cluster", "-", stdin=dump)
    assert by_name(planned("--cluster", "-", "--cluster", budgets, stdin=dump))["web"]["moves"]


def test_a_check_with_a_policy_needs_no_namespaces_whatever_else_cannot_be_predicted():
    scene = Scene("a1", "b1")
    scene.deployment("web", {"a1": 3, "b1": 1}, schedulerName="volcano")
    file = json.dumps([each for each in scene.objects if each["kind"] != "Namespace"])

    done = podspread("plan", "--check", "--policy", "default", "--cluster", "-", stdin=file)

    assert "CannotPredict" in done.stdout


@pytest.mark.parametrize(("kind", "exits"), [("PersistentVolume", 2), ("ResourceSlice.resource.k8s.io", 0)])
def test_a_check_does_not_pass_if_a_kind_that_its_pods_use_was_refused(kind, exits, tmp_path):
    scene = Scene("a1", "b1")
    scene.deployment("web", {"a1": 3, "b1": 1}, volumes=mounts("data"))
    scene.deployment("other", {"a1": 3, "b1": 1}, schedulerName="volcano")
    spec = {"volumeName": "data", "accessModes": ["ReadWriteOnce"]}
    scene.add(named("v1", "PersistentVolumeClaim", "data", "shop", spec=spec))
    dump = dump_of(scene.objects, unlisted={kind: "the account lacks the right"})

    podspread("plan", "--check", "--cluster", "-", stdin=dump, exits=exits)


def test_a_dump_is_planned_with_its_own_configuration_unless_another_is_given(tmp_path):
    installed = {"namespace": "tools", "name": "podspread", "config": "policies: {}", "ledger": ""}
    dump = dump_of(stacked(), installed=installed)
    (values := tmp_path / "values.yaml").touch()

    done = podspread("plan", "--cluster", "-", "-o", "json", stdin=dump)

    assert json.loads(done.stdout)["workloads"] == []
    assert "installed as tools/podspread" in done.stderr
    assert by_name(planned("--cluster", "-", "--values", values, stdin=dump))["web"]["moves"]


def test_a_drill_says_who_goes_down_whichever_kind_is_forbidden():
    for kind in set(EVERY_KIND) - {kinds.NODE, kinds.POD}:
        snapshot = read_cluster(Cluster(stacked(), kind.plural, ApiError("GET", 403)), kinds.FOR_DUMP)

        [failure] = policies.drill(snapshot, config(), lose=["zone=a"]).to_dict()["failures"]

        assert [each["impact"] for each in failure["workloads"]] == ["Down"], kind.name


def test_no_device_is_promised_where_its_taint_rules_are_forbidden():
    example = ROOT / "examples/devices"
    objects = list(objects_in(list(yaml.safe_load_all((example / "cluster.yaml").read_text())), closed=True))

    def workloads(plural):
        snapshot = read_cluster(Cluster(objects, plural, ApiError("GET", 403)), kinds.FOR_DUMP)
        values = load_values((example / "values.yaml").read_text())
        return policies.plan(snapshot, values).to_dict()["workloads"]

    assert any(each["moves"] for each in workloads(""))
    assert not any(each["moves"] for each in workloads("devicetaintrules"))
