"""A leader dies, freezes or loses its Lease in the middle of a move."""

import pytest

from podspread.policies import names
from podspread.webhook.cluster.errors import ApiError, ClusterError
from tests.webhook.reconciler.fake_api import status
from tests.webhook.reconciler.fake_cluster import HOME
from tests.webhook.reconciler.world import MINUTE, Process, World, crash, is_dry_run, is_eviction, stacked


def is_not_an_event(request):
    return not request.path.endswith("/events")


def requests_of_a_repair():
    world = World(stacked(4))
    world.check_repaired(evictions=2)
    return sum(map(is_not_an_event, world.cluster.requests))


def nth(number, world):
    return lambda request: (
        is_not_an_event(request) and sum(map(is_not_an_event, world.cluster.requests)) > number
    )


def lose_the_connection(request):
    raise ClusterError("connection reset")


@pytest.mark.parametrize("after", [False, True], ids=["before it arrives", "after it took effect"])
@pytest.mark.parametrize("effect", [crash, lose_the_connection])
def test_a_failure_at_any_request_costs_no_extra_eviction(effect, after):
    for number in range(requests_of_a_repair()):
        world = World(stacked(4))

        with world.once(nth(number, world), effect, after=after):
            world.check_repaired(evictions=2, within=5 * MINUTE)


def test_a_frozen_leaders_eviction_fails_once_the_next_leader_has_taken_over():
    world = World(stacked())
    with world.once(is_eviction, crash) as frozen:
        world.run(1, until=lambda: world.crashes)
    world.cluster.pause("shop")  # So that the pod is still there when the old request arrives.

    world.run(10, until=lambda: not world.cluster.ledger.moves)

    with pytest.raises(ApiError, match="409"):
        world.cluster.send(frozen.hits[0], timeout=1)
    assert world.results() == {"abandoned": 1}


def test_a_record_whose_pod_cannot_be_fenced_holds_its_workload_until_it_expires():
    world = World(stacked())
    with world.once(is_eviction, crash):
        world.run(1, until=lambda: world.crashes)

    with world.cluster.fault(lambda it: it.method == "PATCH" and "/pods/" in it.path, status(403)):
        world.run(4 * MINUTE)
        assert (len(world.cluster.ledger.moves), world.evictions()) == (1, 0)
        world.run(2 * MINUTE)
        assert (world.cluster.ledger.moves, world.evictions()) == ({}, 0)
    world.check_repaired()


def lose_the_lease(world):
    world.process.leading = False


def lose_the_ledger(world):
    world.cluster.remove(world.cluster.get("ConfigMap", "podspread-state", HOME))
    world.process.controller.store.load()


@pytest.mark.parametrize("loss", [lose_the_lease, lose_the_ledger])
def test_no_eviction_follows_the_loss_of_the_lease_or_the_record(loss):
    world = World(stacked())

    with world.once(is_dry_run, lambda request: loss(world)) as fault:
        world.run(1, until=lambda: fault.hits)

    assert world.evictions() == 0
    world.restart()
    world.check_repaired()


def test_a_standby_writes_nothing_but_lifts_steering_gates():
    scene = stacked()
    scene.pod("gated", "", schedulingGates=[{"name": names.STEERING_GATE}])
    world = World(scene)
    world.process.leading = False

    world.run(MINUTE)

    assert [it.path for it in world.cluster.requests if it.method != "GET"] == [
        "/api/v1/namespaces/shop/pods/gated"
    ]
    assert (world.metric("leader"), world.samples("workload_skew")) == (0, [])


def test_a_leader_that_thaws_after_another_has_taken_its_move_further_ends_it_once():
    world = World(stacked())
    world.run(1, until=world.evictions)
    cluster, frozen = world.cluster, world.process

    world.process = Process(world)
    frozen.leading = False
    world.run(1, until=lambda: next(iter(cluster.ledger.moves.values())).phase == "replaced")
    for _ in range(3):
        cluster.now += 2
        cluster.tick()
    world.process, frozen.leading = frozen, True

    world.check_repaired()
    assert world.results() == {"succeeded": 1}
