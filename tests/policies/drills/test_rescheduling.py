"""Where the replacements of lost pods fit, why some do not, and when that is not sure."""

import pytest

from podspread import policies
from podspread.policies.drills import run_drill
from podspread.policies.workloads.scope import Scope
from tests import builders as make
from tests.policies.drills.drilling import failure, figures, outcome, three_zones
from tests.policies.scenes import Scene, config
from tests.sandbox import objects
from tests.sandbox.objects import HOSTNAME, ZONE

EACH_NODE = dict.fromkeys(("a1", "a2", "b1", "b2", "c1", "c2"), 1)
EACH_ZONE = dict.fromkeys(("a1", "b1", "c1"), 1)
HONOR = {"nodeTaintsPolicy": "Honor"}


def hard(key=ZONE, **fields):
    return {"topologySpreadConstraints": [objects.spread("web", key, when="DoNotSchedule") | fields]}


def apart(key, app="web"):
    return {"affinity": make.affinity(apart=[make.term(app, key)])}


def near(app, key=ZONE):
    return {"affinity": make.affinity(near=[make.term(app, key)])}


def tight(free="1"):
    """Losing c1 leaves only a1, with so much cpu free."""
    scene = Scene()
    scene.node("a1", cpu=free)
    scene.node("c1")
    return scene


@pytest.mark.parametrize(
    ("placed", "template", "unreachable", "removed"),
    [
        ({"a1": 2, "b1": 1, "c1": 1}, {}, "4 3 4", "4 3 4"),
        (EACH_NODE, hard(), "6 4 4 TopologySpread", "6 4 6"),
        (EACH_ZONE, hard(**HONOR), "3 2 3", "3 2 3"),
        (EACH_NODE, hard(minDomains=3, **HONOR), "6 4 4 TopologySpread", "6 4 4 TopologySpread"),
        (EACH_NODE, hard(maxSkew=3), "6 4 6", "6 4 6"),
        (EACH_NODE, hard(HOSTNAME), "6 4 4 TopologySpread", "6 4 6"),
        (EACH_NODE, apart(HOSTNAME), "6 4 4 PodAffinity", "6 4 4 PodAffinity"),
        (EACH_ZONE, apart(HOSTNAME), "3 2 3", "3 2 3"),
        (EACH_ZONE, apart(ZONE), "3 2 2 PodAffinity", "3 2 2 PodAffinity"),
        ({"c1": 2}, {"nodeSelector": {ZONE: "c"}}, "2 0 0 NoMatchingNode", "2 0 0 NoMatchingNode"),
        # Terminating siblings keep the replacements in the lost zone.
        ({"c1": 2}, near("web"), "2 0 0 PodAffinity", "2 0 ~2"),
        # While one of zone c's two pods still counts, a replacement fits elsewhere.
        ({"a1": 1, "b1": 1, "c1": 1, "c2": 1}, hard(), "4 2 ~2 TopologySpread", "4 2 4"),
        ({"c1": 2}, {"schedulerName": "volcano"}, "2 0 ~0 CannotPredict", "2 0 ~0 CannotPredict"),
    ],
)
def test_a_workloads_own_rules_decide_how_many_replicas_recover(placed, template, unreachable, removed):
    scene = three_zones()
    scene.deployment("web", placed, **template)
    assert figures(outcome(scene)) == unreachable
    assert figures(outcome(scene, nodes_removed=True)) == removed


@pytest.mark.parametrize(
    ("template", "message", "advice"),
    [
        (hard(), "still counts the lost c as the emptiest domain", "nodeTaintsPolicy: Honor"),
        (hard(minDomains=3, **HONOR), "has minDomains 3, with 2 left", "Lower minDomains"),
        (apart(HOSTNAME), "which the pod's anti-affinity forbids", "Make the rule preferred"),
    ],
)
def test_a_stuck_replica_is_told_which_rule_holds_it(template, message, advice):
    scene = three_zones()
    scene.deployment("web", EACH_NODE, **template)
    [stuck] = outcome(scene)["stuck"]
    assert stuck["replicas"] == 2
    assert message in stuck["message"]
    assert advice in stuck["advice"]


def test_a_terminating_pod_on_an_unreachable_node_keeps_its_replacement_out_of_the_zone():
    scene = three_zones()
    scene.deployment("web", EACH_ZONE, **apart(ZONE))
    assert figures(outcome(scene, "node=c1")) == "3 2 2 PodAffinity"
    assert figures(outcome(scene, "node=c1", nodes_removed=True)) == "3 2 3"


def test_replacements_get_the_rules_that_admission_would_add():
    scene = three_zones()
    scene.deployment("web", EACH_NODE)
    strict = config(
        spread={"host": {"topologyKey": HOSTNAME, "strength": "required", "method": "antiAffinity"}}
    )
    assert figures(outcome(scene)) == "6 4 6"
    assert figures(outcome(scene, config=strict)) == "6 4 4 PodAffinity"


def test_another_webhook_is_taken_to_add_its_selector_and_toleration_again():
    scene = three_zones(labels={"team": "x"}, taints=[objects.taint("team")])
    scene.deployment("web", EACH_ZONE)
    for pod in scene.pods("web"):
        pod["spec"] |= {"nodeSelector": {"team": "x"}, "tolerations": [objects.taint("team")]}
    assert figures(outcome(scene)) == "3 2 3"


@pytest.mark.parametrize("close", [lambda scene: scene.cordon("a1", since=0), None])
def test_no_replacement_goes_to_a_cordoned_or_tainted_node(close):
    scene = Scene("c1")
    scene.node("a1", taints=[] if close else [objects.taint("dedicated")])
    if close:
        close(scene)
    scene.deployment("web", {"c1": 1})
    assert figures(outcome(scene)) == "1 0 0 NoMatchingNode"


@pytest.mark.parametrize(
    ("node", "requests", "recovered", "message", "lacking"),
    [
        ({"cpu": "2500m"}, {"cpu": "1"}, 2, "500m more cpu", {"cpu": "1"}),
        ({"cpu": "500m"}, {"cpu": "1"}, 0, "2500m more cpu", {"cpu": "3"}),
        (
            {"memory": "3Gi"},
            {"cpu": "1", "memory": "2Gi"},
            1,
            "3Gi more memory",
            {"cpu": "2", "memory": "4Gi"},
        ),
        ({"pods": 2}, {}, 2, "1 more pods", {}),
    ],
)
def test_pods_without_room_say_what_is_lacking(node, requests, recovered, message, lacking):
    scene = Scene("c1")
    scene.node("a1", **node)
    scene.deployment("web", {"c1": 3}, containers=[make.container(**requests)])
    assert figures(web := outcome(scene)) == f"3 0 {recovered} NoRoom"
    assert web["stuck"][0]["message"] == f"the other nodes need {message}"
    assert failure(scene)["lacking"] == lacking


def test_a_host_port_that_is_taken_everywhere_is_a_lack_of_room():
    scene = three_zones()
    scene.deployment("web", EACH_NODE, containers=[make.container(ports=[make.host_port(80)])])
    assert figures(web := outcome(scene)) == "6 4 4 NoRoom"
    assert "host port 80/TCP" in web["stuck"][0]["message"]


def test_two_workloads_that_want_the_last_slot_are_both_contended_and_the_older_gets_it():
    scene = tight()
    for name, created in (("web", "2026-02-01T00:00:00Z"), ("zoo", "2026-01-01T00:00:00Z")):
        scene.deployment(name, {"c1": 1}, cpu=1)
        scene.pods(name)[0]["metadata"]["creationTimestamp"] = created
    assert [figures(outcome(scene, name=it)) for it in ("web", "zoo")] == ["1 0 ~0 NoRoom", "1 0 ~1"]
    assert failure(scene)["lacking"] == {"cpu": "1"}


def test_workloads_that_fit_side_by_side_are_not_contended():
    scene = tight("2")
    for name in ("api", "web"):
        scene.deployment(name, {"c1": 1}, cpu=1)
    assert list(map(figures, failure(scene)["workloads"])) == ["1 0 1", "1 0 1"]


def test_a_small_pod_that_could_take_the_one_node_of_a_large_pod_makes_it_contended():
    scene = tight("4")
    scene.node("b1", cpu=2)
    scene.deployment("web", {"c1": 1}, cpu=4)
    scene.deployment("small", {"c1": 1}, cpu=1)
    assert (outcome(scene)["contended"], figures(outcome(scene, name="small"))) == (True, "1 0 1")


def test_a_pod_follows_a_partner_that_is_rescheduled_too():
    scene = three_zones()
    scene.deployment("web", {"c1": 1}, **near("zoo", HOSTNAME))
    scene.deployment("zoo", {"c1": 1})
    assert figures(outcome(scene)) == "1 0 ~1"


def test_a_replacement_that_preempts_recovers_and_names_workloads_outside_the_lost_zone():
    scene = tight()
    scene.deployment("web", {"c1": 1}, cpu=1, priority=100)
    scene.deployment("batch", {"a1": 1}, cpu=1)
    lost = failure(scene)
    assert list(map(figures, lost["workloads"])) == ["1 0 ~1"]
    assert lost["lacking"] == {}
    assert lost["preemption"] == {
        "by": [{"namespace": "shop", "kind": "Deployment", "name": "web"}],
        "mayHurt": [{"namespace": "shop", "kind": "Deployment", "name": "batch"}],
        "mayHurtCount": 1,
    }


@pytest.mark.parametrize(
    "template",
    [{"cpu": 1, "priority": 100, "preemptionPolicy": "Never"}, {"cpu": 2, "priority": 100}, {"cpu": 1}],
    ids=["it never preempts", "the node is too small", "the priorities are equal"],
)
def test_there_is_no_preemption_where(template):
    scene = tight()
    scene.deployment("web", {"c1": 1}, **template)
    scene.deployment("batch", {"a1": 1}, cpu=1)
    assert (figures(outcome(scene)), failure(scene)["preemption"]) == ("1 0 0 NoRoom", None)


def test_the_higher_priority_is_sure_of_the_last_slot():
    scene = tight()
    scene.deployment("api", {"c1": 1}, cpu=1)
    scene.deployment("web", {"c1": 1}, cpu=1, priority=100)
    assert [figures(outcome(scene, name=it)) for it in ("web", "api")] == ["1 0 1", "1 0 ~0 NoRoom"]


def test_a_pending_pod_that_fits_now_takes_its_room_before_the_loss():
    scene = tight("16")
    scene.deployment("web", {"c1": 1}, cpu=10)
    scene.deployment("late", {"": 1}, cpu=10)
    assert [(it["name"], figures(it)) for it in failure(scene)["workloads"]] == [("web", "1 0 0 NoRoom")]


@pytest.mark.parametrize(("cpu", "expected"), [(1, "3 1 3"), (10, "3 1 1 NoRoom")])
def test_a_workloads_own_pending_pod_is_one_of_its_replicas(cpu, expected):
    scene = tight("16")
    scene.deployment("web", {"a1": 1, "c1": 1, "": 1}, cpu=cpu)
    assert figures(outcome(scene)).startswith(expected)


def test_a_file_without_the_volumes_is_not_taken_for_volumes_that_are_lost():
    scene = three_zones()
    scene.deployment("web", {"c1": 1}, volumes=make.mounts("data"))
    snapshot = scene.snapshot()
    snapshot.know_only([])
    [lost] = policies.drill(snapshot, config(), lose=["zone=c"]).to_dict()["failures"]
    assert list(map(figures, lost["workloads"])) == ["1 0 ~0 CannotPredict"]


def test_a_filter_plugin_decides_too():
    class OnlyZoneC(policies.Filter):
        def narrow(self, pod, nodes):
            return nodes.labelled(ZONE, ["c"])

    scene = three_zones()
    scene.deployment("web", EACH_ZONE)
    assert figures(outcome(scene, filters=[OnlyZoneC])) == "3 2 2 NoMatchingNode"


@pytest.mark.parametrize("method", ["narrow", "placed"])
def test_a_plugin_that_raises_spoils_only_the_figure_of_that_workload(method):
    class Faulty(policies.Filter):
        def narrow(self, pod, nodes):
            self._fail_in("narrow", pod)
            return nodes

        def placed(self, pod):
            self._fail_in("placed", pod)

        def _fail_in(self, called, pod):
            if called == method and pod.name.startswith("replacement-of-web"):
                raise KeyError("oops")

    scene = three_zones()
    for name in ("api", "web"):
        scene.deployment(name, EACH_ZONE)
    api, web = failure(scene, filters=[Faulty])["workloads"]
    assert sorted([figures(api), figures(web)]) == ["3 2 3", "3 2 ~2 CannotPredict"]
    assert "KeyError: 'oops'" in str(api) + str(web)


def test_progress_is_reported_within_a_long_loss_too():
    scene, reported = Scene(), []
    for name in ("a1", "c1", "c2", "c3", "c4"):
        scene.node(name, cpu=4)
    for node in ("c1", "c2", "c3", "c4"):
        scene.deployment(f"on-{node}", {node: 2}, cpu=1)
    scope = Scope(snapshot=scene.snapshot(), config=config())
    run_drill(scope, lose=["zone=c"], progress=lambda done, total: reported.append(done / total))
    assert reported == sorted(reported)
    assert set(reported) == {0, 0.25, 0.5, 0.75}


@pytest.mark.parametrize(
    ("large", "on_each_node", "small", "contended"),
    [(500, 4, 100, set()), (700, 3, 50, set()), (1500, 1, 100, set()), (1500, 1, 200, {"large"})],
)
def test_small_workloads_beside_a_large_one_are_contended_only_if_some_order_leaves_one_out(
    large, on_each_node, small, contended
):
    def requesting(cpu):
        resources = {"requests": {"cpu": f"{cpu}m", "memory": f"{4 * cpu}Mi"}}
        return {"containers": [{"name": "main", "resources": resources}]}

    scene = three_zones(cpu="4", memory="16Gi")
    scene.deployment("large", dict.fromkeys(EACH_NODE, on_each_node), **requesting(large))
    for number in range(7):
        scene.deployment(
            f"small-{number}", {f"{zone}{1 + number % 2}": 1 for zone in "abc"}, **requesting(small)
        )
    workloads = failure(scene)["workloads"]
    assert all(each["recovered"] == each["replicas"] for each in workloads)
    assert {each["name"] for each in workloads if each["contended"]} == contended


def racks_only_in_zone_a(**term):
    """Admission makes the policy's spread required only once zone c is lost."""
    scene = Scene("c1", "c2")
    scene.node("a1", labels={"rack": "1"})
    scene.deployment("web", {"c1": 1}, affinity=make.affinity(apart=[make.term("db", HOSTNAME, **term)]))
    scene.deployment("db", {"c2": 1})
    return scene, config(spread={"rack": {"topologyKey": "rack", "strength": "required"}})


@pytest.mark.parametrize("nodes_removed", [False, True])
def test_a_pod_that_admission_treats_otherwise_after_the_loss_keeps_its_rivals(nodes_removed):
    scene, by_rack = racks_only_in_zone_a()
    lost = failure(scene, config=by_rack, nodes_removed=nodes_removed)
    assert list(map(figures, lost["workloads"])) == ["1 0 ~0 PodAffinity", "1 0 ~1"]


def test_a_pod_that_admission_treats_otherwise_after_the_loss_stays_unpredictable():
    scene, by_rack = racks_only_in_zone_a(namespaceSelector={"matchLabels": {"team": "x"}})
    scene.objects[:] = [each for each in scene.objects if each["kind"] != "Namespace"]
    snapshot = scene.snapshot()
    snapshot.know_only([])
    scope = Scope(snapshot=snapshot, config=by_rack, trial_policy="default")
    [lost] = run_drill(scope, lose=["zone=c"]).to_dict()["failures"]
    assert figures(lost["workloads"][0]) == "1 0 ~0 CannotPredict"


@pytest.mark.parametrize(("namespace", "contended"), [("shop", True), ("other", False)])
def test_a_pending_pod_is_a_rival_only_in_a_namespace_that_the_term_covers(namespace, contended):
    scene = three_zones()
    scene.add(objects.namespace("other"))
    scene.deployment("web", {"c1": 1}, **apart(ZONE, "db"))
    scene.deployment("db", {"c2": 1, "": 1}, namespace)
    scene.pods("db")[1]["spec"]["nodeSelector"] = {"pool": "none"}

    assert outcome(scene)["contended"] is contended


def test_nodes_that_claim_boundless_room_do_not_overflow_the_count():
    scene = three_zones(memory="7Ei")
    scene.deployment("web", {"c1": 3}, containers=[make.container(memory="1Gi")])
    scene.deployment("api", {"c2": 3}, containers=[make.container(memory="1Gi")])
    assert figures(outcome(scene)) == "3 0 3"
