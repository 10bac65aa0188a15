"""What admission adds to a pod."""

import copy
import json
from random import Random

import jsonpatch
import pytest

from podspread import policies
from podspread.policies.model import OwnerRef
from podspread.policies.model.annotations.applied import authored
from podspread.policies.model.steering import Places
from podspread.policies.moves.ledger import Ledger
from podspread.policies.moves.record import MoveRecord, Newest, Phase
from podspread.policies.mutation.admit import admit, read_candidate
from podspread.policies.mutation.changes import Facts
from tests import builders
from tests.policies.mutation.pod_strategies import (
    PREFERRED,
    REQUIRED,
    random_config,
    random_pod,
    spreading_rules,
)
from tests.policies.scenes import TIGHT, Scene, config, reference
from tests.sandbox import objects
from tests.sandbox.objects import HOSTNAME, POLICY, ZONE

APPLIED = "podspread.dev/applied"
CONSTRAINTS = "topologySpreadConstraints"
MARKS = [f"cluster-autoscaler.kubernetes.io/{name}" for name in ("is-daemonset-pod", "daemonset-pod")]
DEFAULTS = policies.load_config()
STRICT = config(spread={name: rule | {"strength": "required"} for name, rule in TIGHT.items()})
OBSERVING = "{mode: observe, daemons: {match: [{namespace: shop}]}}"
BOTH = {"spread host", "spread zone"}
BOTH_TERMS = {"anti host", "anti zone"}


def replica(namespace="shop", *, labels=None, **options):
    return objects.pod("web", namespace, labels={"pod-template-hash": "h1"} | (labels or {}), **options)


def owned(pod, api_version, kind):
    owner = {"apiVersion": api_version, "kind": kind, "metadata": {"name": "web"}}
    return builders.with_metadata(pod, ownerReferences=reference(owner))


def admitted(pod, configuration=DEFAULTS, scene=None, **options):
    mutation = policies.mutate(pod, configuration, snapshot=scene and scene.snapshot(), **options)
    return jsonpatch.apply_patch(pod, mutation.patch)


def added(pod, *arguments, **options) -> set[str]:
    """Such as "spread zone" and "required anti host"."""
    after = admitted(pod, *arguments, **options)
    note = json.loads(after["metadata"]["annotations"].get(APPLIED, "{}"))
    words = {"topologySpread": "spread", "antiAffinity": "anti", ZONE: "zone", HOSTNAME: "host"}
    return {
        f"{rule['strength']} {words[rule['method']]} {words[rule['topologyKey']]}".removeprefix("preferred ")
        for rule in note.get("rules", ())
    }


def selector(pod, *arguments, **options):
    return spreading_rules(admitted(pod, *arguments, **options))[0]["labelSelector"]


def avoids(app, key, *, required=False):
    term = builders.term(app, key)
    terms = {REQUIRED: [term]} if required else {PREFERRED: [{"weight": 100, "podAffinityTerm": term}]}
    return {"affinity": {"podAntiAffinity": terms}}


def spreads(app, key, when="ScheduleAnyway"):
    return {"topologySpreadConstraints": [objects.spread(app, key, when=when)]}


def test_a_replica_gets_soft_zone_and_host_constraints_and_a_versioned_note():
    pod = admitted(replica())
    common = {
        "maxSkew": 1,
        "whenUnsatisfiable": "ScheduleAnyway",
        "labelSelector": {"matchLabels": {"pod-template-hash": "h1"}},
        "nodeTaintsPolicy": "Honor",
    }
    assert pod["spec"]["topologySpreadConstraints"] == [{"topologyKey": k} | common for k in (HOSTNAME, ZONE)]
    assert (
        json.loads(pod["metadata"]["annotations"][APPLIED]).items()
        >= {"version": 1, "policy": "default"}.items()
    )


def test_a_version_1_note_is_still_told_from_the_authors_rules():
    note = (
        '{"version":1,"policy":"default","rules":[{"topologyKey":"kubernetes.io/hostname",'
        '"method":"antiAffinity","strength":"preferred"}],"steered":{"move":"m","terms":[0],"nominee":"a1"}}'
    )
    pod = replica(annotations={APPLIED: note}, **avoids("web", HOSTNAME), **spreads("web", ZONE))
    pod["spec"]["affinity"]["nodeAffinity"] = {PREFERRED: [{"weight": 100, "preference": {}}]}
    assert original(pod) == original(replica(**spreads("web", ZONE)))


@pytest.mark.parametrize(
    ("namespace", "labels", "namespace_policy", "chosen"),
    [
        ("shop", {}, "default", "default"),
        ("shop", {}, None, ""),
        ("shop", {}, "missing", ""),
        ("shop", {}, "dns", ""),
        ("shop", {POLICY: "default"}, None, "default"),
        ("shop", {POLICY: "none"}, "default", ""),
        ("shop", {POLICY: "missing"}, "default", ""),
        ("shop", {POLICY: "dns"}, "default", ""),
        ("shop", {"k8s-app": "kube-dns"}, None, ""),
        ("kube-system", {"k8s-app": "kube-dns"}, "default", "dns"),
        ("kube-system", {"k8s-app": "kube-dns", POLICY: "default"}, None, "default"),
        ("kube-system", {"k8s-app": "kube-dns-autoscaler"}, None, ""),
    ],
)
def test_the_pods_label_decides_then_a_match_then_the_namespace(namespace, labels, namespace_policy, chosen):
    mutation = policies.mutate(replica(namespace, labels=labels), DEFAULTS, policy=namespace_policy)
    assert (mutation.policy, bool(mutation.patch)) == (chosen, bool(chosen))


@pytest.mark.parametrize(
    ("spec", "preferring", "requiring"),
    [
        (spreads("web", ZONE), {"spread host"}, {"required spread host", "required spread zone"}),
        (spreads("web", ZONE, "DoNotSchedule"), {"spread host"}, {"required spread host"}),
        (avoids("web", HOSTNAME), {"spread zone"}, {"required spread host", "required spread zone"}),
        (avoids("web", HOSTNAME, required=True), {"spread zone"}, {"required spread zone"}),
        (avoids("db", HOSTNAME, required=True), BOTH, {"required spread host", "required spread zone"}),
        (spreads("db", ZONE), BOTH_TERMS, {"required spread host", "required spread zone"}),
        (spreads("db", ZONE, "DoNotSchedule"), BOTH, {"required spread host", "spread zone"}),
        (
            {"affinity": builders.affinity(near=[builders.term("web")])},
            {"spread host"},
            {"required spread host"},
        ),
        (
            {"affinity": builders.affinity(near=[builders.term("web", HOSTNAME)])},
            {"spread zone"},
            {"spread zone"},
        ),
        ({"nodeName": "a1"}, set(), set()),
    ],
)
def test_the_author_wins(spec, preferring, requiring):
    assert added(replica(**spec)) == preferring
    assert added(replica(**spec), STRICT) == requiring


@pytest.mark.parametrize(("app", "authors", "ours"), [("web", 3, 3), ("web", 1, 2), ("db", 3, 2)])
def test_a_required_constraint_allows_any_skew_that_the_authors_soft_one_does(app, authors, ours):
    soft = objects.spread(app, ZONE, when="ScheduleAnyway") | {"maxSkew": authors}
    strict = config(spread={"zone": {"topologyKey": ZONE, "strength": "required", "maxSkew": 2}})
    first, second = admitted(replica(topologySpreadConstraints=[soft]), strict)["spec"][CONSTRAINTS]
    assert (first, second["whenUnsatisfiable"], second["maxSkew"]) == (soft, "DoNotSchedule", ours)


class TestALaterWebhook:
    @pytest.mark.parametrize("keys", [[ZONE], [ZONE, HOSTNAME]])
    @pytest.mark.parametrize("at", [0, 2])
    def test_that_repeats_our_constraint_wins_and_the_pod_stays_valid(self, keys, at):
        theirs = [objects.spread("web", key, when="ScheduleAnyway") for key in keys]
        pod = admitted(replica())
        kept = [each for each in pod["spec"][CONSTRAINTS] if each["topologyKey"] not in keys]
        pod["spec"][CONSTRAINTS][at:at] = theirs
        after = admitted(pod)
        assert after["spec"][CONSTRAINTS] == (kept + theirs if at else theirs + kept)
        assert original(after) == original(replica(topologySpreadConstraints=theirs))
        assert admitted(after) == after

    def test_that_repeats_our_constraint_without_a_selector_gets_a_term_in_its_place(self):
        pod = admitted(replica())
        pod["spec"][CONSTRAINTS].append(objects.spread("web", ZONE) | {"labelSelector": None})
        assert added(pod) == {"spread host", "anti zone"}

    def test_that_adds_a_required_affinity_term_leaves_the_earlier_ones_independent(self):
        asked = {"podspread.dev/affinity-terms": "independent"}
        terms = [builders.term(app) for app in ("db", "cache", "queue")]
        pod = admitted(replica(annotations=asked, affinity=builders.affinity(near=terms[:2])))
        pod["spec"]["affinity"]["podAffinity"][REQUIRED] = terms[2:]
        assert original(admitted(pod)) == original(replica(affinity=builders.affinity(near=terms)))


class TestNodes:
    def scene(self, **extra):
        scene = Scene("a1", "b1")
        scene.node("x1", **extra)
        return scene

    def test_a_required_key_that_one_usable_node_lacks_is_left_out_and_warned_of(self):
        scene = self.scene(zone=None)
        assert added(replica(), STRICT, scene) == {"required spread host"}
        mutation = policies.mutate(replica(), STRICT, snapshot=scene.snapshot())
        assert mutation.skipped == (ZONE,)
        assert ZONE in mutation.warnings[0]

    def test_a_node_that_the_pod_cannot_run_on_does_not_matter(self):
        assert (
            added(replica(), DEFAULTS, self.scene(zone=None, taints=[objects.taint("control-plane")])) == BOTH
        )

    @pytest.mark.parametrize(("limit", "expected"), [(3, "anti host"), (2, "spread host")])
    def test_preferred_anti_affinity_becomes_spread_on_many_nodes(self, limit, expected):
        spread = TIGHT | {"host": TIGHT["host"] | {"method": "antiAffinity"}}
        configuration = config({"antiAffinityNodeLimit": limit}, spread=spread)
        assert added(replica(), configuration, self.scene()) == {expected, "spread zone"}


class TestSiblings:
    @pytest.mark.parametrize(
        "label", ["pod-template-hash", "rollouts-pod-template-hash", "batch.kubernetes.io/controller-uid"]
    )
    def test_a_label_of_the_controller_stands_alone(self, label):
        assert selector(objects.pod("web", labels={label: "x", "role": "a"})) == {"matchLabels": {label: "x"}}

    def test_sibling_labels_come_first_if_the_pod_has_them_all(self):
        assert selector(replica(), config(siblingLabels=["app"])) == {"matchLabels": {"app": "web"}}
        assert selector(replica(), config(siblingLabels=["app", "x"])) == selector(replica())

    def test_a_stateful_sets_own_selector_is_used(self):
        scene = Scene("a1")
        scene.stateful_set("web", {})
        pod = owned(objects.pod("web", "shop", labels={"leader": "yes"}), "apps/v1", "StatefulSet")
        assert selector(pod, STRICT, scene) == {"matchLabels": {"app": "web"}}
        assert added(pod, STRICT, scene) == {"required spread host", "required spread zone"}

    def test_a_guess_leaves_out_what_differs_and_requires_nothing(self):
        labels = {"role": "primary", "security.istio.io/tlsMode": "istio", "cnpg.io/instanceName": "db-1"}
        pod = objects.pod("web", labels=labels)
        assert selector(pod, STRICT) == {"matchLabels": {"app": "web"}}
        assert added(pod, STRICT) == BOTH_TERMS

    @pytest.mark.parametrize(
        ("api_version", "kind", "kept"),
        [
            ("v1", "ReplicationController", {"role", "version"}),
            ("apps/v1", "ReplicaSet", {"role", "version"}),
            ("apps.kruise.io/v1beta1", "StatefulSet", {"role"}),
            ("postgresql.cnpg.io/v1", "Cluster", set()),
        ],
    )
    def test_a_guess_keeps_the_labels_that_the_owner_gives_to_all_its_pods(self, api_version, kind, kept):
        labels = {"role": "data", "version": "2", "istio.io/rev": "canary"}
        pod = owned(objects.pod("web", labels=labels), api_version, kind)
        assert set(selector(pod)["matchLabels"]) == {"app", *kept}

    @pytest.mark.parametrize(
        ("label", "kept"),
        [
            ("istio.io/rev", False),
            ("networking.istio.io/tunnel", False),
            ("viz.linkerd.io/tap-enabled", False),
            ("lifecycle.apps.kruise.io/state", False),
            ("notistio.io/team", True),
            ("istio.io", True),
        ],
    )
    def test_a_meshs_labels_are_known_by_their_domain(self, label, kept):
        assert (label in selector(objects.pod("web", labels={label: "x"}))["matchLabels"]) == kept

    def test_with_no_label_to_go_by_there_is_no_rule(self):
        assert policies.mutate(builders.with_metadata(replica(), labels={"role": "x"}), DEFAULTS).patch == []


@pytest.mark.parametrize(
    ("api_version", "kind", "before", "after"),
    [
        ("datadoghq.com/v1alpha1", "ExtendedDaemonSetReplicaSet", {}, dict.fromkeys(MARKS, "true")),
        ("apps.kruise.io/v1beta1", "DaemonSet", {MARKS[1]: "false"}, {MARKS[0]: "true", MARKS[1]: "false"}),
        ("apps/v1", "DaemonSet", {}, {}),
    ],
)
@pytest.mark.parametrize("placed", [{}, {"nodeName": "a1"}])
def test_a_custom_daemon_pod_is_marked_and_no_daemon_pod_is_spread(api_version, kind, before, after, placed):
    pod = owned(replica(annotations=before, **placed), api_version, kind)
    assert admitted(pod) == builders.with_metadata(pod, annotations=after)
    assert policies.mutate(pod, policies.load_config(OBSERVING)).patch == []


def test_a_pod_whose_annotations_are_full_is_left_valid():
    mutation = policies.mutate(replica(annotations={"a": "x" * (256 * 1024 - 50)}), DEFAULTS)
    assert (mutation.patch, len(mutation.warnings)) == ([], 1)


def test_the_given_pod_is_not_changed():
    pod = replica(**avoids("db", ZONE))
    before = copy.deepcopy(pod)
    assert policies.mutate(pod, DEFAULTS).patch
    assert pod == before


def record(kind="ReplicaSet.apps", **changes):
    controller = OwnerRef("shop", kind, "web")
    fields = {"id": "m1", "workload": controller, "controller": controller, "generation": 1, "replicas": 2}
    fields |= {"pod": "web", "uid": "u", "newest": Newest(0, frozenset()), "source": "a1", "target": "b1"}
    fields |= {"places": Places(("b1", "b2")), "nominate": False, "phase": Phase.EVICTED}
    return MoveRecord(**fields | {"started": 0, "expires": 100} | changes)


def steered(pod, move, configuration=DEFAULTS, *, nodes=None, gates_lifted=True):
    facts = Facts(nodes, lambda *_: None, gates_lifted)
    candidate = read_candidate(json.dumps(pod).encode())
    mutation = admit(
        candidate, configuration, namespace_policy="default", facts=facts, steering=move and move.steering
    )
    return jsonpatch.apply_patch(pod, mutation.patch)


def original(pod):
    return authored(read_candidate(json.dumps(pod).encode()).pod)


class TestSteering:
    def test_outweighs_all_the_authors_preferences(self):
        wishes = [{"weight": weight, "preference": {}} for weight in (100, 100, 30)]
        pod = steered(replica(affinity={"nodeAffinity": {PREFERRED: wishes}}), record())
        places = {"matchExpressions": [builders.expression(HOSTNAME, "In", "b1", "b2")]}
        ours = [{"weight": 100, "preference": places}] * 3
        assert pod["spec"]["affinity"]["nodeAffinity"] == {PREFERRED: wishes + ours}

    @pytest.mark.parametrize(("nominate", "lifted", "gated"), [(1, 1, True), (1, 0, False), (0, 1, False)])
    def test_gates_only_where_needed_and_when_someone_will_lift_it(self, nominate, lifted, gated):
        pod = steered(replica(), record(nominate=bool(nominate)), gates_lifted=bool(lifted))
        assert ("schedulingGates" in pod["spec"]) == gated

    @pytest.mark.parametrize(
        ("kind", "changes", "now", "expected"),
        [
            ("ReplicaSet", {"pod": "other"}, 99, True),
            ("ReplicaSet", {}, 100, False),
            ("ReplicaSet", {"phase": Phase.REPLACED}, 0, False),
            ("ReplicaSet", {"controller": OwnerRef("other", "ReplicaSet.apps", "web")}, 0, False),
            ("StatefulSet", {}, 0, True),
            ("StatefulSet", {"pod": "other"}, 0, False),
        ],
    )
    def test_is_for_the_replacement_alone(self, kind, changes, now, expected):
        pod = read_candidate(json.dumps(owned(replica(), "apps/v1", kind)).encode()).pod
        assert bool(Ledger().with_move(record(f"{kind}.apps", **changes)).steering_for(pod, now)) == expected


def test_every_patch_applies_keeps_the_pod_valid_and_needs_no_second():
    scene = Scene("a1", "b1")
    scene.node("c1", labels={"example.com/rack": "r1"})
    nodes, changed = scene.snapshot().nodes, 0
    for random in map(Random, range(1500)):
        pod, configuration = random_pod(random), random_config(random)
        move = random.choice([None, None, record(nominate=True), record(places=Places(names=("b1", "b2")))])
        options = {
            "nodes": random.choice([None, nodes]),
            "gates_lifted": random.random() < 0.8,
        }
        after = steered(pod, move, configuration, **options)
        changed += after != pod

        assert steered(after, move, configuration, **options) == after
        assert original(after) == original(pod)
        constraints = after["spec"].get("topologySpreadConstraints") or []
        assert len({(it["topologyKey"], it["whenUnsatisfiable"]) for it in constraints}) == len(constraints)
        for ours in constraints[len(pod["spec"].get("topologySpreadConstraints") or []) :]:
            assert ours["labelSelector"]["matchLabels"].items() <= pod["metadata"]["labels"].items()
            assert "minDomains" not in ours or ours["whenUnsatisfiable"] == "DoNotSchedule"
    assert changed > 900
