"""What a surge meets in real clusters: other controllers, policy engines, and pods that do not stay up."""

import pytest

from podspread.policies import names
from podspread.webhook import cleanup
from podspread.webhook.cluster.api import Api
from tests import builders as make
from tests.policies.scenes import LONG_AGO, ago, config
from tests.sandbox import objects
from tests.webhook.reconciler.fake_api import is_ready, status
from tests.webhook.reconciler.fake_cluster import HOME
from tests.webhook.reconciler.surging import NO_RIGHT, check_tidy, identities, is_handover, leaving, surging
from tests.webhook.reconciler.test_surge import midway, roll_out
from tests.webhook.reconciler.world import MINUTE, World, is_eviction, is_ledger_write, stacked

DENIED = 'admission webhook "validation.gatekeeper.sh" denied the request: [allowed-repos] invalid image'
OWNER_CHECK = 'pods "web" is forbidden: cannot set an ownerRef on a resource you can\'t delete: , <nil>'


def replacement(world):
    return next(pod for pod in world.cluster.pods() if "-new" in pod["metadata"]["name"])


def sibling(world):
    return next(pod for pod in world.cluster.pods() if pod not in [*leaving(world), replacement(world)])


def with_ready_replacement(scene=None, **rebalance):
    world = midway(surging(scene or stacked(), **rebalance))
    world.run(30, until=lambda: is_ready(replacement(world)))
    world.run(1)
    return world


def budgeted(**budget):
    (scene := stacked()).add(objects.budget("web", "shop", **budget))
    return scene


def test_a_deployment_that_is_annotated_all_the_time_is_moved_once():
    cluster = (world := surging()).cluster
    cluster.ready_after["shop"] = 12

    for generation in range(1, 10):
        changes = {"metadata": {"generation": generation}, "status": {"observedGeneration": generation}}
        cluster.patch(cluster.get("Deployment", "web", "shop"), changes)
        world.run(10)

    check_tidy(world, fewest_ready=2)
    assert world.results() == {"succeeded": 1}


def test_scaling_up_does_not_end_a_surge():
    world = midway()

    world.cluster.scale(6)
    world.run(MINUTE, until=world.results)

    assert (world.results(), world.cluster.fewest_ready["shop", "web"]) == ({"succeeded": 1}, 4)


def test_a_rollout_that_keeps_no_history_is_seen_by_a_reconciler_that_was_down():
    cluster = (world := surging()).cluster
    cluster.scale(2)  # The Deployment's next generation will equal the sum of the two present ones.
    midway(world).process.leading = False
    roll_out(cluster)
    world.run(MINUTE)
    cluster.remove(cluster.get("ReplicaSet", "web-h1", "shop"))

    world.restart()
    world.run(5)

    assert (world.results(), leaving(world)) == ({"superseded": 1}, [])


def test_a_replacement_that_crashes_just_after_turning_ready_is_rolled_back():
    world = with_ready_replacement()
    [old] = leaving(world)

    world.run(2)
    world.cluster.set_ready(replacement(world), False)
    world.run(5)

    check_tidy(world, fewest_ready=2)
    assert (world.results(), world.evictions()) == ({"rolled_back": 1}, 0)
    assert world.cluster.get("Pod", old["metadata"]["name"], "shop")


@pytest.mark.parametrize(
    ("settle", "gate", "seconds"),
    [
        ("1m", None, 15),
        ("5s", None, 5),
        ("1m", "LoadBalancerNegReady", 15),
        ("5s", "LoadBalancerNegWithoutHealthCheck", 180),
        ("5s", "LoadBalancerNegTimeout", 180),
    ],
)
def test_the_old_pod_stays_until_the_replacement_has_proved_itself(settle, gate, seconds):
    cluster = (world := midway(surging(settle=settle, moveTimeout="25s"))).cluster
    world.run(30, until=lambda: is_ready(replacement(world)))
    opened = {"type": "cloud.google.com/load-balancer-neg-ready", "status": "True", "reason": gate}
    conditions = [*replacement(world)["status"]["conditions"], *([opened] if gate else [])]
    cluster.patch(replacement(world), {"status": {"conditions": conditions}})

    world.run(seconds - 1)
    assert world.evictions() == 0
    world.run(7, until=world.evictions)


def test_a_slow_clock_on_the_replacements_node_does_not_shorten_the_proof():
    world = midway(surging())
    condition = {"type": "Ready", "status": "True", "lastTransitionTime": ago(MINUTE)}

    world.cluster.patch(replacement(world), {"status": {"conditions": [condition]}})
    world.run(14)

    assert world.evictions() == 0


@pytest.mark.parametrize(("took", "result"), [(400, "succeeded"), (0, "rolled_back"), (86400, "rolled_back")])
def test_the_wait_allows_for_how_long_the_siblings_took_to_start(took, result):
    scene = stacked()
    for pod in scene.pods("web"):
        pod["metadata"]["creationTimestamp"] = ago(LONG_AGO + took)
    world = surging(scene)
    world.cluster.ready_after["shop"] = 420

    world.run(10 * MINUTE, until=world.results)

    assert world.results() == {result: 1}


def is_pod_patch(request):
    return request.method == "PATCH" and "/pods/" in request.path


@pytest.mark.parametrize(
    ("method", "reason"),
    [("auto", "CannotSurge"), ("surge", "CannotSurge"), ("surgeOnly", "CannotSurge"), ("evict", "Protected")],
)
@pytest.mark.parametrize("code", [400, 403, 422])
def test_a_policy_engines_denial_never_leads_to_an_eviction(method, reason, code):
    world = surging(budgeted(maxUnavailable=1), method=method)
    before = identities(world)

    with world.cluster.fault(is_pod_patch, status(code, message=DENIED)):
        world.run(20 * MINUTE)

    assert (identities(world), world.evictions(), world.reasons()) == (before, 0, {reason})
    assert "allowed-repos" in world.cluster.events(reason)[0]["message"]


@pytest.mark.parametrize("message", [NO_RIGHT, OWNER_CHECK])
@pytest.mark.parametrize(
    ("method", "budget", "evictions"),
    [("auto", True, 1), ("auto", False, 0), ("surge", False, 1), ("surgeOnly", True, 0)],
)
def test_a_right_that_we_lack_for_a_minute_means_that_we_cannot_surge(message, method, budget, evictions):
    world = surging(budgeted(maxUnavailable=1) if budget else stacked(), method=method)

    with world.cluster.fault(is_handover, status(403, message=message)):
        world.run(55)
        assert (world.evictions(), world.reasons()) == (0, {"CannotSurge"})
        world.run(5 * MINUTE)

    assert (world.evictions(), world.reasons()) == (evictions, set() if evictions else {"CannotSurge"})
    assert ("OpenShift" in world.cluster.events("CannotSurge")[0]["message"]) == (message == OWNER_CHECK)


def test_the_old_pod_goes_back_although_a_policy_forbids_deletion_costs_and_evictions():
    world = with_ready_replacement()

    def is_forbidden(request):
        return is_eviction(request) or names.OWN_DELETION_COST.encode() in (request.body or b"")

    with world.cluster.fault(is_forbidden, status(403, message=DENIED)) as denied:
        world.cluster.pause()
        world.run(10)

    check_tidy(world, fewest_ready=2)
    assert len(denied.hits) == 2


def test_a_surge_finishes_when_the_old_pods_node_is_drained():
    """Both replicas end up on b1, which is no better a spread than one on each node."""
    cluster = (world := midway(surging())).cluster
    cluster.remove(sibling(world))
    cluster.cordon("a1")

    world.run(MINUTE, until=world.results)

    assert world.results() == {"succeeded": 1}


def roll_back(world):
    world.cluster.pause()


def uninstall(world):
    world.process.leading = False
    world.cluster.remove(world.cluster.get("ConfigMap", "podspread-state", HOME))
    assert not any(outcome.failed for outcome in cleanup.release_pods(Api(world.cluster)))


@pytest.mark.parametrize(("end", "opted_out"), [(roll_back, False), (uninstall, False), (uninstall, True)])
def test_an_unready_sibling_goes_in_place_of_a_ready_replacement_unless_it_has_opted_out(end, opted_out):
    cluster = (world := with_ready_replacement()).cluster
    cluster.set_ready(unready := sibling(world), False)
    if opted_out:
        cluster.annotate(unready, {names.DO_NOT_DISRUPT: "true"})

    end(world)
    world.run(10)

    check_tidy(world, fewest_ready=1 if opted_out else 2)
    assert bool(cluster.get("Pod", unready["metadata"]["name"], "shop")) == opted_out


@pytest.mark.parametrize("allowed", [0, 1])
def test_the_old_pod_stays_out_while_putting_it_back_would_cost_a_sibling_that_has_opted_out(allowed):
    cluster = (world := with_ready_replacement(budgeted(maxUnavailable=allowed))).cluster
    cluster.set_ready(unready := sibling(world), False)
    cluster.annotate(unready, {names.DO_NOT_DISRUPT: "true"})

    roll_back(world)
    world.run(MINUTE)
    assert (len(leaving(world)), len(cluster.pods())) == (1, 3)

    cluster.set_ready(unready, True)
    world.run(MINUTE)
    check_tidy(world, fewest_ready=2)
    assert cluster.get("Pod", unready["metadata"]["name"], "shop")


def test_the_budget_is_closed_again_before_the_old_pod_is_back():
    """A ReplicaSet asks no budget, so an eviction just after its deletion would take a second pod."""
    cluster = (world := with_ready_replacement(budgeted(maxUnavailable=0))).cluster
    [budget] = cluster.all("PodDisruptionBudget")
    allowed = []

    def is_real_handover(request):
        return is_handover(request) and not request.query["dryRun"]

    with world.once(is_real_handover, lambda request: allowed.append(cluster.disruptions_allowed(budget))):
        roll_back(world)
        world.run(10)

    assert allowed == [0]


@pytest.mark.parametrize("seen_by", ["the leader", "the next leader", "an uninstall"])
def test_an_old_pod_that_fails_while_it_is_out_is_removed(seen_by):
    cluster = (world := midway(surging())).cluster
    [old] = leaving(world)
    world.process.leading = seen_by == "the leader"

    cluster.patch(old, {"status": {"phase": "Failed", "conditions": []}})
    if seen_by == "the next leader":
        world.restart()
    elif seen_by == "an uninstall":
        uninstall(world)
    world.run(30)

    check_tidy(world, fewest_ready=1)


def test_a_move_ends_although_its_failed_old_pod_may_not_be_evicted():
    cluster = (world := midway(surging())).cluster

    with cluster.fault(is_eviction, status(403, message=DENIED)):
        cluster.patch(leaving(world)[0], {"status": {"phase": "Failed", "conditions": []}})
        world.run(30)

    assert (world.results(), dict(cluster.ledger.moves)) == ({"superseded": 1}, {})


def test_the_old_pod_is_put_back_at_once_when_a_service_starts_to_select_by_the_hash():
    world = midway(surging())
    selector = {"app": "web", names.TEMPLATE_HASH: "h1"}

    world.cluster.create(make.named("v1", "Service", "web", "shop", spec={"selector": selector}))
    world.run(1)

    assert (leaving(world), world.results()) == ([], {"rolled_back": 1})


@pytest.mark.parametrize("method", ["auto", "evict"])
def test_no_move_is_recorded_before_the_webhook_serves(method):
    world = World(stacked(), config(rebalance={"method": method}))
    world.cluster.webhook_reached = lambda namespace: False

    world.run(MINUTE)

    assert (world.results(), world.reasons()) == ({}, {"WebhookUnreachable"})
    assert not any(map(is_ledger_write, world.cluster.requests))
