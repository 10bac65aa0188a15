"""The Eviction API says no, or the webhook is out of reach."""

import pytest

from tests.sandbox import objects
from tests.webhook.reconciler.fake_api import status
from tests.webhook.reconciler.fake_cluster import HOME
from tests.webhook.reconciler.world import MINUTE, World, is_eviction, is_ledger_write, stacked


@pytest.mark.parametrize(
    ("code", "said", "reason"),
    [
        (429, {}, "ClusterDegraded"),
        (429, {"causes": ("DisruptionBudget",)}, "DisruptionBudget"),
        (500, {"message": "This pod has more than one PodDisruptionBudget"}, "DisruptionBudget"),
        (503, {}, "ClusterDegraded"),
        (403, {}, "Protected"),
        (404, {}, "NotSettled"),
        (409, {}, "NotSettled"),
    ],
)
def test_a_lasting_refusal_is_named_and_tried_again_calmly_with_no_back_off(code, said, reason):
    world = World(stacked())

    with world.cluster.fault(is_eviction, status(code, **said)) as fault:
        for _ in range(6):
            world.run(10)
            assert reason in world.reasons()

    assert 6 <= len(fault.hits) <= 22
    world.check_repaired(within=20)


def add_a_closed_budget(cluster):
    cluster.create(objects.budget("web", "shop", maxUnavailable=0))


def delete_the_pod(cluster):
    [move] = cluster.ledger.moves.values()
    cluster.remove(cluster.get("Pod", move.pod, "shop"))


def label_the_pods(cluster):
    for pod in cluster.pods():
        cluster.patch(pod, {"metadata": {"labels": {"a": "b"}}})


@pytest.mark.parametrize("change", [add_a_closed_budget, delete_the_pod, label_the_pods])
def test_what_changes_while_the_request_is_on_its_way_is_left_to_the_api_server(change):
    world = World(stacked())

    with world.once(is_eviction, lambda request: change(world.cluster)):
        world.run(1, until=world.results)

    assert (world.results(), world.evictions(), world.cluster.ledger.last_moves) == ({"abandoned": 1}, 0, {})


def firewall(world):
    world.cluster.webhook_reached = lambda namespace: False


def lagging_replica(world):
    world.webhook_knows = lambda move: False


def silent_replica(world):
    def refuse(move):
        raise ConnectionRefusedError

    world.webhook_knows = refuse


def no_ready_replica(world):
    world.cluster.set_ready(world.cluster.get("Pod", "webhook", HOME), False)


@pytest.mark.parametrize("fault", [firewall, lagging_replica, silent_replica, no_ready_replica])
def test_no_pod_is_evicted_until_its_replacement_would_be_steered(fault):
    world = World(stacked())
    knows = world.webhook_knows
    fault(world)

    world.run(MINUTE)

    assert (world.evictions(), "WebhookUnreachable" in world.reasons()) == (0, True)
    world.cluster.webhook_reached, world.webhook_knows = lambda namespace: True, knows
    world.cluster.set_ready(world.cluster.get("Pod", "webhook", HOME), True)
    world.check_repaired()


def test_a_hidden_namespace_costs_no_writes_and_holds_no_other_up():
    world = World(stacked(2, "shop", "hidden"))
    world.cluster.webhook_reached = lambda namespace: namespace != "hidden"
    world.check_repaired(within=MINUTE)

    with world.cluster.fault(is_ledger_write, lambda request: None) as writes:
        world.run(5 * MINUTE)

    assert (writes.hits, world.evictions("hidden")) == ([], 0)
    assert "namespace hidden" in world.cluster.events("WebhookUnreachable")[0]["message"]


def test_a_workload_whose_evictions_are_refused_leaves_the_one_free_slot_to_another():
    scene = stacked()
    scene.deployment("api", {"a1": 2})
    scene.pod("filler", "b1", cpu="15500m")
    world = World(scene)

    with world.cluster.fault(lambda request: is_eviction(request) and "/api-" in request.path, status(403)):
        world.check_repaired(within=MINUTE)
