import json

import pytest

from podspread.webhook.cli.input.dump_format import FIELDS
from tests.builders import affinity, named, term, with_metadata
from tests.policies.scenes import Scene
from tests.policies.spot_scenes import expression, requiring
from tests.sandbox import objects
from tests.sandbox.objects import ZONE
from tests.webhook.cli.running import podspread, refusal

HOST = "kubernetes.io/hostname"
DOWN, STUCK, PREFLIGHT = ("drill", "--fail-on", "down"), ("drill", "--fail-on", "stuck"), ("preflight",)
PLAN = ("plan", "--check", "--policy", "default")


@pytest.fixture
def cluster(tmp_path):
    scene = Scene()
    for node in ("a1", "a2", "b1", "c1"):
        scene.node(node, cpu="4")
    scene.deployment("web", {"a1": 1, "b1": 1, "c1": 1})
    scene.deployment("stacked", {"a2": 2})
    scene.add(objects.budget("other", "shop", maxUnavailable=1))
    scene.add(objects.deployment("podless", "shop"))
    (path := tmp_path / "cluster.json").write_text(json.dumps(scene.objects))
    return path


def app(name, replicas, **options):
    made = objects.deployment(name, "shop", replicas=replicas, **options)
    del made["metadata"]["namespace"]
    return made


def autoscaler(name, minimum):
    spec = {"scaleTargetRef": {"kind": "Deployment", "name": name}, "minReplicas": minimum, "maxReplicas": 9}
    return named("autoscaling/v2", "HorizontalPodAutoscaler", name, spec=spec)


def database():
    made = objects.stateful_set("db", "shop", replicas=3)
    made["spec"]["volumeClaimTemplates"] = [{"metadata": {"name": "data"}}]
    return made


def quota(pods):
    return named("v1", "ResourceQuota", "team", spec={"hard": {"pods": pods}})


IN_A = {"nodeSelector": {ZONE: "a"}}
APART = {"affinity": affinity(apart=[term("web", ZONE)])}
HOOK = with_metadata(app("hook", 2, cpu="64"), annotations={"helm.sh/hook": "test"})
BEFORE_INSTALL = {"helm.sh/hook": "pre-install"}
CASES = {
    "an old risk": (DOWN, [app("stacked", 2)], []),
    "an old risk that rolls": (DOWN, [app("stacked", 2, cpu="200m")], []),
    "bad luck that becomes a rule": (DOWN, [app("stacked", 2, **IN_A)], ["down stacked"]),
    "a new quota that is too small": (DOWN, [app("new", 2), quota(6)], ["rollout new"]),
    "a new quota that is enough": (DOWN, [app("new", 2), quota(7)], []),
    "in a List that has a name": (
        DOWN,
        [named("v1", "List", "extras", items=[app("new", 2, **IN_A)])],
        ["down new"],
    ),
    "a new lone replica": (DOWN, [app("new", 1)], []),
    "a hook and another kind": (DOWN, [HOOK, named("v1", "ConfigMap", "new")], []),
    "a claim that a hook creates": (
        DOWN,
        [
            with_metadata(named("v1", "PersistentVolumeClaim", "data", spec={}), annotations=BEFORE_INSTALL),
            app("new", 1, volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]),
        ],
        [],
    ),
    "pinned to a zone": (DOWN, [app("web", 3, **IN_A)], ["down web"]),
    "scaled to one": (DOWN, [app("web", 1)], ["down web"]),
    "bad luck that becomes a lone replica": (DOWN, [app("stacked", 1)], ["down stacked"]),
    "replicas left as they are": (DOWN, [app("web", None)], []),
    "too large": (DOWN, [app("new", 2, cpu="64")], ["rollout new"]),
    "a rollout with no place to surge": (DOWN, [app("web", 3, **APART)], ["rollout web"]),
    "an autoscaler's minimum that lacks room": (
        DOWN,
        [app("new", None, cpu="3"), autoscaler("new", 5)],
        ["rollout new"],
    ),
    "an autoscaler that may leave one": (DOWN, [app("web", None), autoscaler("web", 1)], ["down web"]),
    "an autoscaler that raises the given replicas": (
        DOWN,
        [app("new", 1, **IN_A), autoscaler("new", 3)],
        ["down new"],
    ),
    "an autoscaler that may lower the given replicas": (
        DOWN,
        [app("web", 3), autoscaler("web", 1)],
        ["down web"],
    ),
    "a daemon that is too large": (DOWN, [objects.daemon_set("new", "shop", cpu="5")], ["rollout new"]),
    "a daemon that fits": (DOWN, [objects.daemon_set("new", "shop")], []),
    "new volumes": (STUCK, [database()], ["stuck db"]),
    "no headroom": (STUCK, [app("new", 4, cpu="2")], ["stuck new"]),
    "a budget that never opens": (PREFLIGHT, [objects.budget("web", "shop", minAvailable=3)], ["drains web"]),
    "a budget that never opens, and is meant": (
        PREFLIGHT,
        [
            with_metadata(app("new", 2), annotations={"podspread.dev/accept-risk": "drained by hand"}),
            objects.budget("new", "shop", maxUnavailable=0),
        ],
        [],
    ),
    "a budget that opens": (PREFLIGHT, [app("new", 2), objects.budget("new", "shop", minAvailable=1)], []),
    "a plan with an old skew": (PLAN, [app("new", 3)], []),
    "a plan with a pod too large": (PLAN, [app("new", 3, cpu="64")], ["rollout new"]),
}


def applied(cluster, command, manifests, *, exits):
    options = ("--cluster", cluster, "--apply", "-", "-n", "shop", "-o", "json")
    return json.loads(podspread(*command, *options, stdin=json.dumps(manifests), exits=exits).stdout)[
        "applied"
    ]


def found(entries):
    return sorted({f"{each['check']} {each['subject'].partition('/')[2]}" for each in entries})


@pytest.mark.parametrize(("command", "manifests", "forced"), CASES.values(), ids=CASES)
def test_a_check_fails_on_what_manifests_force(cluster, command, manifests, forced):
    assert found(applied(cluster, command, manifests, exits=int(bool(forced)))["forced"]) == forced


SPOT = {"karpenter.sh/capacity-type": "spot"}
FLOOR = {"podspread.dev/min-on-demand": "1"}
SHUT = named(
    "policy/v1",
    "PodDisruptionBudget",
    "new",
    spec={"maxUnavailable": 0, "selector": {"matchLabels": {"app": "new"}}},
)


def recreating(deployment):
    deployment["spec"]["strategy"] = {"type": "Recreate"}
    return deployment


@pytest.mark.parametrize(
    ("manifests", "forced", "by_chance"),
    [
        ([app("new", 2, nodeSelector=SPOT)], ["down new"], []),
        ([app("new", 2)], [], ["down new"]),
        ([with_metadata(app("new", 2), annotations=FLOOR)], [], []),
        (
            [with_metadata(app("new", 2), annotations=FLOOR | {"podspread.dev/paused": "true"})],
            [],
            ["down new"],
        ),
        ([with_metadata(app("new", 2, nodeSelector=SPOT), annotations=FLOOR)], ["down new"], []),
        ([with_metadata(recreating(app("new", 2)), annotations=FLOOR)], [], ["down new"]),
        ([with_metadata(app("new", 2), annotations=FLOOR), SHUT], [], ["down new"]),
        ([app("new", 2, cpu="1"), app("next", 2, cpu="1")], [], ["down new", "down next"]),
        ([app("web", 2)], [], ["down web"]),
        ([with_metadata(app("web", 2), annotations=FLOOR)], [], []),
    ],
    ids=[
        "it requires spot",
        "no rule",
        "a floor",
        "a floor that is not kept",
        "a floor that cannot be met",
        "a floor, but its strategy allows no surge",
        "a floor, but its budget allows no move",
        "room off spot for one of each",
        "scaled in",
        "scaled in, with a floor",
    ],
)
def test_what_manifests_force_onto_spot_or_leave_to_chance(tmp_path, manifests, forced, by_chance):
    scene = Scene()
    scene.node("a1", cpu="2500m")
    for node in ("b1", "c1"):
        scene.node(node, labels=SPOT)
    scene.deployment("web", {"a1": 1, "b1": 1, "c1": 1})

    verdict = applied(saved(scene, tmp_path), (*DOWN, "--lose", "spot"), manifests, exits=int(bool(forced)))

    assert (found(verdict["forced"]), found(verdict["leftToChance"])) == (forced, by_chance)


@pytest.mark.parametrize("roomier", ["spot", "on demand"])
@pytest.mark.parametrize(
    ("manifest", "forced", "by_chance"),
    [
        (app("new", 2), [], []),
        (app("new", 2, nodeSelector=SPOT), ["floor new"], []),
        (recreating(app("new", 2)), [], ["floor new"]),
    ],
    ids=["a move would meet it", "it requires spot", "only luck would meet it"],
)
def test_a_plan_fails_on_a_floor_only_if_neither_luck_nor_a_move_would_meet_it(
    tmp_path, roomier, manifest, forced, by_chance
):
    scene = Scene()
    for zone in "ab":
        scene.node(f"{zone}1", cpu="2" if roomier == "spot" else "64")
        scene.node(f"{zone}2", labels=SPOT)
    scene.deployment("web", {"a1": 1, "b1": 1})
    manifests = [with_metadata(manifest, annotations=FLOOR)]

    verdict = applied(saved(scene, tmp_path), PLAN, manifests, exits=len(forced))

    assert found(verdict["forced"]) == forced
    assert [each for each in found(verdict["leftToChance"]) if each.startswith("floor")] == by_chance


def in_zones(*zones):
    return requiring(expression("In", *zones, key=ZONE))


@pytest.mark.parametrize(
    ("lose", "options", "forced", "by_chance"),
    [
        (["zone=a", "zone=b"], {}, [], ["down new"]),
        (["zone=b", "zone=c"], {}, [], ["down new"]),
        (["zone=a"], {}, [], ["down new"]),
        (["zone=b"], {}, [], ["down new"]),
        (["zone=b"], IN_A, [], []),
        (["zone=a", "zone=b"], in_zones("a", "b"), ["down new"], []),
        (["zone=b", "node=c1"], in_zones("b", "c"), ["down new"], []),
        (["zone=b", "zone=c", "zone"], IN_A, ["down new"], []),
        (["zone=a", "zone"], IN_A, ["down new"], []),
    ],
)
def test_the_verdict_on_named_nodes_does_not_depend_on_luck(cluster, lose, options, forced, by_chance):
    command = (*DOWN, *(f"--lose={each}" for each in lose))

    verdict = applied(cluster, command, [app("new", 2, **options)], exits=len(forced))

    assert (found(verdict["forced"]), found(verdict["leftToChance"])) == (forced, by_chance)


def test_the_table_does_not_leave_to_chance_what_another_key_forces(cluster):
    manifest = json.dumps(app("new", 2, **IN_A))

    table = podspread(*DOWN, "--cluster", cluster, "--apply", "-", stdin=manifest, exits=1).stdout

    assert "Deployment default/new (down): Without zone a" in table
    assert "Left to chance" not in table


def saved(scene, tmp_path):
    (path := tmp_path / "scene.json").write_text(json.dumps(scene.objects))
    return path


@pytest.mark.parametrize(
    ("manifests", "forced"),
    [
        ([app("web", 3)], []),
        ([app("web", 4)], ["rollout web"]),
        ([app("web", 3), app("new", 1)], ["rollout new"]),
        ([app("web", 2), app("new", 1)], []),
        ([app("new", 1), quota(4)], []),
        ([app("web", 3, cpu="200m")], ["rollout web"]),
    ],
    ids=["no change", "scaled out", "a new workload", "room is made", "it is raised", "no pod may surge"],
)
def test_a_full_quota_refuses_what_manifests_add(tmp_path, manifests, forced):
    scene = Scene("a1", "b1", "c1")
    scene.deployment("web", {"a1": 1, "b1": 1, "c1": 1})
    status = {"hard": {"pods": "3"}, "used": {"pods": "3"}}
    scene.add(with_metadata(quota(3), namespace="shop") | {"status": status})

    verdict = applied(saved(scene, tmp_path), DOWN, manifests, exits=int(bool(forced)))

    assert found(verdict["forced"]) == forced


@pytest.mark.parametrize(
    ("terms", "exits"),
    [({"maxUnavailable": 1}, 0), ({"minAvailable": "50%"}, 0), ({"maxUnavailable": 0}, 1)],
)
def test_a_budget_over_pods_of_a_custom_owner_counts_those_pods(tmp_path, terms, exits):
    scene = Scene("a1", "b1", "c1")
    owner = objects.deployment("web", "shop") | {"apiVersion": "example.com/v1", "kind": "Herd"}
    scene.objects.remove(scene.controller(owner, {"a1": 1, "b1": 1, "c1": 1}))
    scene.budget("web", "web", allowed=1)  # Without its terms, as in a dump of version 1.

    budget = objects.budget("web", "shop", **terms)

    verdict = applied(saved(scene, tmp_path), PREFLIGHT, [budget], exits=exits)

    assert found(verdict["forced"]) == ["drains web"] * exits


def test_a_dump_from_before_minimums_were_recorded_gets_a_warning(cluster):
    note = {"version": 2, "time": "2026-06-01T12:00:00Z", "complete": sorted({*FIELDS} - {"minReplicas"})}
    cluster.write_text(
        json.dumps({"kind": "List", "podspread": note, "items": json.loads(cluster.read_text())})
    )

    result = podspread("drill", "--cluster", cluster, "--apply", "-", stdin=json.dumps(app("new", 1)))

    assert "may lack minReplicas" in result.stdout


@pytest.mark.parametrize(("mode", "forced"), [("ReadWriteOnce", ["stuck db"]), ("ReadWriteMany", [])])
def test_a_claim_template_ties_a_pod_to_its_zone_unless_many_nodes_may_mount_it(cluster, mode, forced):
    made = database()
    made["spec"]["volumeClaimTemplates"][0]["spec"] = {"accessModes": [mode]}
    drivers = [named("storage.k8s.io/v1", "CSINode", node) for node in ("a1", "a2", "b1", "c1")]
    cluster.write_text(cluster.read_text() + json.dumps(drivers))

    verdict = applied(cluster, (*STUCK, "--nodes-removed"), [made], exits=int(bool(forced)))

    assert found(verdict["forced"]) == forced


def test_a_stateful_set_numbers_its_pods_and_claims_from_its_first_ordinal(cluster):
    made = database()
    made["spec"]["ordinals"] = {"start": 5}

    result = podspread("drill", "--cluster", cluster, "--apply", "-", "-o", "json", stdin=json.dumps(made))

    assert "shop/data-db-5, shop/data-db-6, shop/data-db-7" in result.stdout


def test_a_workload_that_was_pinned_already_may_roll(tmp_path):
    scene = Scene("a1", "a2", "b1")
    scene.deployment("web", {"a1": 1, "a2": 1}, **IN_A)

    assert not applied(saved(scene, tmp_path), DOWN, [app("web", 2, cpu="200m", **IN_A)], exits=0)["forced"]


def test_a_rollout_that_also_scales_out_may_hang(tmp_path):
    scene = Scene()
    for node in ("a1", "b1"):
        scene.node(node, cpu="4")
    scene.deployment("web", {"a1": 1, "b1": 1}, cpu="3")

    forced = applied(saved(scene, tmp_path), DOWN, [app("web", 3, cpu="2")], exits=1)["forced"]

    assert [each["message"][:17] for each in forced] == ["Its rollout hangs"]


@pytest.mark.parametrize(("keys", "hangs"), [([], True), (["pod-template-hash"], False)])
def test_a_rollout_that_a_new_image_would_hang_is_named(tmp_path, keys, hangs):
    rule = {"affinity": affinity(apart=[term("web", ZONE) | {"matchLabelKeys": keys}])}
    scene = Scene("a1", "b1", "c1")
    scene.deployment("web", {"a1": 1, "b1": 1, "c1": 1}, **rule)
    for pod in scene.pods("web"):  # The API server adds the keys' values to the selector.
        [apart] = pod["spec"]["affinity"]["podAntiAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]
        apart["labelSelector"]["matchLabels"] |= dict.fromkeys(keys, "h1")
    options = ("--cluster", saved(scene, tmp_path), "--apply", "-", "-n", "shop", "-o", "junit")

    report = podspread(*DOWN, *options, stdin=json.dumps(app("web", 3, **rule))).stdout

    assert ("no room for one more: Deployment shop/web." in report) == hangs


@pytest.mark.parametrize(
    ("placed", "manifest", "forced"),
    [
        (["a1", "b1", "c1"], app("web", 3, **APART), []),
        (["a1", "b1", "c1"], app("web", 3, cpu="1", **APART), ["rollout web"]),
        (["a1"], app("web", 1, cpu="64", **APART), ["rollout web"]),
        (["a1"], app("web", 1, cpu="1", **APART), []),
    ],
    ids=["the same again", "another that hangs", "another that fits nowhere", "another that fits"],
)
def test_a_rollout_whose_extra_pod_is_pending_excuses_no_other(tmp_path, placed, manifest, forced):
    scene = Scene("a1", "b1", "c1")
    scene.revision(scene.deployment("web", dict.fromkeys(placed, 1), **APART), "h2", {"": 1})

    verdict = applied(saved(scene, tmp_path), DOWN, [manifest], exits=int(bool(forced)))

    assert found(verdict["forced"]) == forced


def test_an_autoscalers_old_minimum_is_an_old_risk_during_a_rollout_too(tmp_path):
    scene = Scene("a1", "b1", "c1")
    scene.revision(scene.deployment("web", {"a1": 1, "b1": 1, "c1": 1}), "h2", {"a1": 1})
    scene.add(with_metadata(autoscaler("web", 1), namespace="shop"))

    verdict = applied(saved(scene, tmp_path), DOWN, [app("web", None), autoscaler("web", 1)], exits=0)

    assert not verdict["forced"]


@pytest.mark.parametrize("minimum", [1, 2])
def test_a_new_template_does_not_fail_on_the_risk_of_an_autoscalers_old_minimum(tmp_path, minimum):
    scene, quorum = Scene("a1", "b1", "c1"), {"podspread.dev/quorum": "majority"}
    scene.deployment("web", {"a1": 1, "b1": 1, "c1": 1}, annotations=quorum)
    scene.add(with_metadata(autoscaler("web", minimum), namespace="shop"))
    manifest = app("web", None, cpu="200m", annotations=quorum)

    assert not applied(saved(scene, tmp_path), DOWN, [manifest], exits=0)["forced"]


def running(container=(), annotations=(), **options):
    made = app("web", 3, annotations=dict(annotations), **options)
    env = [
        {"name": "POD", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}},
        {"name": "A", "value": "1"},
    ]
    made["spec"]["template"]["spec"]["containers"][0] |= {"image": "web:1", "env": env, **dict(container)}
    return made


@pytest.mark.parametrize(
    ("manifest", "forced"),
    [
        (running(**APART), []),
        (running({"env": [{"name": "A", "value": 1}], "args": []}, **APART), []),
        (running({"image": "web:2"}, **APART), ["rollout web"]),
        (running({"args": ["--fast"]}, **APART), ["rollout web"]),
        (running({"env": [{"name": "A", "value": "2"}]}, **APART), ["rollout web"]),
        (running(annotations={"checksum/config": "new"}, **APART), ["rollout web"]),
    ],
    ids=["nothing", "only the form", "an image", "an argument", "an env value", "a checksum"],
)
@pytest.mark.parametrize("command", [DOWN, PREFLIGHT, PLAN], ids=lambda command: command[0])
def test_a_change_that_moves_no_pod_fails_if_its_rollout_would_hang(tmp_path, command, manifest, forced):
    scene = Scene("a1", "b1", "c1")
    scene.add(objects.budget("other", "shop", maxUnavailable=1))
    scene.deployment("web", {"a1": 1, "b1": 1, "c1": 1}, **APART)
    [web] = (each for each in scene.objects if each["kind"] == "Deployment")
    restarted = {"kubectl.kubernetes.io/restartedAt": "2026-01-01T00:00:00Z"}
    web["spec"] = web["spec"] | {"template": running(annotations=restarted, **APART)["spec"]["template"]}

    verdict = applied(saved(scene, tmp_path), command, [manifest], exits=int(bool(forced)))

    assert found(verdict["forced"]) == forced


def test_a_new_image_does_not_fail_on_an_old_risk(tmp_path):
    scene = Scene("a1", "a2", "b1")
    scene.deployment("web", {"a1": 2, "a2": 1}, **IN_A)

    assert not applied(saved(scene, tmp_path), DOWN, [running({"image": "web:2"}, **IN_A)], exits=0)["forced"]


def test_replicas_that_no_rule_keeps_apart_are_left_to_chance(cluster):
    rules = [objects.spread("ruled", key, when="DoNotSchedule") for key in (ZONE, HOST)]
    manifests = [app("free", 2), app("ruled", 2, topologySpreadConstraints=rules)]

    assert found(applied(cluster, DOWN, manifests, exits=0)["leftToChance"]) == ["down free"]


@pytest.mark.parametrize(
    ("manifests", "cause"),
    [
        ("# Nothing was rendered.", "holds no objects"),
        (json.dumps(app("new", -1)), "spec.replicas"),
        (json.dumps(app("new", 1) | {"apiVersion": "extensions/v1beta1"}), "apiVersion: apps/v1"),
        (json.dumps(app("new", 1) | {"spec": {}}), "has no containers"),
        (
            json.dumps(named("v1", "PersistentVolumeClaim", "data", spec=[])),
            "default/data: Expected `object`",
        ),
    ],
)
def test_manifests_that_could_not_be_applied_are_refused(cluster, manifests, cause):
    assert cause in refusal("drill", "--cluster", cluster, "--apply", "-", stdin=manifests)


def test_a_workload_of_the_cluster_that_has_no_pod_is_named(cluster):
    warnings = json.loads(podspread("drill", "--cluster", cluster, "-o", "json").stdout)["warnings"]

    assert any("have no pod, and so are not judged: Deployment shop/podless." in each for each in warnings)
