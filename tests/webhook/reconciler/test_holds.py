"""What stops every move: a zone's outage, the emergency stop, and a state that cannot be read."""

import copy
import json
from itertools import product

import pytest

from podspread.webhook.cluster.ownership import OUR_LABELS
from tests.policies.scenes import TIGHT, Scene, ago, config
from tests.sandbox import objects
from tests.webhook.reconciler.fake_cluster import HOME
from tests.webhook.reconciler.world import MINUTE, World, is_ledger_write, stacked

OTHER_POOL = {"taints": [objects.taint("other-pool")]}


def test_nothing_moves_after_a_zone_fails_or_returns_even_across_a_restart():
    scene = stacked()
    for name in ("c1", "c2"):  # So young that nothing but the ledger tells of their return.
        scene.node(name, **OTHER_POOL)["metadata"]["creationTimestamp"] = ago(10)
    world = World(scene)
    cluster = world.cluster

    for ready in (False, True):
        for name in ("c1", "c2"):
            cluster.set_ready(cluster.get("Node", name), ready)
        world.run(5 * MINUTE)
    world.restart()
    world.run(9 * MINUTE)

    assert (world.evictions(), world.reasons()) == (0, {"ClusterDegraded"})
    world.check_repaired(within=2 * MINUTE)


def test_new_nodes_that_start_unready_are_no_outage():
    world = World(stacked())
    cluster = world.cluster
    joining = [{"type": "Ready", "status": "False", "lastTransitionTime": cluster.timestamp}]
    nodes = [objects.node(name, **OTHER_POOL) for name in ("c1", "c2")]
    nodes = [cluster.create(node | {"status": node["status"] | {"conditions": joining}}) for node in nodes]
    cluster.now += 30

    for node in nodes:
        cluster.set_ready(node, True)

    world.check_repaired(within=MINUTE)
    assert cluster.ledger.outage_at == 0


def test_nothing_moves_during_a_zonal_shift_or_just_after_it():
    scene = stacked()
    shift = [objects.taint("eks-arc-zonal-shift/impaired-zone")]
    for name in ("c1", "c2"):
        scene.node(name, taints=shift)
    world = World(scene)

    world.run(120 * MINUTE)
    for name in ("c1", "c2"):
        world.cluster.patch(world.cluster.get("Node", name), {"spec": OTHER_POOL})
    world.run(14 * MINUTE)

    assert (world.evictions(), world.reasons()) == (0, {"ClusterDegraded"})
    world.check_repaired(within=3 * MINUTE)


@pytest.mark.parametrize("dated_by", ["taint", "manager"])
def test_a_cordon_stops_holding_a_workload_up_when_it_turns_an_hour_old(dated_by):
    scene = Scene("a1", "a2", "b1")
    scene.deployment("web", {"a1": 1, "a2": 1})
    scene.cordon("a2", since=50 * MINUTE, dated_by=[dated_by])
    world = World(scene)

    world.run(9 * MINUTE)

    assert (world.evictions(), world.reasons()) == (0, {"NotSettled"})
    world.check_repaired(within=2 * MINUTE)


def test_an_old_cordon_holds_a_workload_up_until_the_last_terminating_pod_has_left_the_node():
    scene = Scene("a1", "a2", "b1")
    scene.deployment("web", {"a1": 1, "a2": 1})
    scene.cordon("a2", since=120 * MINUTE)
    scene.pod("other", "a2")["metadata"]["deletionTimestamp"] = ago(-120 * MINUTE)
    world = World(scene)

    world.run(10 * MINUTE)

    assert (world.evictions(), world.reasons()) == (0, {"NotSettled"})
    world.cluster.remove(world.cluster.get("Pod", "other", "shop"))
    world.check_repaired(within=2 * MINUTE)


def with_dns_policy(*, slots, **dns):
    match = [{"namespace": "kube-system", "podSelector": {"matchLabels": {"k8s-app": "kube-dns"}}}]
    evicting = {"spread": TIGHT, "rebalance": {"method": "evict"}}
    both = {"default": evicting, "dns": evicting | {"match": match} | dns}
    return config({"policies": both, "reconciler": {"maxConcurrentMoves": slots}})


@pytest.mark.parametrize(("slots", "mode", "used"), [(1, "enforce", 1), (2, "enforce", 1), (2, "observe", 2)])
def test_no_slot_is_kept_if_it_is_the_only_one_or_no_match_could_use_it(slots, mode, used):
    world = World(
        stacked(2, "shop", "blog", terminationGracePeriodSeconds=86400),
        with_dns_policy(slots=slots, mode=mode),
    )

    world.run(MINUTE)

    assert len(world.cluster.ledger.moves) == used


@pytest.mark.parametrize(("namespaces", "held"), [(("shop", "blog"), 4), (("kube-system",), 3)])
def test_pods_that_take_a_day_to_leave_cannot_keep_dns_stacked(namespaces, held):
    scene = Scene("a1", "b1")
    for namespace in {"kube-system", *namespaces} - {"shop"}:
        scene.add(objects.namespace(namespace, policy="default"))
    for namespace, name in product(namespaces, "vwxyz"):
        scene.deployment(name, {"a1": 2}, namespace, cpu="10m", terminationGracePeriodSeconds=86400)
    scene.deployment("web", {"a1": 2}, "kube-system", labels={"k8s-app": "kube-dns"})
    paused = scene.find("Deployment", "web")["metadata"]["annotations"] = {"podspread.dev/paused": "true"}
    world = World(scene, with_dns_policy(slots=5))
    world.run(MINUTE)
    assert len(world.cluster.ledger.moves) == held

    world.cluster.annotate(world.cluster.get("Deployment", "web", "kube-system"), dict.fromkeys(paused))
    world.run(2 * MINUTE)

    assert world.cluster.by_node("web", "kube-system") == {"a1": 1, "b1": 1}
    assert len(world.cluster.ledger.moves) == held


def test_the_emergency_stop_lets_the_open_move_end_and_no_other_start():
    world = World(stacked(6))
    world.run(1, until=world.evictions)

    world.cluster.pause()
    world.run(10 * MINUTE)

    assert (world.results(), world.reasons(), world.metric("paused")) == ({"succeeded": 1}, {"Paused"}, 1)
    assert world.cluster.events("Paused")
    world.cluster.pause(paused=False)
    world.check_repaired(evictions=3)


@pytest.mark.parametrize(("name", "evictions"), [("podspread-state", 0), ("podspread-history", 1)])
def test_someone_elses_config_map_of_the_same_name_is_never_written(name, evictions, capsys):
    world = World(stacked())
    theirs = {"kind": "ConfigMap", "metadata": {"name": name, "namespace": HOME}, "data": {"a": "b"}}
    stored = copy.deepcopy(world.cluster.create(theirs))

    world.run(30 * MINUTE)

    assert (world.evictions(), world.cluster.get("ConfigMap", name, HOME)) == (evictions, stored)
    assert f"{name} lacks the label" in capsys.readouterr().err


@pytest.mark.parametrize("text", ['{"version": 1, "moves": ', json.dumps({"version": 99, "moves": []})])
def test_an_unreadable_or_newer_state_stops_moves_and_is_never_overwritten(text, capsys):
    world = World(stacked())
    metadata = {"name": "podspread-state", "namespace": HOME, "labels": OUR_LABELS}
    state = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"state.json": text}}
    stored = world.cluster.create(state)

    world.run(MINUTE)

    assert (world.evictions(), world.reasons(), world.metric("moves_halted")) == (0, {"ClusterDegraded"}, 1)
    assert world.cluster.all("ConfigMap") == [stored]
    assert "Delete it to start afresh" in capsys.readouterr().err
    world.cluster.remove(stored)
    world.check_repaired()


def test_a_newer_state_that_a_write_runs_into_is_logged_once(capsys):
    world = World(stacked())

    def overwrite(_):
        [state] = world.cluster.all("ConfigMap")
        world.cluster.patch(state, {"data": {"state.json": json.dumps({"version": 99})}})

    with world.once(is_ledger_write, overwrite):
        world.run(MINUTE)

    assert (world.evictions(), world.metric("moves_halted")) == (0, 1)
    assert capsys.readouterr().err.count('"state unreadable"') == 1
