"""Which pods are moved and which are left. Most blocks are then lifted, to show that nothing else held."""

import pytest

from tests import builders
from tests.e2e.moves.scenes import POOL, key_of, owned
from tests.sandbox import objects
from tests.sandbox.objects import HOSTNAME, ZONE
from tests.sandbox.waiting import wait_for
from tests.webhook.cli.running import reasons

PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
STACKED, APART = {"a1": 2, "b1": 0}, {"a": 1, "b": 1}
EMPTY_DIR = [{"name": "data", "emptyDir": {}}]
HOST_PATH = [{"name": "hosts", "hostPath": {"path": "/etc/hosts"}}]
CRITICAL = "system-cluster-critical"


def prefers(kind, term):
    field = "preference" if kind == "nodeAffinity" else "podAffinityTerm"
    return {kind: {PREFERRED: [{"weight": 100, field: term}]}}


@pytest.mark.parametrize(
    "options",
    [{"priorityClassName": CRITICAL}, {"volumes": EMPTY_DIR}, {"volumes": HOST_PATH}],
    ids=["critical", "emptyDir", "hostPath"],
)
def test_dns_is_repaired_without_a_label_whatever_would_protect_other_pods(scene, options):
    dns = scene.place(scene.dns(**options), STACKED)
    availability = scene.cluster.record_availability(dns)

    scene.open_pool()

    scene.ends(dns, APART, evictions=1)
    assert availability.minimum == 1


def test_dns_with_more_replicas_than_nodes_is_left_alone(scene):
    dns = scene.place(scene.dns(), {"a1": 2, "b1": 1})
    scene.open_pool()
    scene.ends(dns, {"a": 2, "b": 1}, evictions=0)


@pytest.mark.parametrize(
    ("options", "why"),
    [
        ({"priorityClassName": CRITICAL}, "protect.critical"),
        ({"volumes": HOST_PATH}, "protect.hostPath"),
        *(
            ({"annotations": {key: value}}, key)
            for key, value in {
                "podspread.dev/do-not-evict": "true",
                "cluster-autoscaler.kubernetes.io/safe-to-evict": "false",
                "karpenter.sh/do-not-disrupt": "true",
                "descheduler.alpha.kubernetes.io/prefer-no-eviction": "",
            }.items()
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_protected_pod_stays_and_an_event_names_the_protection(scene, options, why):
    web = scene.place(scene.deployment(**options), STACKED)
    scene.start()

    assert why in scene.told("Protected")
    scene.ends(web, {"a": 2}, "Protected", evictions=0)


def test_the_sibling_of_a_protected_pod_is_moved_in_its_place(scene):
    web = scene.place(scene.deployment(), {"a1": 3, "b1": 0})
    *kept, free = scene.cluster.pods(web)
    for pod in kept:
        scene.cluster.annotate(pod, {"podspread.dev/do-not-evict": "true"})

    scene.start()

    scene.ends(web, {"a": 2, "b": 1}, evictions=1)
    assert scene.evictions() == [free["metadata"]["name"]]


def test_an_empty_dir_protects_a_stateful_sets_pod_but_not_a_web_pod(scene):
    prometheus = scene.place(scene.stateful_set("prometheus", volumes=EMPTY_DIR), STACKED)
    istio = [
        {"name": "istio-envoy", "emptyDir": {"medium": "Memory"}},
        {"name": "istio-data", "emptyDir": {}},
    ]
    web = scene.place(scene.deployment(volumes=istio), STACKED)

    scene.start()

    scene.ends(web, APART, evictions=1)
    scene.ends(prometheus, {"a": 2}, "Protected", evictions=0)


def test_pods_of_a_job_bare_pods_mirror_pods_and_daemon_pods_are_never_evicted(scene):
    cluster, labels = scene.cluster, {"cluster": "one"}
    scene.add_nodes("a1", "a2", "b1")
    job = {
        "parallelism": 2,
        "template": objects.template("batch", nodeName=scene.node("a1"), restartPolicy="Never"),
    }
    cluster.create(builders.named("batch/v1", "Job", "batch", scene.name, spec=job))
    in_zone_a = {POOL: scene.name, ZONE: "a"}
    daemons = [
        cluster.create(objects.daemon_set("agent", scene.name, nodeSelector=in_zone_a)),
        cluster.create(scene.dns(objects.daemon_set)),
    ]
    node = scene.api.get("Node", scene.node("a1"))["metadata"]
    for number in range(2):
        scene.run(f"bare-{number}", "a1", labels=labels)
        mirror = {"kubernetes.io/config.mirror": "hash"}
        static = objects.pod(f"static-{number}", scene.name, nodeName=node["name"], annotations=mirror)
        cluster.create(owned(static, "v1", "Node", node["name"], node["uid"]))
        custom = objects.pod(f"datadog-{number}", scene.name, nodeName=node["name"])
        cluster.create(owned(custom, "datadoghq.com/v1alpha1", "ExtendedDaemonSetReplicaSet", "datadog"))
    web = scene.place(scene.deployment(), STACKED)

    scene.start("by-cluster")

    wait_for(lambda: "belongs to a Job" in str(scene.stage.release.records(namespace=scene.name)))
    wait_for(lambda: [len(cluster.by_node(each)) for each in daemons] == [2, 3])
    scene.rests(web)
    assert scene.evictions() == scene.evictions(web) != []
    assert scene.evictions(daemons[1]) == []
    assert {name for _, name in scene.stage.plan("-n", scene.name)} == {"web", "batch"}

    cluster.create(scene.deployment("pinned", replicas=2, nodeName=scene.node("a1")))
    scene.told("Protected")  # An Event about the Job would have been due before this one.
    assert [it for it in scene.events() if "batch" in it["message"]] == []


def test_a_template_that_names_its_node_is_never_evicted(scene):
    scene.add_nodes("a1", "b1")
    web = scene.cluster.create(scene.deployment(replicas=2, nodeName=scene.node("a1")))
    scene.start()

    assert "sets nodeName" in scene.told("Protected")
    scene.ends(web, {"a": 2}, "Protected", evictions=0)


def test_a_pod_of_an_unknown_scheduler_is_not_evicted_on_a_guess(scene):
    web = scene.place(scene.deployment(schedulerName="volcano"), STACKED)
    scene.start()
    scene.ends(web, {"a": 2}, "CannotPredict", evictions=0)


def test_a_pod_is_not_pulled_from_the_zone_that_its_author_prefers(scene):
    affinity = prefers("nodeAffinity", {"matchExpressions": [builders.expression(ZONE, "In", "a")]})
    web = scene.place(scene.deployment(affinity=affinity), {"a1": 4, "a2": 0, "b1": 0})

    scene.start()

    wait_for(lambda: scene.by_node(web) == {"a1": 2, "a2": 2})
    scene.ends(web, {"a": 4}, "AuthorPrefers", evictions=2)


def test_a_pod_is_not_pulled_from_a_pod_that_it_prefers_until_there_is_one_elsewhere(scene):
    web = scene.place(scene.deployment(affinity=prefers("podAffinity", builders.term("cache"))), STACKED)
    scene.run("cache-1", "a1", app="cache")
    scene.start()
    scene.ends(web, {"a": 2}, "AuthorPrefers", evictions=0)

    scene.run("cache-2", "b1", app="cache")

    scene.ends(web, APART, evictions=1)


def test_preferred_anti_affinity_that_was_outvoted_is_repaired(scene):
    affinity = prefers("podAntiAffinity", builders.term("web", HOSTNAME))
    web = scene.place(scene.deployment(affinity=affinity), {"a1": 3, "a2": 0, "a3": 0})

    scene.start()

    wait_for(lambda: scene.by_node(web) == {"a1": 1, "a2": 1, "a3": 1})
    scene.ends(web, {"a": 3}, evictions=2)


def test_without_zone_labels_a_workload_is_repaired_over_hosts(scene):
    scene.add_nodes("a1", "b1", zone=None)
    web = scene.place(scene.deployment(), STACKED)
    scene.start()
    scene.ends(web, APART, evictions=1)


def test_on_karpenters_nodes_the_reconciler_keeps_the_host_rule_that_admission_loosens(scene):
    scene.add_nodes("a1", "a2", labels={"karpenter.sh/nodepool": "general"})
    web = scene.place(scene.deployment(), {"a1": 2})

    scene.start()

    wait_for(lambda: scene.by_node(web) == {"a1": 1, "a2": 1})
    scene.ends(web, {"a": 2}, evictions=1)
    rules = [it for pod in scene.cluster.pods(web) for it in pod["spec"].get("topologySpreadConstraints", ())]
    assert [it["maxSkew"] for it in rules if it["topologyKey"] == HOSTNAME] == [7]


def test_siblings_that_must_stay_together_in_a_zone_are_spread_only_within_it(scene):
    affinity = builders.affinity(near=[builders.term("web")])
    web = scene.place(scene.deployment(affinity=affinity), {"a1": 2, "a2": 0, "b1": 0})

    scene.start()

    wait_for(lambda: scene.by_node(web) == {"a1": 1, "a2": 1})
    scene.ends(web, {"a": 2}, evictions=1)


def test_labels_that_only_some_siblings_carry_do_not_split_a_workload(scene):
    web = scene.place(scene.deployment(labels={"role": "replica"}), STACKED)
    labels = {"role": "primary", "security.istio.io/tlsMode": "istio"}
    scene.cluster.patch(scene.cluster.pods(web)[0], {"metadata": {"labels": labels}})
    scene.start()
    scene.ends(web, APART, evictions=1)


def test_two_budgets_are_both_named_and_no_eviction_is_tried_until_one_goes(scene):
    web = scene.place(scene.deployment(), STACKED)
    budgets = [objects.budget(name, scene.name, app="web", maxUnavailable=1) for name in ("ours", "theirs")]
    for budget in budgets:
        scene.cluster.create(budget)
    scene.start()

    assert "ours and theirs" in scene.told("DisruptionBudget")
    scene.ends(web, {"a": 2}, "DisruptionBudget", evictions=0)

    scene.delete(budgets[1])

    scene.ends(web, APART, evictions=1)


def test_two_workloads_that_want_the_one_free_slot_get_one_move_and_the_next_slot_is_used_too(scene):
    both = [scene.place(scene.deployment(name), STACKED) for name in ("api", "web")]
    filler = scene.fill("b1", 15.5)
    scene.open_pool()
    plan = scene.stage.plan("-n", scene.name, "--policy", "default", "--at", "2100-01-01T00:00Z")
    foretold = sorted((len(plan[key_of(each)]["moves"]), reasons(plan[key_of(each)])) for each in both)
    assert foretold == [(0, {"NoRoom"}), (1, set())]

    scene.start()

    [moved] = wait_for(lambda: [each for each in both if scene.by_zone(each) == APART])
    [left] = [each for each in both if each is not moved]
    scene.ends(left, {"a": 2}, "NoRoom", evictions=0)
    scene.delete(filler)
    scene.ends(left, APART, evictions=1)


def test_a_pending_pod_gets_the_free_slot_before_a_move_does(scene):
    web = scene.place(scene.deployment(), STACKED)
    scene.fill("b1", 15.5)
    waiting = objects.pod(
        "waiting", scene.name, nodeSelector={HOSTNAME: scene.node("b1")}, schedulerName="slow"
    )
    scene.cluster.create(waiting)
    scene.start()
    scene.ends(web, {"a": 2}, "NoRoom", evictions=0)

    scene.delete(waiting)

    scene.ends(web, APART, evictions=1)
