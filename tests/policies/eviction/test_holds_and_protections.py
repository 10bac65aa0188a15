"""Why a move that would help is not made."""

import re

import pytest

from podspread import policies
from podspread.policies.eviction.rate_limits import namespace_share
from tests import builders
from tests.policies.scenes import Scene, ago, config, messages, planned, ready, reasons, reference
from tests.sandbox import objects

EMPTY_DIR = {"volumes": [{"name": "data", "emptyDir": {}}]}
HOST_PATH = {"volumes": [{"name": "hosts", "hostPath": {"path": "/etc/hosts"}}]}
HOST_PORT = {"containers": [builders.container() | {"ports": [builders.host_port(443)]}]}
CRITICAL = {"priorityClassName": "system-cluster-critical"}


def annotated(key, value):
    return {"annotations": {key: value}}


def outcome(scene, configuration=None, **options):
    web = scene.plan(configuration, **options)["web"]
    return len(web["moves"]), reasons(web)


@pytest.fixture
def scene():
    scene = Scene("a1", "b1")
    scene.deployment("web", {"a1": 2})
    return scene


@pytest.mark.parametrize(
    ("kind", "options", "protect", "named"),
    [
        ("deployment", annotated("podspread.dev/do-not-evict", "true"), {}, "do-not-evict"),
        ("deployment", annotated("cluster-autoscaler.kubernetes.io/safe-to-evict", "false"), {}, "safe-to"),
        ("deployment", annotated("karpenter.sh/do-not-disrupt", "30m"), {}, "do-not-disrupt"),
        ("deployment", annotated("descheduler.alpha.kubernetes.io/prefer-no-eviction", ""), {}, "prefer-no"),
        ("deployment", CRITICAL, {}, "protect.critical"),
        ("deployment", HOST_PATH, {}, "protect.hostPath"),
        ("deployment", HOST_PORT, {}, "protect.hostPort"),
        ("deployment", {"volumes": builders.mounts("data")}, {}, "protect.persistentVolume"),
        ("deployment", {"resourceClaims": [{"name": "g", "resourceClaimName": "g"}]}, {}, "protect.devices"),
        ("stateful_set", EMPTY_DIR, {}, "protect.statefulEmptyDir"),
        ("deployment", EMPTY_DIR, {}, "protect.emptyDir"),
        ("deployment", {}, {"withoutBudget": True}, "protect.withoutBudget"),
        ("deployment", {"nodeName": "a1"}, {}, "sets nodeName"),
    ],
)
def test_a_protected_pod_stays_and_the_protection_is_named(kind, options, protect, named):
    scene = Scene("a1", "b1")
    getattr(scene, kind)("web", {"a1": 2}, **options)
    web = scene.plan(config(rebalance={"protect": protect}))["web"]
    assert (web["moves"], reasons(web)) == ([], ["Protected"])
    assert named in messages(web)


@pytest.mark.parametrize("options", [EMPTY_DIR, EMPTY_DIR | CRITICAL, HOST_PATH | HOST_PORT])
def test_the_settings_that_the_advice_names_are_enough_to_move_the_pod(options):
    scene = Scene("a1", "b1")
    scene.stateful_set("web", {"a1": 2}, **options)
    [block] = scene.plan()["web"]["blocked"]

    lifted = dict.fromkeys(re.findall(r"protect\.(\w+): false", block["advice"]), False)

    assert outcome(scene, config(rebalance={"protect": lifted})) == (1, [])


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("deployment", annotated("cluster-autoscaler.kubernetes.io/safe-to-evict", "true")),
        ("stateful_set", {"volumes": [{"name": "data", "emptyDir": {"medium": "Memory"}}]}),
        (
            "stateful_set",
            EMPTY_DIR | annotated("cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes", "x, data"),
        ),
    ],
)
def test_a_pod_that_only_looks_protected_moves(kind, options):
    scene = Scene("a1", "b1")
    getattr(scene, kind)("web", {"a1": 2}, **options)
    assert outcome(scene) == (1, [])


def test_an_unprotected_sibling_moves_in_a_protected_ones_stead(scene):
    scene.pods("web")[0]["metadata"]["annotations"]["podspread.dev/do-not-evict"] = "true"
    assert [move["pod"] for move in scene.plan()["web"]["moves"]] == ["web-h1-1"]


@pytest.mark.parametrize("options", [CRITICAL, EMPTY_DIR, HOST_PATH])
def test_dns_moves_in_spite_of_its_priority_and_volumes(options):
    scene = Scene("a1", "b1")
    scene.deployment("web", {"a1": 2}, "kube-system", labels={"k8s-app": "kube-dns"}, **options)
    assert outcome(scene, policies.load_config()) == (1, [])


@pytest.mark.parametrize(
    ("api_version", "kind", "trusted", "expected"),
    [
        ("batch/v1", "Job", ["Job.batch"], (0, ["Protected"])),
        ("core.strimzi.io/v1beta2", "StrimziPodSet", ["ReplicaSet.apps"], (0, ["Protected"])),
        ("core.strimzi.io/v1beta2", "StrimziPodSet", ["StrimziPodSet.core.strimzi.io"], (1, [])),
    ],
)
def test_only_a_trusted_controllers_pods_move(api_version, kind, trusted, expected):
    scene = Scene("a1", "b1")
    scene.controller(objects.deployment("web", "shop") | {"apiVersion": api_version, "kind": kind}, {"a1": 2})
    assert outcome(scene, config(rebalance={"ownerKinds": trusted})) == expected


def test_bare_mirror_daemon_and_unchosen_pods_are_no_workload():
    scene = Scene("a1", "b1")
    scene.pod("bare", "a1")
    scene.controller(objects.daemon_set("agent", "shop"), {"a1": 2})
    scene.controller(objects.daemon_set("kruise", "shop") | {"apiVersion": "apps.kruise.io/v1"}, {"a1": 2})
    scene.deployment(
        "marked", {"a1": 2}, **annotated("cluster-autoscaler.kubernetes.io/daemonset-pod", "true")
    )
    scene.deployment("mirror", {"a1": 2}, **annotated("kubernetes.io/config.mirror", "x"))
    scene.deployment("out", {"a1": 2}, labels={"podspread.dev/policy": "none"})
    scene.add(objects.namespace("other"))
    scene.deployment("elsewhere", {"a1": 2}, "other")
    assert scene.plan() == {}
    assert list(scene.plan(trial_policy="default")) == ["elsewhere"]


def test_a_label_that_chooses_no_policy_is_reported():
    scene = Scene("a1", "b1")
    scene.add(objects.namespace("other", policy="dns"))
    scene.deployment("web", {"a1": 2}, labels={"podspread.dev/policy": "defualt"})
    assert scene.plan(policies.load_config()) == {}
    assert [each.split(":")[0] for each in scene.warnings] == ["namespace other", "Deployment shop/web"]


def unready(scene):
    scene.pods("web")[0]["status"]["conditions"] = ready(False)


def terminating(scene):
    scene.pods("web")[0]["metadata"]["deletionTimestamp"] = ago(0)


def scaling(scene):
    scene.find("Deployment", "web")["spec"]["replicas"] = 3


def unobserved(scene):
    scene.find("Deployment", "web").update(status={"observedGeneration": 1})
    scene.find("Deployment", "web")["metadata"]["generation"] = 2


def rolling(scene):
    scene.find("Deployment", "web")["spec"]["replicas"] = 3
    scene.revision(scene.find("Deployment", "web"), "h2", {"b1": 1})


def canary(scene):
    rollout = scene.find("Deployment", "web")
    rollout.update(apiVersion="argoproj.io/v1alpha1", kind="Rollout")
    scene.find("ReplicaSet", "web-h1")["metadata"]["ownerReferences"] = reference(rollout)
    scene.revision(rollout, "h2", {"b1": 1})


def draining(scene):
    scene.node("a2")
    scene.find("Node", "a1")["spec"]["taints"] = [objects.taint("ToBeDeletedByClusterAutoscaler")]


@pytest.mark.parametrize("change", [unready, scaling, unobserved, rolling, canary, draining])
def test_nothing_moves_until_the_workload_is_whole(scene, change):
    change(scene)
    assert outcome(scene) == (0, ["NotSettled"])


def test_nothing_moves_while_an_old_pod_is_still_going():
    scene = Scene("a1", "b1")
    scene.deployment("web", {"a1": 3})
    terminating(scene)
    for kind, name in (("Deployment", "web"), ("ReplicaSet", "web-h1")):
        scene.find(kind, name)["spec"]["replicas"] = 2
    assert "is terminating" in messages(scene.plan()["web"])


def test_an_old_revision_with_no_replicas_is_no_rollout(scene):
    scene.revision(scene.find("Deployment", "web"), "h0", {})
    assert outcome(scene) == (1, [])


def test_pods_on_a_cordoned_node_count_in_its_zone():
    scene = Scene("a1", "a2", "b1")
    scene.find("Node", "a1")["spec"]["unschedulable"] = True
    scene.deployment("web", {"a1": 3, "b1": 3})
    web = scene.plan()["web"]
    assert (planned(web), web["moves"], reasons(web)) == ({"a": 3, "b": 3}, [], ["NotSettled"])


def test_a_stateful_set_with_a_revision_pending_is_not_upgraded_by_us():
    scene = Scene("a1", "b1")
    made = scene.stateful_set("web", {"a1": 2})
    for pod in scene.pods("web"):
        pod["metadata"]["labels"]["controller-revision-hash"] = "old"
    made["status"] = {"updateRevision": "old"}
    assert outcome(scene) == (1, [])
    made["status"] = {"updateRevision": "new"}
    assert outcome(scene) == (0, ["NotSettled"])


@pytest.mark.parametrize(("update", "expected"), [("old", (1, [])), ("new", (0, ["NotSettled"]))])
def test_a_pod_that_names_no_revision_is_of_its_stateful_sets_current_one(update, expected):
    scene = Scene("a1", "b1")
    scene.stateful_set("web", {"a1": 2})["status"] = {"currentRevision": "old", "updateRevision": update}
    assert outcome(scene) == expected


@pytest.mark.parametrize(("since", "blocked"), [(59, ["NotSettled"]), (60, [])])
@pytest.mark.parametrize("which", [("Pod", "web-h1-1"), ("Node", "b1")])
def test_settling_is_a_wait_and_the_moves_are_still_listed(scene, which, since, blocked):
    scene.find(*which)["status"]["conditions"] = ready(since=since)
    scene.find(*which)["metadata"]["creationTimestamp"] = ago(since + 5)
    assert outcome(scene) == (1, blocked)


@pytest.mark.parametrize(("schedule", "blocked"), [("0 22 * * *", ["OutsideWindow"]), ("0 11 * * MON", [])])
def test_a_window_is_a_wait(scene, schedule, blocked):
    windows = [{"schedule": schedule, "duration": "2h"}]
    assert outcome(scene, config(rebalance={"windows": windows})) == (1, blocked)


@pytest.mark.parametrize("configuration", [config(mode="mutate"), config({"mode": "observe"})])
def test_a_lesser_mode_lists_the_moves_that_it_does_not_make(scene, configuration):
    assert outcome(scene, configuration) == (1, ["NotEnforced"])


@pytest.mark.parametrize("which", [("Deployment", "web"), ("Namespace", "shop"), ("Namespace", "podspread")])
def test_a_pause_stops_moves(scene, which):
    scene.add(objects.namespace("podspread"))
    scene.find(*which)["metadata"]["annotations"] = {"podspread.dev/paused": "true"}
    assert outcome(scene, home="podspread") == (0, ["Paused"])
    resumed = scene.plan(home="podspread")["web"]["ifResumed"]
    assert (len(resumed["moves"]), reasons(resumed), resumed["spread"][0]["planned"]) == (
        1,
        [],
        {"a": 1, "b": 1},
    )


def test_what_would_follow_a_pause_takes_no_room_from_the_moves_that_are_made(scene):
    scene.find("Deployment", "web")["metadata"]["annotations"] = {"podspread.dev/paused": "true"}
    scene.deployment("worker", {"a1": 2})
    scene.pod("filler", "b1", cpu="15500m")

    plan = scene.plan()

    assert (len(plan["worker"]["moves"]), plan["worker"]["ifResumed"]) == (1, None)
    assert (plan["web"]["ifResumed"]["moves"], reasons(plan["web"]["ifResumed"])) == ([], ["NoRoom"])


@pytest.mark.parametrize(
    ("metadata", "expected"),
    [({}, (1, [])), ({"generation": 1}, (1, [])), ({"generation": 2}, (0, ["DisruptionBudget"]))],
)
def test_a_budgets_status_counts_unless_it_is_older_than_its_spec(scene, metadata, expected):
    budget = scene.budget("web", "web", 1)
    budget["metadata"] |= metadata
    budget["status"]["observedGeneration"] = 1
    assert outcome(scene) == expected


def test_two_budgets_are_both_named(scene):
    scene.budget("ours", "web", 1)
    scene.budget("theirs", "web", 1)
    assert outcome(scene) == (0, ["DisruptionBudget"])
    assert "ours and theirs" in messages(scene.plan()["web"])


@pytest.mark.parametrize("kind", ["ReplicaSet", "Deployment"])
def test_an_owner_that_a_file_lacks_is_named(scene, kind):
    scene.objects = [each for each in scene.objects if each["kind"] != kind]
    [web] = scene.plan().values()
    assert (web["moves"], reasons(web)) == ([], ["CannotPredict"])
    assert kind in messages(web)


@pytest.mark.parametrize("spec", [{"schedulerName": "volcano"}, {"schedulingGates": [{"name": "kueue"}]}])
def test_a_replacement_that_someone_else_would_place_cannot_be_predicted(spec):
    scene = Scene("a1", "b1")
    scene.deployment("web", {"a1": 2}, **spec)
    assert outcome(scene) == (0, ["CannotPredict"])


def test_a_pod_that_was_labelled_by_hand_stays_as_its_replacement_would_not_be_steered():
    scene = Scene("a1", "b1")
    scene.deployment("web", {"a1": 2}, "other")
    for pod in scene.pods("web"):
        pod["metadata"]["labels"]["podspread.dev/policy"] = "default"
    assert outcome(scene) == (0, ["CannotPredict"])


def test_a_template_that_cannot_be_read_is_named(scene):
    [container] = scene.find("ReplicaSet", "web-h1")["spec"]["template"]["spec"]["containers"]
    container["resources"]["requests"]["cpu"] = "plenty"
    assert outcome(scene) == (0, ["CannotPredict"])
    assert "'plenty' is not a quantity" in messages(scene.plan()["web"])


def test_an_unreadable_extra_skew_is_not_taken_for_none(scene):
    scene.find("Deployment", "web")["metadata"]["annotations"] = {"podspread.dev/extra-skew": "lots"}
    assert outcome(scene) == (0, ["CannotPredict"])


@pytest.mark.parametrize(("limit", "share"), [(1, 1), (2, 1), (4, 3), (10, 8), (120, 96)])
def test_no_namespace_gets_a_whole_budget_of_more_than_one(limit, share):
    assert namespace_share(limit) == share
