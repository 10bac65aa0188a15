"""The reconciler keeps the floor, and moves replicas back to spot, while the cluster changes around it."""

import json

import pytest

from podspread.policies import Snapshot, names
from podspread.policies.moves import history
from podspread.policies.moves.past_moves import DAY
from podspread.policies.moves.record import Phase
from tests.policies.scenes import TIGHT
from tests.policies.spot_scenes import CAPACITY, SPOT, is_spot, mixed, spot_config
from tests.sandbox import objects
from tests.webhook.reconciler.fake_cluster import HOME, is_live
from tests.webhook.reconciler.surging import in_phase, is_detach, leaving
from tests.webhook.reconciler.world import HOUR, MINUTE, World, crash, is_eviction

ZONES_ONLY = {"zone": TIGHT["zone"]}


def world_with(nodes, placed, floor=1, *, full=(), **settings):
    scene = mixed(*nodes, full=full)
    scene.deployment("web", placed)
    return World(scene, spot_config(floor, **settings))


def on_demand(world):
    return sum(count for node, count in world.cluster.by_node().items() if node and not is_spot(node))


def pinned(world):
    """The nodes of the pods that require not to be on spot."""
    required = (
        (pod, pod["spec"].get("affinity", {}).get("nodeAffinity", {}))
        for pod in world.cluster.pods()
        if is_live(pod)
    )
    return [
        pod["spec"].get("nodeName")
        for pod, it in required
        if f'"{CAPACITY}", "operator": "NotIn"' in json.dumps(it)
    ]


def whys(world):
    stored = world.cluster.get("ConfigMap", "podspread-history", HOME)
    return [move.why for move in history.loads(stored["data"]["history.json"])]


def add_node(world, name, *, labels=None):
    node = objects.node(name, labels=SPOT if is_spot(name) else labels)
    world.cluster.create(node)
    world.cluster.set_ready(world.cluster.get("Node", name), True)


def remove_node(world, name):
    cluster = world.cluster
    cluster.remove(cluster.get("Node", name))
    for pod in cluster.all("Pod"):
        if pod["spec"].get("nodeName") == name:
            cluster.remove(pod)


def fill(world, node):
    world.cluster.create(objects.pod(f"filler-{node}", "elsewhere", cpu="16", nodeName=node))


def empty(world, node):
    world.cluster.remove(world.cluster.get("Pod", f"filler-{node}", "elsewhere"))


def consolidate(world, source, target):
    """As an autoscaler that heeds only required rules: the node's unpinned pods come back on the target."""
    for pod in world.cluster.pods():
        if pod["spec"].get("nodeName") == source and is_live(pod) and source not in pinned(world):
            world.cluster.patch(pod, {"spec": {"nodeName": target}})


def test_a_lone_replica_is_surged_off_spot_and_pinned_there():
    world = world_with(["as1", "bo1"], {"as1": 1})
    world.run(10 * MINUTE)

    assert (world.cluster.by_node(), pinned(world)) == ({"bo1": 1}, ["bo1"])
    assert world.cluster.fewest_ready["shop", "web"] == 1
    assert whys(world) == ["on demand 0 to 1 of 1, zones 1/0 to 0/1"]
    assert "(on demand 0 to 1 of 1, " in world.cluster.events("Moving")[0]["message"]
    assert (world.reasons(), world.metric("workload_repairable")) == (set(), 0)


def test_a_replacement_that_follows_an_eviction_is_not_pinned():
    world = world_with(["as1", "bs1", "bo1"], {"as1": 1, "bs1": 1}, method="evict")
    world.run(10 * MINUTE)

    assert (on_demand(world), pinned(world), world.results()) == (1, [], {"succeeded": 1})


def test_the_pin_is_handed_on_when_the_pod_is_evacuated():
    world = world_with(["as1", "bo1", "co1"], {"as1": 1}, evacuate=True)
    world.run(10 * MINUTE)
    [first] = pinned(world)
    world.cluster.cordon(first)
    world.run(10 * MINUTE)

    assert pinned(world) == list({"bo1", "co1"} - {first})


def test_a_pinned_replacement_whose_room_has_been_taken_is_removed_at_once():
    world = world_with(["as1", "bo1"], {"as1": 1})
    world.run(MINUTE, until=lambda: leaving(world))
    fill(world, "bo1")
    world.run(15)

    assert (world.cluster.by_node(), world.results()) == ({"as1": 1}, {"rolled_back": 1})
    assert not leaving(world)


def test_a_replica_that_waits_for_an_on_demand_node_runs_on_spot_again_if_its_old_pod_dies():
    world = world_with(["as1", "as2"], {"as2": 1}, requestRoom=True)
    world.run(MINUTE, until=in_phase(world, Phase.WAITING))
    assert pinned(world) == [None]
    remove_node(world, "as2")
    world.run(15)

    assert (world.cluster.by_node(), pinned(world)) == ({"as1": 1}, [])


@pytest.mark.parametrize("placed", [{"as1": 1}, {"as1": 1, "ao1": 1}])
def test_an_on_demand_node_is_asked_for_and_used(placed):
    world = world_with(placed, placed, floor=2, requestRoom=True)
    world.run(MINUTE, until=in_phase(world, Phase.WAITING))
    add_node(world, "as9")
    world.run(MINUTE)
    assert world.reasons() == {"WaitingForRoom"}
    add_node(world, "ao9")
    world.run(5 * MINUTE)

    assert (on_demand(world), pinned(world), world.results()) == (len(placed), ["ao9"], {"succeeded": 1})


def test_a_ready_replacement_is_kept_when_the_old_pods_node_is_reclaimed():
    world = world_with(["as1", "bo1"], {"as1": 1})
    world.run(MINUTE, until=in_phase(world, Phase.REPLACED))
    world.cluster.remove(world.cluster.get("Node", "as1"))
    world.run(MINUTE)

    assert (world.cluster.by_node(), world.results()) == ({"bo1": 1}, {"succeeded": 1})


def test_a_replacement_that_lands_where_the_zones_get_worse_is_rolled_back():
    world = world_with(["ao1", "as1", "bo1", "bs1"], {"as1": 1, "bs1": 1}, spread=ZONES_ONLY)
    world.run(MINUTE, until=lambda: leaving(world))
    [move] = world.cluster.ledger.moves.values()
    fill(world, move.target)
    world.run(45)

    assert (on_demand(world), world.results()) == (0, {"rolled_back": 1})


@pytest.mark.parametrize("request_", [is_detach, is_eviction])
@pytest.mark.parametrize("after", [False, True])
def test_a_crash_neither_loses_nor_doubles_a_move_for_the_floor(request_, after):
    world = world_with(["as1", "bo1"], {"as1": 1})
    with world.once(request_, crash, after=after):
        world.run(10 * MINUTE)

    assert (world.cluster.by_node(), world.cluster.fewest_ready["shop", "web"]) == ({"bo1": 1}, 1)


CHANGES = {
    "a node comes": lambda world: add_node(world, "ao2"),
    "room is freed": lambda world: empty(world, "ao1"),
    "a node loses its spot label": lambda world: world.cluster.patch(
        world.cluster.get("Node", "as2"), {"metadata": {"labels": {CAPACITY: None}}}
    ),
}


@pytest.mark.parametrize("change", CHANGES)
def test_an_even_workload_below_its_floor_says_why_and_is_looked_at_again(change):
    world = world_with(["as1", "as2", "ao1"], {"as1": 1}, full=["ao1"])
    world.run(10 * MINUTE)
    assert (world.reasons(), world.metric("workload_repairable")) == ({"NoRoom"}, 0)
    assert "on-demand node" in world.cluster.events("NoRoom")[0]["message"]
    assert world.metric("workload_below_floor") == 1
    CHANGES[change](world)
    world.run(5 * MINUTE)

    assert not world.metric("workload_below_floor")
    assert (world.results(), world.reasons()) == ({"succeeded": 1}, set())


def test_the_annotation_and_the_label_of_a_replicas_own_node_are_noticed():
    world = world_with(["as1", "ao1", "ao2"], {"as1": 1}, floor=0)
    world.run(5 * MINUTE)
    world.cluster.annotate(world.cluster.get("Deployment", "web", "shop"), {names.MIN_ON_DEMAND: "1"})
    world.run(5 * MINUTE)
    [first] = pinned(world)
    world.cluster.patch(world.cluster.get("Node", first), {"metadata": {"labels": SPOT}})
    world.run(10 * MINUTE)

    assert pinned(world) == list({"ao1", "ao2"} - {first})


def test_the_floor_is_met_again_after_its_pod_is_replaced_as_in_a_rollout():
    world = world_with(["as1", "bo1"], {"as1": 1})
    for _ in range(3):
        world.run(5 * MINUTE)
        assert pinned(world) == ["bo1"]
        world.cluster.scale(1)  # A new generation.
        world.cluster.terminate(world.cluster.pods()[0])

    assert not world.cluster.events("BackingOff")


def test_a_floor_that_keeps_being_undone_backs_off():
    world = world_with(["as1", "bo1"], {"as1": 1})
    for _ in range(120):
        world.run(MINUTE)
        if world.cluster.by_node() == {"bo1": 1} and not world.cluster.ledger.moves:
            world.cluster.terminate(world.cluster.pods()[0])

    assert 3 <= world.results()["succeeded"] <= 9
    assert world.cluster.events("BackingOff")


def test_replicas_are_not_evicted_every_hour_for_a_floor_that_consolidation_keeps_undoing():
    world = world_with(["as1", "ao1"], {"as1": 2}, method="evict", spread=ZONES_ONLY)
    for _ in range(48):
        world.run(HOUR / 2)
        consolidate(world, "ao1", "as1")

    assert 3 <= world.results()["succeeded"] <= 12


def test_a_mistyped_floor_gets_an_event_although_the_workload_is_even():
    scene = mixed("as1", "ao1")
    scene.deployment("web", {"as1": 1})["metadata"]["annotations"] = {names.MIN_ON_DEMAND: "30 %"}
    world = World(scene, spot_config())
    world.run(10 * MINUTE)

    assert "'30 %'" in world.cluster.events("CannotPredict")[0]["message"]


def test_waiting_for_spot_room_is_silent_and_ends_when_room_is_freed():
    world = world_with(["ao1", "as1"], {"ao1": 2}, back=True, full=["as1"], spread=ZONES_ONLY)
    world.run(3 * HOUR)
    assert (world.cluster.all("Event"), world.reasons(), world.metric("workload_repairable")) == (
        [],
        set(),
        0,
    )
    assert world.process.controller.due_at == float("inf")
    empty(world, "as1")
    world.run(5 * MINUTE)

    assert world.cluster.by_node() == {"ao1": 1, "as1": 1}
    assert whys(world) == ["back to spot, on demand 2 to 1, zones 2 to 2"]


def test_the_first_spot_node_is_used_a_quarter_of_an_hour_after_it_came():
    world = world_with(["ao1"], {"ao1": 1}, floor=0, back=True)
    world.run(HOUR)
    add_node(world, "as1")
    world.run(14 * MINUTE)
    assert on_demand(world) == 1
    world.run(3 * MINUTE)

    assert on_demand(world) == 0


@pytest.mark.parametrize(
    ("taints", "held"), [([], True), ([objects.taint("ToBeDeletedByClusterAutoscaler")], False)]
)
def test_a_vanished_spot_node_holds_moves_back_under_a_new_leader_too_unless_it_was_scaled_down(taints, held):
    world = world_with(["ao1", "as1", "as2"], {"ao1": 1}, floor=0, back=True, full=["as1", "as2"])
    world.run(MINUTE)
    world.cluster.patch(world.cluster.get("Node", "as2"), {"spec": {"taints": taints}})
    remove_node(world, "as2")
    world.run(MINUTE)
    world.restart()
    empty(world, "as1")
    world.run(25 * MINUTE)
    assert on_demand(world) == held
    world.run(10 * MINUTE)

    assert on_demand(world) == 0


def test_a_surge_to_spot_is_rolled_back_if_the_floor_has_risen_meanwhile():
    world = world_with(["ao1", "as1"], {"ao1": 2}, back=True, spread=ZONES_ONLY)
    world.run(MINUTE, until=in_phase(world, Phase.REPLACED))
    world.cluster.annotate(world.cluster.get("Deployment", "web", "shop"), {names.MIN_ON_DEMAND: "2"})
    world.run(10 * MINUTE)

    assert (world.cluster.by_node(), world.results()) == ({"ao1": 2}, {"rolled_back": 1})


@pytest.mark.parametrize("autoscaled", [False, True])
def test_a_move_back_that_keeps_being_undone_rests_longer_each_time_and_holds_up_no_repair(autoscaled):
    world = world_with(["ao1", "as1"], {"ao1": 1}, floor=0, back=True)
    for _ in range(24):
        world.run(HOUR)
        consolidate(world, "as1", "ao1")
        if autoscaled:
            world.cluster.scale(1)  # A new generation.
    assert world.results() == {"succeeded": 5}  # With rests of 1, 2, 4 and 8 hours.
    assert not world.metric("workload_repairable")

    add_node(world, "bo1")
    world.cluster.scale(2)
    world.run(10 * MINUTE)

    assert world.cluster.by_node() == {"ao1": 1, "bo1": 1}


def test_a_share_of_the_replicas_does_not_follow_an_autoscaler_to_and_fro():
    world = world_with(
        ["as1", "bo1"], {"as1": 1, "bo1": 1}, "50%", back=True, spread={"rack": {"topologyKey": "rack"}}
    )
    for _ in range(8):
        for replicas in (3, 2):
            for pod in world.cluster.pods() if replicas == 2 else ():  # The one on spot goes.
                if is_spot(pod["spec"]["nodeName"]):
                    world.cluster.terminate(pod)
            world.cluster.scale(replicas)
            world.run(HOUR)
            assert on_demand(world) >= (replicas + 1) // 2
    assert world.results() == {"succeeded": 1}
    world.run(DAY)

    assert on_demand(world) == 1


def test_a_move_back_is_seen_to_be_undone_when_it_is_our_own_evacuation_that_does_it():
    world = world_with(["ao1", "as1"], {"ao1": 1}, floor=0, back=True, evacuate=True)
    world.run(5 * MINUTE)
    world.cluster.cordon("as1")
    world.run(5 * MINUTE)
    world.cluster.patch(world.cluster.get("Node", "as1"), {"spec": {"unschedulable": False}})
    world.run(30 * MINUTE)

    assert (world.results(), world.reasons()) == ({"succeeded": 2}, {"BackingOff"})


def test_a_move_back_that_is_rolled_back_does_not_hold_up_the_spread():
    world = world_with(["ao1", "as1"], {"ao1": 2}, back=True, spread=ZONES_ONLY)
    world.cluster.ignores_preferences = True
    world.run(2 * HOUR)
    assert world.results().keys() == {"rolled_back"}
    world.cluster.ignores_preferences = False
    add_node(world, "bo1")
    world.run(3 * MINUTE)

    assert world.cluster.by_node() == {"ao1": 1, "bo1": 1}


def test_a_pod_of_a_scale_up_that_is_pinned_with_the_replacement_is_not_left_pending():
    scene = mixed("as1", "bo1")
    scene.pod("filler", "bo1", "elsewhere", cpu="15.5")
    scene.deployment("web", {"as1": 1})
    world = World(scene, spot_config(1))
    world.run(MINUTE, until=lambda: leaving(world))
    world.cluster.scale(4)
    world.run(MINUTE)

    assert (world.cluster.by_node(), pinned(world)) == ({"as1": 3, "bo1": 1}, ["bo1"])


def test_moves_back_leave_half_of_the_hours_moves_to_repairs():
    scene = mixed("ao1", "as1")
    for number in range(12):
        scene.deployment(f"app{number}", {"ao1": 1})
    scene.deployment("web", {"as1": 1})
    world = World(scene, spot_config(0, back=True, top={"reconciler": {"maxMovesPerHour": 10}}))
    world.run(20 * MINUTE)
    assert world.results() == {"succeeded": 4}

    world.cluster.annotate(world.cluster.get("Deployment", "web", "shop"), {names.MIN_ON_DEMAND: "1"})
    world.run(3 * MINUTE)

    assert on_demand(world) == 1


def test_a_move_that_serves_two_purposes_passes_its_last_look():
    """Planned once more, it is found by another search, which would take the other pod on that node."""
    scene = mixed("as1", "bo1", "bs1")
    scene.deployment("web", {"as1": 2, "bo1": 2})
    scene.deployment("crowd", {"as1": 9}, cpu=0, annotations={names.DO_NOT_EVICT: "true"})
    for number, pod in enumerate(scene.pods("web")):
        pod["metadata"]["labels"]["example.com/number"] = str(number)
    world = World(scene, spot_config(1, back=True, spread={"host": TIGHT["host"]}))
    world.run(MINUTE)
    assert world.results() == {"succeeded": 1}


SIX = {f"{zone}s{number}": 1 for zone in "abc" for number in "12"}
ON_DEMAND = [name.replace("s", "o") for name in SIX]


def strictly_spread(nodes, placed, *, full=(), **fields):
    """A pin changes what this constraint counts: only the pods on the nodes that the pin allows."""
    rule = {"maxSkew": 1, "topologyKey": names.ZONE, "whenUnsatisfiable": "DoNotSchedule"}
    rule |= {"labelSelector": {"matchLabels": {"app": "web"}}} | fields
    scene = mixed(*dict.fromkeys([*placed, *nodes]), full=full)
    scene.deployment("web", placed, topologySpreadConstraints=[rule])
    return scene


@pytest.mark.parametrize(
    ("nodes", "placed", "options", "floor", "pins"),
    [
        (ON_DEMAND, SIX, {}, 3, 3),
        (ON_DEMAND[:4], SIX, {"minDomains": 3}, 4, 2),
        (["ao2", "bo1"], {"ao1": 1, "as1": 1, "bs1": 1, "bs2": 1}, {"full": ["bo1"]}, 2, 0),
        (["ao1", "cs1"], {"as1": 1, "bs1": 1}, {}, 1, 1),
    ],
)
def test_the_floor_is_met_under_a_required_spread_and_pinned_where_that_allows(
    nodes, placed, options, floor, pins
):
    scene = strictly_spread(nodes, placed, **options)
    moves = len(scene.plan(spot_config(floor))["web"]["moves"])
    world = World(scene, spot_config(floor))
    world.run(20 * MINUTE)

    assert (on_demand(world), len(pinned(world)), world.results()) == (floor, pins, {"succeeded": moves})


def test_no_node_is_asked_for_that_a_required_spread_would_deny_the_pinned_pod():
    placed = {"ao1": 1, "as1": 1, "bo1": 1, "bo2": 1, "co1": 1, "co2": 1}
    scene = strictly_spread([], placed, minDomains=3)

    assert not scene.plan(spot_config("100%", requestRoom=True))["web"]["moves"]


def as_planned_and_as_run(scene, configuration):
    """The replicas on demand, beside an autoscaler that adds a large on-demand node wherever that helps."""
    foretold = scene.plan(configuration)["web"]["split"]["planned"]["onDemand"]
    world = World(scene, configuration)
    for number in range(10):
        world.run(3 * MINUTE)
        for pod in filter(objects.is_unschedulable, world.cluster.pods()):
            tried = (f"{zone}o-new{number}" for zone in "cba")
            add_node(world, next(name for name in tried if would_take(world, name, pod)))
    assert world.results().keys() == {"succeeded"}
    return foretold, on_demand(world)


def would_take(world, name, pod):
    cluster = [objects.node(name), *world.cluster.all("Node"), *world.cluster.all("Pod")]
    return name in Snapshot.from_objects(cluster).feasible_nodes(pod)


def test_a_node_is_asked_for_although_a_required_spread_closes_the_zones_of_those_like_it():
    placed = dict.fromkeys(("ao1", "as1", "bs1", "cs1"), 1)
    scene = strictly_spread(["ao2", "bo1"], placed, full=["ao2", "bo1"])
    scene.find("Node", "bo1")["spec"]["taints"].append(objects.taint("gpu"))

    assert as_planned_and_as_run(scene, spot_config(2, requestRoom=True)) == (2, 2)


def test_a_plan_counts_the_pods_of_the_nodes_that_it_has_asked_for_under_min_domains():
    scene = strictly_spread([], SIX, minDomains=3)

    assert as_planned_and_as_run(scene, spot_config("100%", requestRoom=True)) == (3, 3)


@pytest.mark.parametrize(
    ("spare", "reached"), [((), 3), (("ao1", "bo1", "co1"), 6)], ids=["would join", "kept off"]
)
def test_a_plan_foresees_that_a_required_host_spread_lets_a_pinned_pod_join_a_sibling(spare, reached):
    """Its constraint keeps it off a sibling's node only while a node that the pin allows has no replica."""
    scene = strictly_spread(spare, SIX, full=spare, topologyKey=names.HOSTNAME)

    assert as_planned_and_as_run(scene, spot_config("100%", requestRoom=True)) == (reached, reached)
