from collections import Counter
from random import Random

import pytest

from podspread.policies import Filter, names
from podspread.policies.planner.balance import search
from podspread.webhook.cluster.api import Api
from podspread.webhook.installation import Installation
from podspread.webhook.reconciler import balancer, dry_run
from tests.policies.balancing import SPOT, balancing, moves, pairs, plan_of
from tests.policies.scenes import NOW, Scene
from tests.sandbox import objects
from tests.webhook.reconciler.fake_cluster import is_live
from tests.webhook.reconciler.surging import is_handover
from tests.webhook.reconciler.world import HOUR, MINUTE, World

OFF = balancing(enabled=False)


def by_zone(world):
    pods = filter(is_live, world.cluster.all("Pod", "shop"))
    return Counter(pod["spec"].get("nodeName", "-")[0] for pod in pods)


def consolidate(world):
    """Evicts every pod of zone c. The scheduler puts them on the first node that fits."""
    for pod in world.cluster.all("Pod", "shop"):
        if pod["spec"].get("nodeName") == "c1" and is_live(pod):
            world.cluster.evict(pod)


@pytest.fixture
def tried(monkeypatch):
    """The workloads that are considered for a move for the balance."""
    seen, decide = [], search.decide_on_route
    monkeypatch.setattr(search, "decide_on_route", lambda it, *rest: seen.append(it) or decide(it, *rest))
    return seen


@pytest.mark.parametrize("slots", [1, 10, 40])
def test_nine_pairs_are_balanced_by_the_planned_five_surges_with_no_replica_down(slots):
    configuration = balancing(reconciler={"maxConcurrentMoves": slots})
    world = World(pairs(), configuration)
    world.run(HOUR)
    assert (by_zone(world), world.results()) == ({"a": 6, "b": 7, "c": 5}, {"succeeded": 5})
    assert {world.cluster.fewest_ready["shop", f"w{number}"] for number in range(9)} == {2}
    for name, source, _ in moves(plan_of(pairs(), configuration)):
        assert world.cluster.by_node(name).keys() == {"a1", "b1", "c1"} - {source}


def test_on_seeded_clusters_it_ends_where_the_plan_has_nothing_left_and_makes_no_more_moves():
    planned = made = 0
    for seed, random in enumerate(map(Random, range(12))):
        scene = Scene("a1", "a2", "b1", "b2", "c1", "c2")
        for number in range(8):
            nodes = random.sample(
                ["a1", "a2", "b1", "b2", "c1"][: random.randint(3, 5)], random.randint(1, 3)
            )
            scene.deployment(f"w{number}", dict.fromkeys(nodes, 1))
        configuration = balancing(random.choice(["0%", "5%", "10%"]))
        world = World(scene, configuration)
        world.run(HOUR)
        planned += len(moves(plan_of(scene, configuration)))
        made += world.evictions()
        scene.objects = list(world.cluster.stored.values())
        scene.objects = [each for each in scene.objects if each["kind"] not in ("ConfigMap", "Event")]
        assert moves(plan_of(scene, configuration)) == [], seed
        assert world.results().keys() <= {"succeeded"}, seed
    assert 40 < made <= planned


def test_a_turn_looks_at_few_workloads_and_the_next_goes_on_from_there(tried, monkeypatch):
    monkeypatch.setattr(balancer, "_SLICE", 3)
    scene = pairs()
    for number in range(4):
        scene.deployment(f"kept{number}", {"a1": 1, "b1": 1}, annotations={names.DO_NOT_EVICT: "true"})
    world = World(scene, balancing())
    world.process.controller.turn()
    assert len(tried) == 3
    assert world.process.controller.leader.sweeping  # So `--once` goes on.
    world.run(10 * MINUTE)
    assert by_zone(world)["c"] == 7


def test_a_plugin_that_fails_on_one_workloads_replacement_stops_no_other():
    class Failing(Filter):
        def narrow(self, pod, nodes):
            return nodes

        def placed(self, pod):
            if pod.labels.get("app") == "w0" and pod.node == "c1":
                raise ValueError("a bug")

    world = World(pairs(), balancing(), filters=[Failing])
    world.run(10 * MINUTE)
    assert (by_zone(world)["c"], world.cluster.by_node("w0")) == (5, {"a1": 1, "b1": 1})
    assert world.metric("reconcile_errors_total")


def test_events_and_the_history_give_the_reason():
    world = World(pairs(), balancing())
    world.run(10 * MINUTE)
    why = "zone balance: c 0% to 6% of pods, 33% of room, zones 1/1/0 to 0/1/1"
    assert any(event["message"].endswith(f"({why})") for event in world.cluster.events("Moving"))
    assert why in str(world.cluster.get("ConfigMap", "podspread-history", "podspread")["data"])


def test_only_the_leader_exports_the_shares_and_it_does_so_while_the_balance_is_off(tried):
    world = World(pairs(), OFF)
    world.run(MINUTE)
    assert world.metric("zone_share", zone="a", of="pods") == 0.5
    assert world.metric("zone_share", zone="c", of="room") == pytest.approx(1 / 3)
    assert (world.results(), tried) == ({}, [])
    world.process.leading = False
    world.run(1)
    assert not world.samples("zone_share")


def test_a_repairs_replacement_lands_in_the_emptier_zone():
    scene = pairs(3)
    for number in range(6):
        scene.deployment(f"web{number}", {"a1": 2})
    world = World(scene, OFF)
    world.run(10 * MINUTE)
    assert world.results() == {"succeeded": 6}  # None was abandoned because the others had tipped its tie.
    assert sorted(by_zone(world).values()) == [4, 5, 9]


def test_a_new_zone_is_noticed_and_filled_once_its_node_has_settled():
    world = World(pairs(scene=Scene("a1", "b1")), balancing())
    world.run(MINUTE)
    world.cluster.set_ready(world.cluster.create(objects.node("c1")), True)
    world.run(50)
    assert not by_zone(world)["c"]
    world.run(5 * MINUTE)
    assert by_zone(world)["c"] == 5


def test_shares_that_are_uneven_for_less_than_settle_cause_no_move():
    scene = pairs()
    scene.deployment("batch", {"c1": 9}, nodeSelector={objects.ZONE: "c"})
    world = World(scene, balancing())
    for replicas in (9, 0, 9):
        world.cluster.scale(replicas, "batch")
        world.run(40)
    world.run(10 * MINUTE)
    assert world.results() == {}


def test_while_the_zones_are_even_no_change_makes_it_look_for_a_move(tried):
    world = World(pairs(scene=Scene("a1", "b1")), balancing())
    for replicas in (3, 2, 3, 2):
        world.cluster.scale(replicas, "w0")
        world.run(MINUTE)
    assert tried == []


def test_a_balance_that_cannot_be_reached_marks_no_workload_and_is_seldom_tried_again(tried, capsys):
    world = World(pairs(annotations={names.DO_NOT_EVICT: "true"}), balancing())
    for second in range(60):
        world.cluster.annotate(world.cluster.get("Deployment", "w0", "shop"), {names.EXTRA_SKEW: str(second)})
        world.run(1)
    assert len(tried) <= 2 * 2 * 9  # Two passes, each over two routes.
    assert not world.samples("workload_blocked")
    assert not world.cluster.all("Event")
    assert "".join(capsys.readouterr()).count('"zone balance"') == 1
    world.run(MINUTE)
    tried.clear()
    world.run(HOUR)
    assert tried == []


def test_it_waits_until_the_repairs_are_done_and_then_makes_only_the_planned_moves():
    scene = pairs(6)
    scene.deployment("web", {"a1": 6})
    world = World(scene, balancing())
    world.run(HOUR, until=lambda: any(move.zones for move in world.cluster.ledger.moves.values()))
    assert world.cluster.by_node("web") == {"a1": 2, "b1": 2, "c1": 2}
    world.run(HOUR)
    assert world.results() == {"succeeded": len(moves(plan_of(scene)))}


def test_it_leaves_half_of_the_slots_and_of_the_hours_moves_to_repairs():
    world = World(pairs(), balancing(reconciler={"maxConcurrentMoves": 4, "maxMovesPerHour": 8}))
    open_moves = []
    world.cluster.watchers.append(lambda obj, deleted: open_moves.append(len(world.cluster.ledger.moves)))
    world.run(50 * MINUTE)
    assert (max(open_moves), by_zone(world)["c"]) == (2, 3)  # A namespace gets four fifths of the half.
    world.run(20 * MINUTE)
    assert by_zone(world)["c"] == 5


def test_it_waits_for_a_window():
    windows = [{"schedule": "0 13 * * *", "duration": "1h"}]
    world = World(pairs(), balancing(rebalance={"windows": windows}))
    world.run(59 * MINUTE)
    assert not by_zone(world)["c"]
    world.run(10 * MINUTE)
    assert by_zone(world)["c"] == 5


def test_it_goes_on_when_a_pause_is_lifted():
    world = World(pairs(), balancing())
    world.cluster.pause()
    world.run(10 * MINUTE)
    assert not by_zone(world)["c"]
    world.cluster.pause(paused=False)
    world.run(10 * MINUTE)
    assert by_zone(world)["c"] == 5


def test_nothing_moves_under_observe():
    world = World(pairs(), balancing(top={"mode": "observe"}))
    world.run(HOUR)
    assert (world.results(), by_zone(world)["c"]) == ({}, 0)


def test_the_last_look_drops_a_move_that_is_no_longer_needed():
    world = World(pairs(), balancing())
    with world.once(is_handover, lambda request: world.cluster.remove(world.cluster.get("Node", "c1"))):
        world.run(10 * MINUTE)
    assert (world.results().keys(), by_zone(world)) == ({"abandoned"}, {"a": 9, "b": 9})


def test_the_last_look_counts_the_other_open_moves_as_made():
    def scale_up(request):
        world.cluster.scale(2, "pinned")
        world.cluster.tick()

    scene = pairs()
    scene.deployment("pinned", {}, nodeSelector={objects.ZONE: "c"})
    world = World(scene, balancing())
    with world.once(is_handover, scale_up):
        world.run(10 * MINUTE)
    assert (world.results(), by_zone(world)["c"]) == ({"succeeded": 3, "abandoned": 2}, 5)


def test_a_new_leader_counts_the_open_moves_and_does_not_overshoot():
    world = World(pairs(), balancing(reconciler={"maxConcurrentMoves": 40}))
    world.run(MINUTE, until=lambda: by_zone(world)["c"])
    world.restart()
    world.run(HOUR)
    assert (by_zone(world), world.evictions()) == ({"a": 6, "b": 7, "c": 5}, 5)


def test_a_scheduler_that_ignores_the_steering_stops_it_for_a_day():
    world = World(pairs(), balancing())
    world.cluster.ignores_preferences = True
    world.run(23 * HOUR)
    assert (world.results(), by_zone(world)) == ({"rolled_back": 5}, {"a": 9, "b": 9})
    world.cluster.ignores_preferences = False
    world.run(2 * HOUR)
    assert by_zone(world)["c"] == 5


def test_it_does_not_fight_a_consolidation_even_after_a_restart():
    scene = Scene("a1", "b1", "c1")
    for number in range(9):
        scene.deployment(f"w{number}", {"ab"[number % 2] + "1": 1})
    world = World(scene, balancing())
    world.run(10 * MINUTE)
    made = world.evictions()
    consolidate(world)
    world.restart()
    world.run(12 * HOUR)
    assert (made, world.results(), by_zone(world)["c"]) == (3, {}, 0)
    [block] = plan_of(scene, ledger=world.cluster.ledger)["zoneBalance"]["blocked"]
    assert block["message"].startswith("3 of the last 3 moves for the balance failed or were undone")


def test_one_undone_move_passes_the_turn_to_another_workload():
    scene = Scene("a1", "c1")
    for number in range(2):
        scene.deployment(f"w{number}", {"a1": 1})
    world = World(scene, balancing())
    world.run(10 * MINUTE)
    consolidate(world)
    world.run(10 * MINUTE)
    assert (world.cluster.by_node("w0"), world.cluster.by_node("w1")) == ({"a1": 1}, {"c1": 1})


@pytest.mark.parametrize(
    ("top", "waits"), [({}, ""), ({"mode": "observe"}, "; NotEnforced: policy default is in mode observe")]
)
def test_a_dry_run_names_the_moves_of_the_plan(top, waits, monkeypatch):
    scene, configuration = pairs(), balancing(top=top)
    monkeypatch.setattr(dry_run, "read_cluster", lambda *_: scene.snapshot())
    monkeypatch.setattr(dry_run.time, "time", lambda: NOW)
    lines = list(dry_run.preview(Api(World(scene).cluster), Installation(), configuration))
    assert lines == [
        f"Deployment shop/{name}: would move pod {name}-h1-{'ab'.index(source[0])} from {source} to {target} "
        f"for the zones' balance{waits}"
        for name, source, target in moves(plan_of(scene, configuration))
    ]


def test_a_pod_that_starts_to_move_back_to_spot_is_not_taken_for_the_balance_in_the_same_turn():
    scene = Scene("a1", "b1")
    scene.node("a2", labels=SPOT)
    scene.deployment("web", {"a1": 1})
    scene.deployment("crowd", {"a2": 4}, nodeSelector=SPOT)
    world = World(scene, balancing(spot={"moveBack": True}))
    world.run(MINUTE)
    assert (world.results(), world.cluster.by_node()) == ({"succeeded": 1}, {"a2": 1})


def test_a_replica_that_waits_for_a_new_node_still_counts_in_its_zone():
    scene = Scene("a1")
    scene.node("b1", labels=SPOT)
    scene.deployment("web", {"a1": 1, "b1": 1}, annotations={names.MIN_ON_DEMAND: "2"})
    for name, node in {"w0": "a1", "w1": "a1", "w2": "b1", "w3": "b1"}.items():
        scene.deployment(name, {node: 1})
    scene.node("a2", labels=SPOT, cpu=1)
    scene.deployment("w4", {"a2": 1})
    configuration = balancing("6%", rebalance={"requestRoom": True})
    world = World(scene, configuration)

    world.run(10 * MINUTE)

    assert moves(plan_of(scene, configuration)) == [("web", "b1", None)]
    assert ([move.pod for move in world.cluster.ledger.moves.values()], world.results()) == (["web-h1-1"], {})
