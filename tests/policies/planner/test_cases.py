"""Which moves are planned, and where to."""

import pytest

from podspread import policies
from tests import builders
from tests.policies.mutation.pod_strategies import PREFERRED
from tests.policies.scenes import NOW, TIGHT, Scene, config, messages, planned, reasons
from tests.sandbox import objects
from tests.sandbox.objects import HOSTNAME, ZONE

SOFT = {"topologySpreadConstraints": [objects.spread("web", ZONE), objects.spread("web", HOSTNAME)]}
MISSING_C = {"a1": 3, "b1": 3, "c1": 0}


def placement(text: str) -> dict[str, int]:
    return {node: int(count) for node, count in (each.split("=") for each in text.split())}


def used(**cpus):
    return lambda scene: [scene.pod(f"load-{node}", node, cpu=cpu) for node, cpu in cpus.items()]


def tainted(scene):
    scene.find("Node", "c1")["spec"]["taints"] = [objects.taint("dedicated")]


def budget(allowed):
    return lambda scene: scene.budget("web", "web", allowed)["spec"].update(maxUnavailable=allowed)


def prefers_nodes(key, value, weight=50):
    preference = {"matchExpressions": [builders.expression(key, "In", value)]}
    return {"nodeAffinity": {PREFERRED: [{"weight": weight, "preference": preference}]}}


def prefers(kind, app, key=ZONE):
    return {kind: {PREFERRED: [{"weight": 100, "podAffinityTerm": builders.term(app, key)}]}}


TWELVE_CASES = [
    ("a1=3 a2=3 b1=3 b2=3 c1=0 c2=0", None, [4, 4, 4], 4, []),
    ("a1=2 a2=2 b1=2 b2=2 c1=1 c2=1", used(c1=12, c2=12), [4, 3, 3], 1, []),
    ("a1=6 b1=0 c1=0", None, [2, 2, 2], 4, []),
    ("a1=3 b1=3 c1=0", used(c1=16), [3, 3, 0], 0, ["NoRoom"]),
    ("a1=6 b1=6 c1=0", used(c1="15500m"), [6, 5, 1], 1, ["NoRoom"]),
    ("a1=3 b1=3 c1=0", tainted, [3, 3], 0, []),
    ("a1=3 b1=1 b2=1 b3=1 b4=0", None, [3, 3], 0, ["WouldWorsen"]),
    ("a1=4 a2=4 a3=2 a4=0 a5=0", None, [10], 4, []),
    ("a1=4 a2=0 b1=2 b2=0 c1=0 c2=0", None, [2, 2, 2], 4, []),
    ("a1=3 b1=3 c1=0", budget(1), [2, 2, 2], 2, []),
    ("a1=3 b1=3 c1=0", budget(0), [3, 3, 0], 0, ["DisruptionBudget"]),
    ("a1=2 a2=2 b1=2 b2=1 c1=2 c2=1", None, [4, 3, 3], 0, []),
]


@pytest.mark.parametrize("rules", [{}, SOFT], ids=["no rules", "soft rules"])
@pytest.mark.parametrize(("start", "change", "zones", "moves", "blocked"), TWELVE_CASES)
def test_the_twelve_rebalancing_cases(start, change, zones, moves, blocked, rules):
    scene = Scene(*placement(start))
    scene.deployment("web", placement(start), **rules)
    if change:
        change(scene)
    web = scene.plan()["web"]
    assert sorted(planned(web).values(), reverse=True) == zones
    assert (len(web["moves"]), reasons(web)) == (moves, blocked)


def test_the_library_gives_the_documented_json_and_leaves_the_snapshot_as_it_was():
    scene = Scene("a1", "b1", "c1")
    scene.deployment("web", {"a1": 6, "b1": 6})
    scene.pod("load", "c1", cpu="15500m")
    snapshot = scene.snapshot()
    first = policies.plan(snapshot, policies.load_config(), now=NOW).to_dict()

    [web] = first["workloads"]
    named = {"namespace": "shop", "kind": "Deployment", "name": "web", "policy": "default", "replicas": 12}
    assert web.items() >= named.items()
    zones = {"now": {"a": 6, "b": 6, "c": 0}, "planned": {"a": 5, "b": 6, "c": 1}}
    assert web["spread"][0].items() >= ({"topologyKey": ZONE, "allowedSkew": 2} | zones).items()
    assert web["spread"][1]["now"] == {"a1": 6, "b1": 6}
    assert web["moves"] == [
        {"pod": "web-h1-0", "from": "a1", "to": "c1", "method": "surge", "purpose": "spread"}
    ]
    assert messages(web) == "zone c needs 500m more cpu for another replica"
    assert policies.plan(snapshot, policies.load_config(), now=NOW).to_dict() == first


class TestRoom:
    @pytest.fixture
    def scene(self):
        scene = Scene("a1", "b1")
        scene.pod("load", "b1", cpu="15500m")
        scene.deployment("web", {"a1": 2})
        return scene

    def test_two_workloads_that_want_the_one_free_slot_get_one_move(self, scene):
        scene.deployment("api", {"a1": 2})
        plan = scene.plan()
        assert [(len(each["moves"]), reasons(each)) for each in plan.values()] == [(1, []), (0, ["NoRoom"])]

    def test_a_policy_with_a_match_gets_it_first(self, scene):
        scene.add(objects.namespace("kube-system"))
        scene.deployment("z-dns", {"a1": 2}, "kube-system", labels={"k8s-app": "kube-dns"})
        scene.add(objects.namespace("aaa", policy="default"))
        scene.deployment("first-by-name", {"a1": 2}, "aaa")
        plan = scene.plan(policies.load_config())
        assert [name for name, each in plan.items() if each["moves"]] == ["z-dns"]

    def test_a_move_that_is_only_reported_takes_no_room_from_one_that_will_be_made(self):
        scene = Scene("a1", "b1")
        scene.pod("load", "b1", cpu=15)
        scene.deployment("web", {"a1": 4})
        scene.deployment("api", {"a1": 4}, labels={"podspread.dev/policy": "watch"})
        both = {"default": {"spread": TIGHT}, "watch": {"spread": TIGHT, "mode": "observe"}}
        plan = scene.plan(config({"policies": both}))
        assert {name: len(each["moves"]) for name, each in plan.items()} == {"api": 0, "web": 2}

    def test_another_namespace_competes_even_when_it_is_not_shown(self, scene):
        scene.add(objects.namespace("aaa", policy="default"))
        scene.deployment("api", {"a1": 2}, "aaa")
        plan = scene.plan(namespace="shop")
        assert (list(plan), reasons(plan["web"])) == (["web"], ["NoRoom"])

    def test_a_pending_pod_is_served_first(self, scene):
        scene.pod("waiting", "", nodeSelector={ZONE: "b"})
        assert reasons(scene.plan()["web"]) == ["NoRoom"]

    def test_a_pending_pod_that_fits_nowhere_holds_no_room(self, scene):
        scene.pod("waiting", "", cpu=99)
        assert len(scene.plan()["web"]["moves"]) == 1

    def test_the_larger_of_the_templates_and_the_pods_requests_counts(self, scene):
        for pod in scene.pods("web"):
            pod["spec"]["containers"].append(builders.container("injected", cpu="100m"))
        assert "100m more cpu" in messages(scene.plan()["web"])

    @pytest.mark.parametrize(("pending_cpu", "moves"), [(None, [1, 1]), ("500m", [0, 1]), (1, [1, 1])])
    def test_room_that_one_move_frees_serves_a_pending_pod_or_else_the_next(self, pending_cpu, moves):
        scene = Scene("a1", "b1", "c1")
        scene.pod("load", "b1", cpu=15)
        scene.deployment("api", {"a1": 2}, affinity=builders.affinity(nodes=builders.in_zones("a", "b")))
        scene.deployment("web", {"b1": 2})
        if pending_cpu:
            scene.pod("waiting", "", cpu=pending_cpu, nodeSelector={ZONE: "b"})
        assert [len(each["moves"]) for each in scene.plan().values()] == moves


@pytest.mark.parametrize(
    "change",
    [
        {"annotations": {"podspread.dev/exclude": "true"}},
        {"taints": [objects.taint("DeletionCandidateOfClusterAutoscaler", effect="PreferNoSchedule")]},
        {"taints": [objects.taint("spot", effect="PreferNoSchedule")]},
    ],
)
def test_a_node_that_is_excluded_or_shunned_is_a_domain_but_no_target(change):
    scene = Scene("a1", "b1")
    scene.node("c1", **change)
    scene.deployment("web", MISSING_C)
    web = scene.plan()["web"]
    assert (planned(web), reasons(web)) == ({"a": 3, "b": 3, "c": 0}, ["NoRoom"])


class TestTheAuthor:
    def plan(self, *, placed=MISSING_C, others=(), configuration=None, **spec):
        scene = Scene("a1", "b1", "c1")
        scene.deployment("web", placed, **spec)
        for number, (app, node) in enumerate(others):
            scene.pod(f"other-{number}", node, labels={"app": app})
        return scene.plan(configuration)["web"]

    @pytest.mark.parametrize(
        ("affinity", "others"),
        [
            (prefers_nodes(ZONE, "a"), []),
            (prefers("podAffinity", "db"), [("db", "a1")]),
            (prefers("podAntiAffinity", "batch"), [("batch", "b1"), ("batch", "c1")]),
            (prefers("podAffinity", "web", HOSTNAME), []),
        ],
    )
    def test_is_not_pulled_away_from_a_preference(self, affinity, others):
        web = self.plan(placed={"a1": 4}, affinity=affinity, others=others)
        assert (web["moves"], reasons(web)) == ([], ["AuthorPrefers"])

    def test_pods_that_lose_nothing_by_it_still_move(self):
        web = self.plan(affinity=prefers_nodes(ZONE, "a"))
        assert (planned(web), reasons(web)) == ({"a": 3, "b": 2, "c": 1}, ["AuthorPrefers"])

    def test_who_wants_the_siblings_in_one_zone_is_not_judged_on_zones(self):
        web = self.plan(placed={"a1": 4}, affinity=builders.affinity(near=[builders.term("web")]))
        assert ([each["topologyKey"] for each in web["spread"]], web["moves"]) == ([HOSTNAME], [])

    def test_sets_max_skew_where_there_is_a_constraint(self):
        rules = [objects.spread("web", key, max_skew=3) for key in (ZONE, HOSTNAME)]
        web = self.plan(topologySpreadConstraints=rules)
        assert ([each["allowedSkew"] for each in web["spread"]], web["moves"]) == ([3, 3], [])

    def test_is_judged_on_a_key_that_the_policy_lacks(self):
        only_zones = config(spread={"zone": {"topologyKey": ZONE, "extraSkew": 9}})
        web = self.plan(affinity=prefers("podAntiAffinity", "web", HOSTNAME), configuration=only_zones)
        assert planned(web, HOSTNAME) == {"a1": 2, "b1": 2, "c1": 2}

    def test_a_rule_that_selects_more_than_the_siblings_only_filters_targets(self):
        rule = objects.spread("web", ZONE, max_skew=9)
        web = self.plan(topologySpreadConstraints=[rule], others=[("web", "c1")] * 3)
        assert (web["spread"][0]["allowedSkew"], web["moves"], reasons(web)) == (1, [], ["AuthorPrefers"])

    def test_node_selector_decides_the_domains(self):
        assert planned(self.plan(placed={"a1": 4}, nodeSelector={ZONE: "a"})) == {"a": 4}


def test_what_admission_added_is_not_taken_for_the_authors():
    scene = Scene("a1", "b1", "c1")
    scene.deployment("web", {"a1": 6})
    note = '{"version":1,"policy":"default","steered":{"move":"m","terms":[0]},"rules":[%s]}'
    rule = f'{{"topologyKey":"{ZONE}","method":"topologySpread","strength":"preferred"}}'
    for pod in scene.pods("web"):
        pod["metadata"]["annotations"]["podspread.dev/applied"] = note % rule
        pod["spec"]["affinity"] = prefers_nodes(HOSTNAME, "a1", 100)
        pod["spec"]["topologySpreadConstraints"] = [objects.spread("web", ZONE, max_skew=9)]
    web = scene.plan()["web"]
    assert (web["spread"][0]["allowedSkew"], planned(web)) == (1, {"a": 2, "b": 2, "c": 2})


def test_a_required_rule_that_admission_will_add_filters_the_targets():
    scene = Scene("a1", "a2", "a3", "a4", "b1")
    scene.deployment("web", {"a1": 1, "a2": 1, "a3": 1, "a4": 1, "b1": 1})
    strict = TIGHT | {"host": {"topologyKey": HOSTNAME, "method": "antiAffinity", "strength": "required"}}
    assert len(scene.plan()["web"]["moves"]) == 1
    assert reasons(scene.plan(config(spread=strict))["web"]) == ["NoRoom"]


@pytest.mark.parametrize(("annotation", "allowed", "moves"), [("2", 3, 0), ("1", 2, 1), ("50%", 4, 0)])
def test_a_workloads_own_extra_skew_holds_for_every_key(annotation, allowed, moves):
    scene = Scene("a1", "b1", "c1")
    scene.deployment("web", MISSING_C)["metadata"]["annotations"] = {"podspread.dev/extra-skew": annotation}
    web = scene.plan()["web"]
    assert ([each["allowedSkew"] for each in web["spread"]], len(web["moves"])) == ([allowed] * 2, moves)


def test_too_few_domains_are_reported_and_hold_no_move_up():
    scene = Scene("a1", "b1")
    scene.deployment("web", {"a1": 2})
    web = scene.plan(config(spread={"zone": {"topologyKey": ZONE, "minDomains": 3}}))["web"]
    assert (len(web["moves"]), reasons(web)) == (1, ["TooFewDomains"])


def test_without_zone_labels_replicas_are_spread_over_hosts():
    scene = Scene()
    for name in ("n1", "n2"):
        scene.node(name, zone=None)
    scene.deployment("web", {"n1": 4})
    assert [each["planned"] for each in scene.plan()["web"]["spread"]] == [{"n1": 2, "n2": 2}]


def test_a_node_without_the_key_is_no_way_out_of_a_crowded_zone():
    scene = Scene("a1", "b1")
    scene.node("x1", zone=None)
    scene.pod("load", "b1", cpu=16)
    scene.deployment("web", {"a1": 4})
    assert scene.plan(config(spread={"zone": {"topologyKey": ZONE}}))["web"]["moves"] == []


def test_sibling_labels_make_one_workload_of_several_owners():
    scene = Scene("a1", "b1", "c1")
    for pool in ("one", "two", "three"):
        scene.stateful_set(pool, {"a1": 1}, labels={"cluster": "kafka"})
    assert not any(each["moves"] for each in scene.plan().values())
    plan = scene.plan(config(siblingLabels=["cluster"]))
    assert sorted(len(each["moves"]) for each in plan.values()) == [0, 1, 1]
    assert [planned(each) for each in plan.values()] == [{"a": 1, "b": 1, "c": 1}] * 3


def test_a_stateful_set_is_never_moved_away_from_its_volumes():
    scene = Scene("a1", "a2", "b1")
    scene.stateful_set("db", {"a1": 2})
    for pod in scene.pods("db"):
        name = pod["metadata"]["name"]
        pod["spec"]["volumes"] = builders.mounts(name)
        scene.objects += builders.disk(name, "shop", nodes=builders.in_zones("a"))
    scene.add(builders.csi_node("a2", 8))
    db = scene.plan(config(rebalance={"protect": {"persistentVolume": False}}))["db"]
    assert (planned(db, HOSTNAME), reasons(db)) == ({"a1": 1, "a2": 1}, ["VolumePinned"])


def test_a_victim_holds_its_anti_affinity_unless_its_replacement_waits_for_it():
    def moves(kind):
        scene = Scene("a1", "a2", "b1")
        scene.find("Node", "a1")["metadata"]["labels"]["rack"] = "r1"
        scene.find("Node", "b1")["metadata"]["labels"]["rack"] = "r1"
        scene.find("Node", "a2")["metadata"]["labels"]["rack"] = "r2"
        apart = builders.affinity(apart=[builders.term("web", "rack")])
        getattr(scene, kind)("web", {"a1": 1, "a2": 1}, affinity=apart)
        return scene.plan()["web"]["moves"]

    assert moves("deployment") == []
    assert moves("stateful_set") == [
        {"pod": "web-0", "from": "a1", "to": "b1", "method": "evict", "purpose": "spread"}
    ]


@pytest.mark.parametrize(
    ("start", "moves"), [("a1=0 a2=4 b1=0 b2=10", 4), ("a1=0 a2=0 a3=16 a4=0 b1=0 b2=0 b3=0", 10)]
)
def test_of_moves_that_help_alike_the_one_that_leaves_the_fewest_is_taken(start, moves):
    scene = Scene(*placement(start))
    scene.deployment("web", placement(start))
    web = scene.plan(policies.load_config())["web"]
    assert (len(web["moves"]), reasons(web)) == (moves, [])


@pytest.mark.parametrize("kind", ["PersistentVolumeClaim", "PersistentVolume"])
def test_a_running_pods_volume_that_was_not_read_is_not_taken_for_gone(kind):
    scene = Scene("a1", "b1")
    scene.deployment("web", {"a1": 2}, volumes=builders.mounts("data"))
    scene.objects += [
        each for each in builders.disk("data", "shop", mode="ReadWriteMany") if each["kind"] != kind
    ]
    web = scene.plan(config(rebalance={"protect": {"persistentVolume": False}}))["web"]
    assert (reasons(web), messages(web).split()[0]) == (["CannotPredict"], kind)


def test_a_node_that_gives_only_its_capacity_has_that_much_room():
    scene = Scene("a1", "b1")
    del scene.find("Node", "b1")["status"]["allocatable"]
    scene.deployment("web", {"a1": 2})
    assert planned(scene.plan()["web"]) == {"a": 1, "b": 1}


@pytest.mark.parametrize(("canary", "stacked"), [("a1", True), ("b1", False)])
def test_a_deployment_is_stacked_only_if_all_its_revisions_share_the_domain(canary, stacked):
    scene = Scene("a1", "b1")
    scene.revision(scene.deployment("web", {"a1": 2}), "h2", {canary: 1})
    assert scene.plan()["web"]["stacked"] is stacked


def test_replicas_on_nodes_without_the_key_do_not_share_the_others_domain():
    scene = Scene("a1", "a2", "b1")
    scene.node("x1", zone=None)
    scene.deployment("web", {"a1": 1, "a2": 1, "x1": 1})
    assert not scene.plan()["web"]["stacked"]
