"""Which moves `plan` foretells as surges, requests for room and evacuations, and what it says of the rest."""

import json

import pytest

from podspread.policies import kinds, names
from podspread.policies.formats.redaction import redacted
from tests import builders as make
from tests.policies.scenes import TIGHT, Scene, config, messages, planned, ready, reasons, reference
from tests.sandbox import objects
from tests.sandbox.objects import HOSTNAME, ZONE

BY_HASH = {names.TEMPLATE_HASH: "h1"}
LENIENT = {"protect": {"persistentVolume": False, "critical": False}}


def pair(placed=None, *nodes, **template):
    scene = Scene(*(nodes or ("a1", "b1")))
    scene.deployment("web", placed or {"a1": 2}, **template)
    return scene


def plan(scene, method="surge", *, policy=None, **rebalance):
    return scene.plan(config(rebalance={"method": method} | LENIENT | rebalance, **(policy or {})))["web"]


def outcome(workload):
    return [(move["method"], move["to"]) for move in workload["moves"]], reasons(workload)


def strategy(**fields):
    return lambda scene: scene.find("Deployment", "web")["spec"].update(strategy=fields)


def service(selector, namespace="shop"):
    return lambda scene: scene.add(make.named("v1", "Service", "web", namespace, spec={"selector": selector}))


def network_policy(namespace, **spec):
    return lambda scene: scene.add(
        make.named("networking.k8s.io/v1", "NetworkPolicy", "web", namespace, spec=spec)
    )


def budget_by_hash(scene):
    scene.budget("web", "web", allowed=1)["spec"]["selector"]["matchLabels"] |= BY_HASH


def claim(mode):
    def change(scene):
        scene.objects += make.disk("data", "shop", mode=mode)
        [first, second] = scene.pods("web")
        second["metadata"]["annotations"] = {names.DO_NOT_EVICT: "true"}
        first["spec"]["volumes"] = make.mounts("data")

    return change


def argo_rollout(scene):
    scene.objects.remove(owner := scene.find("Deployment", "web"))
    rollout = owner | {"apiVersion": "argoproj.io/v1alpha1", "kind": "Rollout"}
    scene.find("ReplicaSet", "web-h1")["metadata"]["ownerReferences"] = reference(rollout)


def stateful_set(scene):
    scene.objects[:] = Scene("a1", "b1").objects
    scene.stateful_set("web", {"a1": 2})


PEER = {"podSelector": {"matchLabels": BY_HASH}}


@pytest.mark.parametrize(
    ("change", "why"),
    [
        (strategy(type="Recreate"), "allows no extra pod"),
        (strategy(rollingUpdate={"maxSurge": 0}), "allows no extra pod"),
        (strategy(rollingUpdate={"maxSurge": "0%"}), "allows no extra pod"),
        (service(BY_HASH), "Service web selects"),
        (budget_by_hash, "PodDisruptionBudget web selects"),
        (network_policy("shop", **PEER), "NetworkPolicy web selects"),
        (
            network_policy("db", ingress=[{"from": [PEER | {"namespaceSelector": {}}]}]),
            "NetworkPolicy web selects",
        ),
        (claim("ReadWriteOnce"), "the volume data"),
        (argo_rollout, "not a Deployment's"),
        (stateful_set, "not a Deployment's"),
    ],
)
def test_what_cannot_be_surged_is_evicted_first_or_left_alone(change, why):
    change(scene := pair())

    assert outcome(plan(scene)) == ([("evict", "b1")], [])
    assert (plan(scene, "surgeOnly")["moves"], why in messages(plan(scene, "surgeOnly"))) == ([], True)


@pytest.mark.parametrize(
    "change",
    [
        strategy(rollingUpdate={"maxSurge": 10}),
        strategy(rollingUpdate={"maxSurge": "100%"}),
        service({"app": "web"}),
        service({names.TEMPLATE_HASH: "h0"}),
        service(BY_HASH, "other"),
        network_policy("db", ingress=[{"from": [PEER]}], podSelector={}, egress=None),
        claim("ReadWriteMany"),
    ],
)
def test_what_only_looks_like_an_obstacle_is_surged(change):
    change(scene := pair())

    assert outcome(plan(scene, "surgeOnly")) == ([("surge", "b1")], [])


def test_a_file_that_lacks_the_strategy_is_planned_with_the_default_and_says_so():
    del (scene := pair()).find("Deployment", "web")["spec"]["strategy"]

    assert outcome(plan(scene)) == ([("surge", "b1")], [])
    assert scene.warnings == [
        "no strategy was read for Deployment shop/web, so the default is assumed, which allows a surge"
    ]


@pytest.mark.parametrize(
    ("change", "allowed", "expected", "advice"),
    [
        (None, None, ([("surge", "b1")], []), ""),
        (None, 1, ([("surge", "b1")], []), ""),
        (None, 0, ([], ["DisruptionBudget"]), "method: surge"),
        (strategy(type="Recreate"), 1, ([("evict", "b1")], []), ""),
        (strategy(type="Recreate"), 0, ([], ["DisruptionBudget"]), "allow one disruption"),
        (strategy(type="Recreate"), None, ([], ["CannotSurge"]), "add a PodDisruptionBudget"),
    ],
)
def test_auto_surges_and_evicts_first_only_where_a_budget_allows_it(change, allowed, expected, advice):
    scene = pair()
    if change:
        change(scene)
    if allowed is not None:
        scene.budget("web", "web", allowed=allowed)

    web = plan(scene, "auto")

    assert outcome(web) == expected
    assert all(advice in block["advice"] for block in web["blocked"])


def test_under_auto_a_closed_budget_forbids_asking_for_a_node_but_not_an_evacuation():
    scene = pair(None, "a1")
    scene.budget("web", "web", allowed=0)
    assert outcome(plan(scene, "auto", requestRoom=True)) == ([], ["DisruptionBudget"])

    scene.node("b1")
    scene.cordon("a1", since=1)
    assert outcome(plan(scene, "auto", evacuate=True))[0] == [("surge", "b1")] * 2


def test_a_dump_keeps_only_the_selectors_of_services_and_network_policies():
    spec = {"ingress": [{"from": [PEER, {"ipBlock": {"cidr": "10.9.0.0/16"}}], "ports": [{"port": 5432}]}]}
    whole = make.named("networking.k8s.io/v1", "NetworkPolicy", "web", "shop", spec=spec, status={"a": 1})

    kept = json.loads(redacted(kinds.NETWORK_POLICY, json.dumps(whole).encode()))

    assert (kept["spec"], "status" in kept) == ({"ingress": [{"from": [PEER, {}]}]}, False)


@pytest.mark.parametrize(
    ("healthy", "expected"), [(2, ([("surge", "b1")], [])), (1, ([], ["DisruptionBudget"]))]
)
def test_a_surge_starts_only_if_one_more_pod_would_open_the_budget(healthy, expected):
    scene = pair()
    scene.budget("web", "web", allowed=0)["status"] |= {"currentHealthy": healthy, "desiredHealthy": 2}

    assert outcome(plan(scene)) == expected
    assert ("method: surge" in plan(scene, "evict")["blocked"][0]["advice"]) == bool(expected[0])


def with_zone_b_full(theirs=0, **template):
    scene = pair(**template)
    scene.pod("filler", "b1", cpu="16", priority=theirs)
    return scene


@pytest.mark.parametrize(("surge", "advised"), [({}, True), ({"type": "Recreate"}, False)])
@pytest.mark.parametrize("method", ["evict", "surge"])
def test_the_advice_on_a_full_zone_names_request_room_if_that_could_help(method, surge, advised):
    strategy(**surge)(scene := with_zone_b_full())

    [block] = plan(scene, method)["blocked"]

    assert (block["reason"], "requestRoom" in block["advice"]) == ("NoRoom", advised)


ASKS = ([("surge", None)], [])


@pytest.mark.parametrize(
    ("theirs", "template", "expected"),
    [
        (0, {}, ASKS),
        (0, {"priority": 100}, ([], ["NoRoom", "WouldPreempt"])),
        (0, {"priority": 100, "preemptionPolicy": "Never"}, ASKS),
        (100, {"priority": 100}, ASKS),
        (-1, {"priority": 100}, ASKS),
    ],
)
def test_a_pod_that_would_preempt_an_ordinary_one_is_never_pinned(theirs, template, expected):
    assert outcome(plan(with_zone_b_full(theirs, **template), requestRoom=True)) == expected


def test_request_room_never_falls_back_to_evicting():
    strategy(type="Recreate")(scene := with_zone_b_full())

    assert outcome(plan(scene, requestRoom=True)) == ([], ["CannotSurge", "NoRoom"])


def test_no_node_is_asked_for_where_a_new_one_would_not_do():
    scene = with_zone_b_full(affinity=make.affinity(apart=[make.term("rival")]))
    scene.node("b2", taints=[objects.taint("other")])
    scene.pod("rival", "b2")
    web = plan(scene, requestRoom=True)

    # None in zone b, but one in zone a would part the pair.
    assert ([move["room"] for move in web["moves"]], reasons(web)) == (["a second node"], ["NoRoom"])
    assert web["spread"][0]["planned"] == {"a": 2, "b": 0}


@pytest.mark.parametrize(("placed", "moves"), [({"a1": 3}, 1), ({"a1": 4, "a2": 1}, 0)])
def test_a_node_is_bought_for_host_spread_only_if_every_replica_shares_one(placed, moves):
    scene = pair(placed, "a1", "a2")
    scene.pod("filler", "a2", cpu="16")

    assert [move["to"] for move in plan(scene, requestRoom=True)["moves"]] == [None] * moves


def test_no_second_node_is_asked_for_where_the_pin_would_make_the_pod_invalid():
    scene = pair(
        None, "a1", topologySpreadConstraints=[objects.spread("web", HOSTNAME, when="DoNotSchedule")]
    )

    assert plan(scene, requestRoom=True)["moves"] == []


@pytest.mark.parametrize(
    ("template", "expected"),
    [
        ({}, {"a": 2, "b": 2, "c": 2}),
        ({"affinity": make.affinity(nodes=make.in_zones("a", "b"))}, {"a": 3, "b": 3}),
    ],
)
def test_declared_domains_count_unless_the_author_rules_them_out(template, expected):
    spread = {"spread": TIGHT | {"zone": {"topologyKey": ZONE, "domains": ["c"]}}}

    assert planned(plan(pair({"a1": 3, "b1": 3}, **template), policy=spread, requestRoom=True)) == expected


def test_a_request_for_one_key_keeps_the_new_node_from_worsening_an_earlier_one():
    """A spot node in zone c would help the zones, but two pools are fewer domains, so they come first."""
    scene = Scene()
    for name, pool in {"a1": "spot", "b1": "fixed", "c1": "spot", "c2": "fixed"}.items():
        scene.node(name, labels={"pool": pool})
        scene.pod(f"filler-{name}", name, cpu="15" if name < "c" else "16")
    scene.deployment("web", {"b1": 2, "a1": 2})
    spread = {"spread": {"zone": {"topologyKey": ZONE}, "pool": {"topologyKey": "pool"}}}

    web = plan(scene, policy=spread, requestRoom=True)

    assert (outcome(web), planned(web, "pool")) == (ASKS, {"fixed": 2, "spot": 2})


def cordon(scene):
    scene.find("Node", "a1")["spec"]["unschedulable"] = True


def taint(key, effect="NoSchedule"):
    return lambda scene: scene.find("Node", "a1")["spec"]["taints"].append(objects.taint(key, effect=effect))


def and_then(*changes):
    return lambda scene: [change(scene) for change in changes]


def pause(scene):
    scene.find("Deployment", "web")["metadata"]["annotations"] = {names.PAUSED: "true"}


def protect(scene):
    scene.pods("web")[0]["metadata"]["annotations"] = {names.DO_NOT_EVICT: "true"}


def outage(scene):
    for name in ("d1", "d2"):
        scene.node(name)["status"]["conditions"] = ready(False, 60)


def unready(scene):
    scene.pods("web")[1]["status"]["conditions"] = ready(False)


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (cordon, ([("surge", "c1")], [])),
        (taint("ToBeDeletedByClusterAutoscaler"), ([("surge", "c1")], [])),
        (taint("karpenter.sh/disrupted"), ([("surge", "c1")], [])),
        (taint("DeletionCandidateOfClusterAutoscaler", "PreferNoSchedule"), ([], [])),
        (and_then(cordon, strategy(type="Recreate")), ([], ["CannotSurge"])),
        (and_then(cordon, pause), ([], ["Paused"])),
        (and_then(cordon, protect), ([], ["Protected"])),
        (and_then(cordon, outage), ([], ["ClusterDegraded"])),
        (and_then(cordon, unready), ([], ["NotSettled"])),
    ],
)
def test_an_evacuation_goes_where_the_spread_is_best_and_keeps_to_the_other_holds(change, expected):
    change(scene := pair({"a1": 1, "b1": 1}, "a1", "b1", "b2", "c1"))

    assert outcome(plan(scene, evacuate=True)) == expected
    assert plan(scene)["moves"] == []


def test_an_evacuation_gives_up_the_authors_preference_only_if_it_must():
    preferred = [{"weight": 1, "preference": {"matchExpressions": [make.expression(ZONE, "In", "a")]}}]
    affinity = {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": preferred}}
    cordon(scene := pair({"a1": 1}, "a1", "b1", affinity=affinity))
    assert outcome(plan(scene, evacuate=True)) == ([("surge", "b1")], [])

    scene.node("a2", cpu="1")

    assert outcome(plan(scene, evacuate=True)) == ([("surge", "a2")], [])


def test_under_a_pause_of_rebalancing_the_plan_has_the_evacuations_and_no_move_after_them():
    scene = Scene("a1", "a2", "b1")
    web = scene.deployment("web", {"a1": 5, "a2": 1})
    web["metadata"]["annotations"] = {"podspread.dev/paused": "rebalance"}
    scene.cordon("a2", since=60)

    workload = scene.plan(config(rebalance={"method": "surge", "evacuate": True}))["web"]

    assert (planned(workload), reasons(workload)) == ({"a": 5, "b": 1}, ["Paused"])
    assert (planned(workload["ifResumed"]), len(workload["ifResumed"]["moves"])) == ({"a": 3, "b": 3}, 3)
