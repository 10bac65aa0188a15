"""Every move that changed something reaches the history once, and says why it was made."""

import pytest

from podspread.policies.moves import history
from podspread.webhook.cleanup import end_surges
from podspread.webhook.cluster.api import Api
from podspread.webhook.installation import Installation
from tests.policies.scenes import Scene, config
from tests.webhook.reconciler.fake_api import status
from tests.webhook.reconciler.fake_cluster import HOME
from tests.webhook.reconciler.surging import in_phase, surging
from tests.webhook.reconciler.test_crashes import is_not_an_event, lose_the_connection, nth
from tests.webhook.reconciler.test_room import add_node, asking, waiting
from tests.webhook.reconciler.world import MINUTE, Process, World, crash, is_eviction, stacked

TWO_MOVES = [("succeeded", "zones 4/0 to 3/1"), ("succeeded", "zones 3/1 to 2/2")]


def text_of(world, name="history"):
    stored = world.cluster.get("ConfigMap", f"podspread-{name}", HOME) or {}
    return stored.get("data", {}).get(f"{name}.json", "")


def stored(world):
    return history.loads(text_of(world))


def told(world):
    return [(move.result, move.why) for move in stored(world)]


def is_about_history(request):
    return request.path.endswith("/podspread-history")


def test_a_move_is_stored_with_its_spread_and_leaves_the_state_that_the_webhook_watches():
    world = World(stacked(4))

    world.check_repaired(evictions=2)

    first, pod = stored(world)[0], world.cluster.evicted[0]["metadata"]["name"]
    assert told(world) == TWO_MOVES
    assert (first.namespace, first.kind, first.name, first.pod) == ("shop", "Deployment", "web", pod)
    assert (first.source, first.target, first.method) == ("a1", "b1", "evict")
    assert pod not in text_of(world, "state")
    assert world.cluster.events("Moving")[0]["message"].endswith(" (zones 4/0 to 3/1)")


@pytest.mark.parametrize("after", [False, True], ids=["before it arrives", "after it took effect"])
@pytest.mark.parametrize("effect", [crash, lose_the_connection])
def test_a_failure_at_any_request_neither_loses_a_move_nor_doubles_it(effect, after):
    undisturbed = World(stacked())
    undisturbed.check_repaired()
    for number in range(sum(map(is_not_an_event, undisturbed.cluster.requests))):
        world = World(stacked())

        with world.once(nth(number, world), effect, after=after):
            world.run(MINUTE)

        assert (told(world), world.cluster.ledger.finished) == ([("succeeded", "zones 2/0 to 1/1")], ())


def test_a_frozen_leaders_write_cannot_undo_what_the_next_leader_added():
    world = World(stacked(4))

    def next_leader_finishes(request):
        frozen, world.process = world.process, Process(world)
        frozen.leading = False
        world.run(5 * MINUTE)

    with world.once(lambda it: is_about_history(it) and "merge" in it.content_type, next_leader_finishes):
        world.run(MINUTE)

    assert told(world) == TWO_MOVES


def test_without_the_right_to_the_history_moves_go_on_and_are_added_once_it_is_granted(capsys):
    world = World(stacked(4))

    with world.cluster.fault(is_about_history, status(403)) as refused:
        world.check_repaired(evictions=2)
        assert (world.process.controller.idle, world.metric("reconcile_errors_total")) == (True, 0)
    world.run(2 * MINUTE)

    assert told(world) == TWO_MOVES
    assert len(refused.hits) < 20
    assert capsys.readouterr().err.count("history not written") == 1


@pytest.mark.parametrize("text", ['{"version": 2, "entries": []}', "{"])
def test_a_history_that_cannot_be_read_is_kept_and_stops_no_move(text):
    world = World(stacked())
    metadata = {"name": "podspread-history", "namespace": HOME}
    theirs = world.cluster.create({"kind": "ConfigMap", "metadata": metadata, "data": {"history.json": text}})

    world.check_repaired()
    assert text_of(world) == text

    world.cluster.remove(theirs)
    world.run(2 * MINUTE)
    assert len(stored(world)) == 1


def test_a_refused_attempt_is_no_move_and_a_mode_that_makes_none_asks_for_no_history():
    refused, observing = World(stacked()), World(stacked(), config({"mode": "observe"}))

    with refused.cluster.fault(is_eviction, status(403)):
        for world in (refused, observing):
            world.run(MINUTE)
            assert not any(map(is_about_history, world.cluster.requests))
    assert refused.results()["abandoned"]


def test_a_move_that_missed_shows_the_spread_that_it_really_left():
    world = World(stacked())
    world.cluster.ignores_preferences = True
    world.cluster.webhook_reached = lambda namespace: not world.cluster.evicted

    world.run(30)

    assert (told(world), stored(world)[0].target) == ([("missed", "zones 2/0 to 2/0")], "a1")


def test_a_surge_that_is_rolled_back_keeps_its_aim_and_says_what_went_wrong():
    world = surging()
    world.cluster.quota_full.add("shop")

    world.run(30)

    [move] = stored(world)
    assert (move.method, move.result, move.why, move.target) == (
        "surge",
        "rolled_back",
        "zones 2/0 to 1/1",
        "",
    )
    assert "cannot create a pod" in move.message


def test_a_surge_that_an_upgrade_ends_is_in_the_history(monkeypatch):
    monkeypatch.setattr("time.sleep", lambda seconds: None)
    world = surging()
    world.cluster.ready_after["shop"] = 1000
    world.run(MINUTE, until=in_phase(world, "replaced"))

    list(end_surges(Api(world.cluster), Installation()))
    world.run(5)

    assert told(world) == [("rolled_back", "zones 2/0 to 1/1")]


def test_an_evacuation_says_so():
    world = surging(stacked(1), evacuate=True)
    world.cluster.cordon("a1")

    world.run(MINUTE)

    assert told(world) == [("succeeded", "evacuation, zones 1/0 to 0/1")]
    assert "(evacuation, zones 1/0 to 0/1)" in world.cluster.events("Moving")[0]["message"]


def test_a_request_for_room_says_so():
    world = waiting(asking())
    add_node(world, "b2")

    world.run(MINUTE)

    assert (told(world), stored(world)[0].target) == (
        [("succeeded", "zones 2/0 to 1/1, needs a new node")],
        "b2",
    )


@pytest.mark.parametrize(
    ("nodes", "why"), [(3, "nodes 2/0/0 to 1/1/0"), (9, "2 of 9 nodes: 2/0 to 1/1")], ids=["few", "many"]
)
def test_within_one_zone_the_nodes_are_counted(nodes, why):
    scene = Scene(*(f"a{number + 1}" for number in range(nodes)))
    scene.deployment("web", {"a1": 2})
    world = World(scene)

    world.run(MINUTE)

    assert told(world) == [("succeeded", why)]


def test_a_replacement_that_is_first_seen_as_the_move_ends_is_stored_and_gets_its_event():
    world = World(stacked())
    world.run(1, until=world.evictions)
    world.process.stall_watches()
    world.run(10)

    world.process.resume_watches()
    world.run(5)

    [event] = world.cluster.events("Replacing")
    assert [move.replacement for move in stored(world)] == [event["involvedObject"]["name"]]
