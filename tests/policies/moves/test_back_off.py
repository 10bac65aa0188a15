"""Back-offs, halts, the hourly budget and the hold after an outage, on a virtual clock."""

import pytest

from podspread.policies.eviction.outage import Outage, latest_outage
from podspread.policies.model import OwnerRef
from podspread.policies.model.steering import Places
from podspread.policies.moves.back_off import with_step
from podspread.policies.moves.facts import Ending, Fact, Result
from podspread.policies.moves.ledger import Ledger
from podspread.policies.moves.observation import Observation
from podspread.policies.moves.past_moves import HOUR
from podspread.policies.moves.record import MoveRecord, Newest, Phase
from podspread.policies.moves.state_machine import Step, step
from podspread.policies.planner.methods.evict import EVICT
from tests.policies.scenes import LONG_AGO, NOW, Scene, ago, config, ready, reasons

MINUTE = 60


def top(namespace, name="web"):
    return OwnerRef(namespace, "Deployment.apps", name)


def record(namespace, name="web", *, at=NOW):
    return MoveRecord(
        id=f"{namespace}-{name}",
        workload=top(namespace, name),
        controller=OwnerRef(namespace, "ReplicaSet.apps", f"{name}-h1"),
        generation=0,
        replicas=2,
        pod=f"{name}-h1-0",
        uid=f"{name}-h1-0",
        newest=Newest(NOW - LONG_AGO, frozenset()),
        source="a1",
        target="b1",
        places=Places(("b1",)),
        nominate=False,
        phase=Phase.RECORDED,
        started=at,
        expires=at + 5 * MINUTE,
    )


def ended(ledger, result, namespace="shop", name="web", *, at=NOW):
    move = record(namespace, name)
    return with_step(
        ledger.with_move(move), move, Step(move, ending=Ending(result, "it went so")), config(), at
    )


def back_off(ledger, now):
    history = ledger.last_move_of(top("shop"))
    return max(0, history.until - now) if history else 0


def blocked(ledger, **reconciler):
    scene = Scene("a1", "b1")
    scene.deployment("web", {"a1": 2})
    return reasons(scene.plan(config({"reconciler": reconciler}), ledger=ledger)["web"])


@pytest.mark.parametrize("result", [Result.FAILED, Result.MISSED])
def test_a_back_off_doubles_from_a_minute_to_an_hour(result):
    ledger, now, minutes = Ledger(), NOW, []
    for _ in range(8):
        ledger = ended(ledger, result, at=now)
        minutes.append(back_off(ledger, now) / MINUTE)
        now += back_off(ledger, now) + 5 * MINUTE

    assert minutes == [1, 2, 4, 8, 16, 32, 60, 60]


@pytest.mark.parametrize(
    ("between", "after", "minutes"),
    [(Result.SUCCEEDED, 600, 1), (Result.ABANDONED, 600, 4), (Result.SUPERSEDED, 3 * HOUR, 1)],
)
def test_a_success_or_two_quiet_hours_start_the_doubling_afresh(between, after, minutes):
    ledger = ended(ended(Ledger(), Result.FAILED, at=NOW - 600), Result.FAILED)

    ledger = ended(ended(ledger, between, at=NOW + 300), Result.FAILED, at=NOW + after)

    assert back_off(ledger, NOW + after) == minutes * MINUTE


@pytest.mark.parametrize(
    ("result", "seconds_ago", "expected"),
    [
        (Result.FAILED, 59, ["BackingOff"]),
        (Result.FAILED, 60, []),
        (Result.SUPERSEDED, 0, ["BackingOff"]),
        (Result.SUCCEEDED, 0, []),
    ],
)
def test_every_ending_but_success_holds_the_next_one_up(result, seconds_ago, expected):
    assert blocked(ended(Ledger(), result, at=NOW - seconds_ago)) == expected


def test_the_time_for_a_replacement_runs_from_the_eviction_which_counts_once():
    move = record("shop", at=NOW - HOUR)

    evicted = step(move, EVICT.steps, Observation(Fact.EVICTED), NOW)

    ledger = with_step(Ledger().with_move(move), move, evicted, config(), NOW)

    assert ledger.moves[move.id].expires == NOW + 5 * MINUTE
    assert ledger.spent_by_namespace(NOW) == {"shop": 1}
    assert with_step(ledger, move, evicted, config(), NOW + 1) == ledger


@pytest.mark.parametrize(
    ("result", "minutes_ago", "halted"),
    [
        (Result.FAILED, {"x/a": 59, "y/a": 30, "z/a": 4}, True),
        (Result.FAILED, {"x/a": 59, "y/a": 30, "z/a": 5}, False),
        (Result.FAILED, {"x/a": 61, "y/a": 30, "z/a": 0}, False),
        (Result.FAILED, {"x/a": 0, "x/b": 0, "x/c": 0, "y/a": 0}, False),
        (Result.MISSED, {"x/a": 0, "y/a": 0, "z/a": 0}, False),
    ],
    ids=["three in an hour", "halt over", "one is old", "two namespaces", "no replica lost"],
)
def test_replicas_lost_in_three_namespaces_within_an_hour_halt_all_moves(result, minutes_ago, halted):
    ledger = Ledger()
    for workload, minutes in minutes_ago.items():
        ledger = ended(ledger, result, *workload.split("/"), at=NOW - minutes * MINUTE)

    assert blocked(ledger) == ["ClusterDegraded"] * halted


def test_a_halt_doubles_while_the_next_try_fails_too_and_a_success_ends_that():
    ledger, now, minutes = Ledger(), NOW, []
    for attempt in range(7):
        if attempt == 6:
            ledger = ended(ledger, Result.SUCCEEDED, at=now)
        for namespace in "wxyz":
            ledger = ended(ledger, Result.FAILED, namespace, at=now)
        minutes.append((ledger.halted_until - now) / MINUTE)
        now = ledger.halted_until

    assert minutes == [5, 10, 20, 40, 60, 60, 5]


@pytest.mark.parametrize(
    ("evictions", "minutes_ago", "waits"),
    [
        ({"shop": 7}, 0, False),
        ({"shop": 8}, 59, True),
        ({"shop": 8}, 61, False),
        ({"other": 8}, 0, False),
        ({"other": 8, "third": 2}, 0, True),
    ],
)
def test_a_namespace_gets_four_fifths_of_the_hourly_budget(evictions, minutes_ago, waits):
    ledger = Ledger()
    for namespace, count in evictions.items():
        for _ in range(count):
            ledger = ledger.with_eviction(namespace, NOW - minutes_ago * MINUTE)

    assert blocked(ledger, maxMovesPerHour=10) == ["MoveBudget"] * waits


def test_a_recorded_move_has_spent_its_budget_already():
    assert blocked(Ledger().with_move(record("other")), maxMovesPerHour=1) == ["MoveBudget"]


def node(is_ready, changed, made=LONG_AGO / MINUTE):
    """In minutes before now."""
    return is_ready, changed * MINUTE, made * MINUTE


STEADY = node(True, LONG_AGO / MINUTE)


def with_zone_c(*nodes):
    scene = Scene("a1", "b1")
    scene.deployment("web", {"a1": 2})
    for number, (is_ready, changed, made) in enumerate(nodes):
        made_node = scene.node(f"c{number}")
        made_node["metadata"]["creationTimestamp"] = ago(made)
        made_node["status"]["conditions"] = ready(is_ready, changed)
    return scene


@pytest.mark.parametrize(
    ("nodes", "held"),
    [
        pytest.param([node(False, 14), node(False, 14), STEADY], True, id="most have failed"),
        pytest.param([node(False, 15), node(False, 15), STEADY], False, id="the hold is over"),
        pytest.param([node(False, 1), STEADY, STEADY], False, id="one of three"),
        pytest.param([node(False, 1), STEADY], False, id="half"),
        pytest.param([node(True, 14), node(True, 14), STEADY], True, id="most have come back"),
        pytest.param([node(False, 20), node(False, 10), STEADY], True, id="from when it was most"),
        pytest.param([node(True, 600), node(True, 300), node(True, 1)], False, id="reboots, hours apart"),
        pytest.param([node(True, 2, made=3), node(True, 2, made=3)], False, id="new and Ready"),
        pytest.param([node(False, 2, made=2), node(False, 2, made=2)], False, id="new and not yet Ready"),
        pytest.param([node(False, 1, made=5)] * 2, True, id="new and failed"),
        pytest.param([node(False, 1)], False, id="a zone's only node is down"),
        pytest.param([node(True, 1)], False, id="a zone's only node has rebooted"),
        pytest.param([node(False, 5), *[node(True, 2, made=3)] * 3], True, id="replacements have come"),
    ],
)
def test_moves_are_held_after_most_of_a_zone_has_failed_or_come_back(nodes, held):
    assert ("ClusterDegraded" in reasons(with_zone_c(*nodes).plan()["web"])) == held


def test_most_of_a_cluster_of_one_node_zones_is_an_outage():
    scene = with_zone_c(node(True, 1))
    scene.find("Node", "b1")["status"]["conditions"] = ready(True, 2 * MINUTE)

    assert latest_outage(scene.snapshot().nodes, 15 * MINUTE) == Outage("the cluster", NOW - MINUTE)


def test_fargate_nodes_that_come_and_go_are_no_outage():
    scene = with_zone_c(node(False, 1), node(False, 1), STEADY)
    for name in ("c0", "c1"):
        scene.find("Node", name)["metadata"]["labels"]["eks.amazonaws.com/compute-type"] = "fargate"

    assert latest_outage(scene.snapshot().nodes, 15 * MINUTE) is None


def test_a_young_nodes_return_is_an_outage_only_if_it_was_witnessed():
    nodes = with_zone_c(*[node(True, 1, made=5)] * 2).snapshot().nodes

    assert latest_outage(nodes, 15 * MINUTE) is None
    assert latest_outage(nodes, 15 * MINUTE, dict.fromkeys(("c0", "c1"), NOW - MINUTE)) == Outage(
        "zone c", NOW - MINUTE
    )


@pytest.mark.parametrize(("minutes_ago", "held"), [(14, True), (15, False)])
def test_the_hold_outlasts_the_deletion_of_the_dead_nodes(minutes_ago, held):
    assert blocked(Ledger(outage_at=NOW - minutes_ago * MINUTE)) == ["ClusterDegraded"] * held
